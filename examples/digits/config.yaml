# curl localhost:8000/models/digits/predict --data-binary @examples/models/seven.pgm
models:
  digits:
    path: ../models/digits
    inputs:
      image:
        image: {color: gray}
        steps: [resize: [28, 28], scale: 1/255, invert]   # dark ink on a light ground
    outputs:
      scores:
        steps: [softmax, classify: {as: [digit, prob]}]

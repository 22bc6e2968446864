# curl localhost:8000/models/sketch/predict --data-binary @examples/models/chelsea.png -H 'Accept: image/png' -o sketch.png
models:
  sketch:
    path: sketch.py:edges
    inputs:
      image:
        dtype: float32
        shape: [batch, 1, height, width]
        image: {color: gray}
        steps: [resize: {max: 1024}, scale: 1/255]
    outputs:
      sketch:
        steps:
          - sketch.py:darken: {gain: 6}      # your own step: a function of one row
          - picture: {range: [0, 1]}

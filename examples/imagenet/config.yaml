# curl localhost:8000/models/imagenet/predict --data-binary @examples/models/chelsea.png
models:
  imagenet:
    path: ../models/resnet-paddle
    inputs:
      image:
        image: {color: rgb}
        steps:
          - resize: {shorter: 256, filter: opencv-bilinear}
          - center_crop: 224
          - scale: 1/255
          - normalize: {mean: [0.485, 0.456, 0.406], std: [0.229, 0.224, 0.225]}
    outputs:
      scores:
        steps: [softmax, classify: {labels: ../models/imagenet.txt, top: 5}]

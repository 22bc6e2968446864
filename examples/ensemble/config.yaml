# curl localhost:8000/models/ensemble/predict --data-binary @examples/models/coffee.png
models:
  resnet-paddle:
    path: ../models/resnet-paddle
    inputs:
      image: &image
        dtype: float32
        shape: [batch, 3, 224, 224]
        image: {color: rgb}
        steps:
          - resize: {shorter: 256}
          - center_crop: 224
          - scale: 1/255
          - normalize: {mean: [0.485, 0.456, 0.406], std: [0.229, 0.224, 0.225]}
    outputs:
      probs: {steps: [softmax]}

  resnet-oneflow:
    path: ../models/resnet.py:build
    weights: ../models/resnet18.safetensors
    inputs: {image: *image}
    outputs:
      probs: {steps: [softmax]}

  average:
    path: average.py:average
    batch: true
    inputs:
      a: {dtype: float32, shape: [batch, 1000]}
      b: {dtype: float32, shape: [batch, 1000]}
    outputs:
      probs: {steps: [classify: ../models/imagenet.txt]}

pipelines:
  ensemble:
    inputs: [image]       # decoded once; the two networks run side by side
    stages:
      paddle: {model: resnet-paddle, inputs: {image: image}}
      oneflow: {model: resnet-oneflow, inputs: {image: image}}
      vote: {model: average, inputs: {a: paddle.probs, b: oneflow.probs}}
    outputs: {label: vote.label, prob: vote.prob}

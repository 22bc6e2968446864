# `tensorgate demo` writes this file anew each time. Copy it to start your own.
models:
  housing:
    path: housing                 # backend, names, dtypes and shapes come from the files

  digits:
    path: digits
    inputs:
      image:
        image: {color: gray}      # takes a picture: a file, or pixels
        steps: [resize: [28, 28], scale: 1/255, invert]   # trained on white digits; people draw black ones
    outputs:
      scores:
        steps: [softmax, classify]

  resnet-paddle:
    path: resnet-paddle
    inputs:
      image:
        image: {color: rgb}
        steps: &imagenet
          - resize: {shorter: 256}
          - center_crop: 224
          - scale: 1/255
          - normalize: {mean: [0.485, 0.456, 0.406], std: [0.229, 0.224, 0.225]}
    outputs: &labels
      scores:
        steps: [softmax, classify: {labels: imagenet.txt, top: 3}]

  resnet-oneflow:
    backend: oneflow
    path: resnet.py:build
    weights: resnet18.safetensors
    inputs:
      image:
        dtype: float32
        shape: [batch, 3, 224, 224]
        layout: NCHW
        image: {color: rgb}
        steps: *imagenet
    outputs: *labels

routes:
  classify:
    split: {resnet-paddle: 50, resnet-oneflow: 50}
    fallback: resnet-paddle

# What the image serves unless it is built with a folder of your own.
server:
  auth:
    keys: ["${TENSORGATE_KEY}"]

models:
  double:
    path: double.py:predict
    inputs: {x: {dtype: float32, shape: [batch, 4]}}
    outputs: {y: {dtype: float32, shape: [batch, 4]}}

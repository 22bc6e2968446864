"""Exports MobileNetV3-small with random weights, which cost the same to run as trained ones."""

import sys

import paddle

paddle.seed(0)
model = paddle.vision.models.mobilenet_v3_small()
for layer in model.sublayers():
    if isinstance(layer, paddle.nn.BatchNorm2D):
        layer._momentum = 0.0
model(paddle.randn([8, 3, 224, 224]) * paddle.rand([8, 1, 1, 1]) * 4)  # statistics that keep values in range
model.eval()
paddle.jit.save(
    model, f"{sys.argv[1]}/model", [paddle.static.InputSpec([None, 3, 224, 224], "float32", "image")]
)

"""A detector as PaddleDetection exports it: a batch of one in `scale_factor` alone; a slice after NMS."""

import sys

import paddle
from paddle.static import InputSpec


class Detector(paddle.nn.Layer):
    def __init__(self):
        super().__init__()
        self.brightness = paddle.nn.Conv2D(
            3, 1, 3, weight_attr=paddle.nn.initializer.Constant(1 / 27), bias_attr=False
        )

    def forward(self, image, scale_factor):
        scores = self.brightness(image).mean([2, 3]).unsqueeze(2)
        boxes = paddle.to_tensor([[[4.0, 4.0, 28.0, 28.0]]])
        found, _, count = paddle._C_ops.multiclass_nms3(boxes, scores, None, 0.1, 10, 10, 0.5, True, 1.0, -1)
        return paddle.concat([found[:, :2], found[:, 2:] / scale_factor[0, 0]], 1), count


specs = [InputSpec([None, 3, 32, 32], "float32", "image"), InputSpec([1, 2], "float32", "scale_factor")]
paddle.jit.save(Detector(), f"{sys.argv[1]}/model", specs)

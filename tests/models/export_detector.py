"""A model with PaddleDetection's inputs and outputs, which finds the box around a picture's bright pixels."""

import sys

import paddle
from paddle.static import InputSpec


class Detector(paddle.nn.Layer):
    def forward(self, image, im_shape, scale_factor):
        bright = (image[:, 0] > 0.5).astype("float32")
        edges = []
        for axis, scale in ((1, scale_factor[:, 1]), (2, scale_factor[:, 0])):
            lit = bright.max(axis)
            start = lit.argmax(1).astype("float32")
            edges.append((start / scale, (start + lit.sum(1)) / scale))
        (x1, x2), (y1, y2) = edges
        score = bright.max([1, 2]) * (im_shape[:, 0] > 0).astype("float32")
        boxes = paddle.stack([paddle.ones_like(score), score, x1, y1, x2, y2], 1)
        return paddle.gather(boxes, paddle.nonzero(score).flatten()), score.astype("int32")


shapes = {"image": [None, 3, None, None], "im_shape": [None, 2], "scale_factor": [None, 2]}
paddle.jit.save(
    Detector(), f"{sys.argv[1]}/model", [InputSpec(s, "float32", name) for name, s in shapes.items()]
)

"""A graph with a tensor array, as the R-CNNs do. It gives its first x[0, 0] values."""

import sys

import paddle
from paddle.static import InputSpec


class Repeat(paddle.nn.Layer):
    def forward(self, x):
        found, turn = paddle.tensor.create_array("float32"), paddle.zeros([], "int64")
        while turn < x[0, 0].astype("int64"):
            paddle.tensor.array_write(paddle.gather(x[0], turn.reshape([1])), turn, found)
            turn += 1
        return paddle.tensor.manipulation.tensor_array_to_tensor(found, 0, use_stack=True)[0]


paddle.jit.save(Repeat(), f"{sys.argv[1]}/model", [InputSpec([1, 2], "float32", "x")])

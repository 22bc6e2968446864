"""Exports Paddle models that compute with ids, as .pdmodel: `export_lookups.py FOLDER`."""

import sys

import paddle

BODIES = {
    "hashed": lambda table, x: table(x % 1000),
    "shifted": lambda table, x: table(20 - x * 2),
    "mixed": lambda table, x: table(x * 65536 % 997),
}


class Lookup(paddle.nn.Layer):
    def __init__(self, body):
        super().__init__()
        self.table, self.body = paddle.nn.Embedding(1000, 1), body
        self.table.weight.set_value(paddle.arange(1, 1001, dtype="float32").reshape([1000, 1]))

    def forward(self, x):
        return self.body(self.table, x)


class Rectified(paddle.nn.Layer):
    def __init__(self):
        super().__init__()
        self.bias = self.create_parameter([1], default_initializer=paddle.nn.initializer.Constant(1))

    def forward(self, x):
        return paddle.nn.functional.relu(x - self.bias) + paddle.clip(x, -1, 1)


for name, body in BODIES.items():
    paddle.jit.save(
        Lookup(body), f"{sys.argv[1]}/{name}/model", [paddle.static.InputSpec([None, 1], "int64", "x")]
    )
paddle.jit.save(
    Rectified(), f"{sys.argv[1]}/floats/model", [paddle.static.InputSpec([None, 1], "float32", "x")]
)

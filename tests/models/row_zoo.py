"""Networks whose rows mix, each in its own way, and sound ones that are hard to tell from them.

Each is written once for Paddle and OneFlow. `row_zoo.py FOLDER NAME...` exports Paddle's, and `build` makes
OneFlow's. All take [batch, 6] floats, but for those that take ids.
"""

import sys

import numpy as np

_rng = np.random.default_rng(0)
WEIGHTS = {"w": (6, 16), "v": (16, 5), "table": (50, 6), "kernel": (4, 1, 2, 2)}
WEIGHTS = {name: _rng.normal(size=shape).astype("float32") for name, shape in WEIGHTS.items()}


def scores(f, x):
    return f.matmul(f.relu(f.matmul(x, f.w)), f.v)


def filled(f, x, is_gap):
    known = f.where(is_gap, f.zeros_like(x), x)
    return f.where(is_gap, known * 0 + known.mean(0, keepdim=True), x)


def quantized(f, x):
    step = f.abs(x).max() / 127
    return f.round(x / step) * step


MIXING = {
    "centred": lambda f, x: x - x.mean(0, keepdim=True),
    "softmax_over_rows": lambda f, x: f.softmax(x, 0),
    "running_sum": lambda f, x: f.cumsum(x, 0),
    "flipped": lambda f, x: f.flip(x, [0]),
    "minus_first_row": lambda f, x: x - x[:1],
    "attends_to_rows": lambda f, x: f.matmul(f.softmax(f.matmul(x, f.swap(x)), 1), x),
    "nan_filled": lambda f, x: filled(f, x, f.isnan(x)),
    "infinity_filled": lambda f, x: filled(f, x, f.isinf(x)),
    "zero_filled": lambda f, x: filled(f, x, x == 0),
    "minus_one_filled": lambda f, x: filled(f, x, x == -1),
    "shifted_if_negative": lambda f, x: x - f.clip(x.min(), -1e30, 0),
    "shrunk_if_large": lambda f, x: x / f.clip(f.abs(x).max() / 1000, 1, 1e30),
    "barely_centred": lambda f, x: x + 1e-7 * x.mean(0, keepdim=True),
    "quantized_label": lambda f, x: f.argmax(scores(f, quantized(f, x)), 1),
    "stabilized_by_all": lambda f, x: (lambda e: e / e.sum(1, keepdim=True))(f.exp(x - x.max())),
    "flag_for_any_nan": lambda f, x: f.ones_like(x) * f.floats(f.isnan(x)).max(),
    "ids_above_least": lambda f, x: f.floats(x - x.min()),
}
SOUND = {
    "linear": lambda f, x: f.matmul(x, f.w),
    "two_layers": scores,
    "label": lambda f, x: f.argmax(scores(f, x), 1),
    "nearly_constant_label": lambda f, x: f.argmax(scores(f, f.tanh(x)) * 1e-3 + f.v[0], 1),
    "flat_scores": lambda f, x: f.softmax(scores(f, f.tanh(x)) * 1e-7, 1),
    "flag": lambda f, x: f.floats(x.sum(1, keepdim=True) > 1000),
    "centred_in_row": lambda f, x: x - x.mean(1, keepdim=True),
    "unit_length": lambda f, x: x / f.sqrt((x * x).sum(1, keepdim=True)),
    "running_sum_in_row": lambda f, x: f.cumsum(x, 1),
    "nan_zeroed": lambda f, x: f.where(f.isnan(x), f.zeros_like(x), x),
    "logarithm": lambda f, x: f.log(x),
    "saturated": lambda f, x: f.tanh(x * 1e6),
    "rows_last": lambda f, x: f.swap(f.softmax(f.swap(x), 0)),
    "convolved": lambda f, x: f.conv2d(x.reshape([-1, 1, 2, 3]), f.kernel).reshape([-1, 8]),
    "quantized_in_row": lambda f, x: f.round(x / f.sqrt((x * x).sum(1, keepdim=True)) * 127),
    "ids_embedded": lambda f, x: f.embed(x).mean(1),
    "ids_hashed": lambda f, x: f.embed(x * x % 50).sum(1),
}


def dtype_of(name):
    return "int64" if name.startswith("ids") else "float32"


class Operators:
    def __init__(self, framework, **own):
        self.__dict__.update(own, framework=framework)

    def __getattr__(self, name):
        return (
            getattr(self.framework.nn.functional, name, None)
            if name in ("relu", "softmax", "conv2d")
            else getattr(self.framework, name)
        )


def build(name):
    import oneflow as flow

    weights = {key: flow.tensor(array) for key, array in WEIGHTS.items()}
    f = Operators(
        flow,
        swap=lambda x: x.transpose(0, 1),
        floats=lambda x: x.to(flow.float32),
        embed=lambda ids: flow.nn.functional.embedding(ids, weights["table"]),
        **weights,
    )

    class Network(flow.nn.Module):
        def forward(self, x):
            return {**MIXING, **SOUND}[name](f, x)

    return Network()


def export(folder, *names):
    import paddle

    paddle.enable_static()
    for name in names:
        with paddle.static.program_guard(paddle.static.Program(), paddle.static.Program()):
            weights = {
                key: paddle.create_parameter(
                    array.shape, "float32", default_initializer=paddle.nn.initializer.Assign(array)
                )
                for key, array in WEIGHTS.items()
            }
            f = Operators(
                paddle,
                swap=lambda x: paddle.transpose(x, [1, 0]),
                floats=lambda x: paddle.cast(x, "float32"),
                embed=lambda ids, table=weights["table"]: paddle.nn.functional.embedding(ids, table),
                **weights,
            )
            x = paddle.static.data("x", [None, 6], dtype_of(name))
            y = {**MIXING, **SOUND}[name](f, x)
            executor = paddle.static.Executor()
            executor.run(paddle.static.default_startup_program())
            paddle.static.save_inference_model(f"{folder}/{name}/model", [x], [y], executor)


if __name__ == "__main__":
    export(*sys.argv[1:])

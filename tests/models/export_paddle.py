"""Exports small Paddle models into one folder, each with sample inputs and Paddle's own answers."""

import sys
import warnings
from pathlib import Path

import numpy as np

warnings.simplefilter("ignore")

import paddle  # noqa: E402
from paddle import nn  # noqa: E402
from paddle.static import InputSpec  # noqa: E402

rng = np.random.default_rng(0)
paddle.seed(0)


class Pair(nn.Layer):
    def forward(self, a, b):
        return a * 2, a - b


class Centre(nn.Layer):
    def forward(self, x):
        return x - x.mean(0)


class Upscale(nn.Conv2D):
    def forward(self, x):
        return nn.functional.interpolate(nn.functional.conv2d(x, self.weight), scale_factor=2)


class Difference(nn.Embedding):
    """It looks up ids that no input's range can bound."""

    def forward(self, ids):
        return super().forward(ids[:, 0] - ids[:, 1])


class Countdown(nn.Embedding):
    """It does so in a loop, from its ids down to two below them."""

    def forward(self, ids):
        ids, step = ids[:, 0] - ids[:, 1], paddle.ones([], "int64")
        total = super().forward(ids)
        while step < 3:
            total = total + nn.functional.embedding(ids - step, self.weight, padding_idx=0)
            step += 1
        return total


class Copies(nn.Layer):
    def forward(self, a, b, c, d, e, f, g):
        return tuple(paddle.assign(x) for x in (a, b, c, d, e, f, g))


def export(name, model, free_axes=(), **inputs):
    model.eval()
    results = model(*map(paddle.to_tensor, inputs.values()))
    results = results if isinstance(results, tuple) else (results,)
    specs = [
        InputSpec(
            [None if axis in (0, *free_axes) else n for axis, n in enumerate(a.shape)], a.dtype.name, key
        )
        for key, a in inputs.items()
    ]
    folder = Path(sys.argv[1], name)
    paddle.jit.save(model, str(folder / "inference"), specs)
    np.savez(folder.with_suffix(".npz"), **inputs, **{f"out{i}": r.numpy() for i, r in enumerate(results)})


def floats(*shape):
    return rng.integers(0, 256, shape).astype("float32")


def cnn(data_format):
    convolution = nn.Conv2D(3, 4, 3, data_format=data_format)
    return nn.Sequential(
        convolution, nn.MaxPool2D(2, data_format=data_format), nn.Flatten(), nn.Linear(676, 5)
    )


export("linear", nn.Linear(13, 1), x=floats(4, 13))
export("cnn", cnn("NCHW"), x=floats(4, 3, 28, 28))
export("cnn_nhwc", cnn("NHWC"), x=floats(4, 28, 28, 3))
export("embedding", nn.Embedding(50, 3), (1,), ids=rng.integers(0, 50, (4, 6)))
pairs = np.array([[49, 0], [7, 7], [-3, -5], [2**30 + 9, 2**30]])
export("difference", Difference(50, 3), ids=pairs)
export("padded", Difference(50, 3, padding_idx=0), ids=pairs)
export("padded_int32", Difference(50, 3, padding_idx=0), ids=pairs.astype("int32"))
export("countdown", Countdown(50, 3), ids=pairs[:1])
export("pair", Pair(), a=floats(4, 3), b=floats(4, 3))
export("centre", Centre(), x=floats(4, 3))
export(
    "upscale",
    Upscale(3, 2, 3),
    (2, 3),
    x=floats(2, 3, 9, 12),
)
typed = {
    name: floats(4, 2).astype(name)
    for name in ("bool", "uint8", "int8", "int32", "int64", "float16", "float64")
}
export(
    "dtypes",
    Copies(),
    **typed,
)

if not paddle.base.framework.get_flags("FLAGS_enable_pir_api")["FLAGS_enable_pir_api"]:
    # Sequences exist only in static programs: each row's embeddings, and their sum.
    paddle.enable_static()
    words = paddle.static.data("words", [None, 1], "int64", lod_level=1)
    label = paddle.static.data("label", [None, 1], "float32")
    vectors = paddle.static.nn.embedding(words, (20, 3))
    block = paddle.static.default_main_program().global_block()
    total, index = (
        block.create_var(name="total", dtype="float32"),
        block.create_var(name="index", dtype="int32"),
    )
    block.append_op(
        type="sequence_pool",
        inputs={"X": vectors},
        outputs={"Out": total, "MaxIndex": index},
        attrs={"pooltype": "SUM"},
    )
    loss = paddle.mean(total) - label
    executor = paddle.static.Executor(paddle.CPUPlace())
    executor.run(paddle.static.default_startup_program())
    folder = Path(sys.argv[1], "sequences")
    paddle.static.save_inference_model(
        str(folder / "model"), [words, label], [vectors, total, loss], executor
    )
    (table,) = block.all_parameters()
    np.savez(
        folder.with_suffix(".npz"),
        table=np.array(paddle.static.global_scope().find_var(table.name).get_tensor()),
    )

"""Each legacy operator against numpy. It runs in OneFlow's interpreter and prints a verdict for each case."""

import json
import math
import operator
import sys
import tempfile
from itertools import product
from pathlib import Path

import numpy as np
import oneflow
from numpy.lib.stride_tricks import sliding_window_view

from tensorgate_oneflow import guards, tensors
from tensorgate_oneflow.legacy import scripts  # noqa: F401  (registers the operators)
from tensorgate_oneflow.legacy.blob import OPERATORS, Blob
from tensorgate_oneflow.legacy.variables import store

rng = np.random.default_rng(0)
guards.install()
store.folder = Path(tempfile.mkdtemp(dir=sys.argv[1]))
verdicts = {}


def normal(*shape):
    return rng.normal(size=shape).astype("float32")


def variable(name, *shape):
    array = np.abs(normal(*shape)) + 0.5
    (store.folder / name).mkdir()
    array.tofile(store.folder / name / "out")
    return array


def blobs(value):
    if isinstance(value, list) and value and isinstance(value[0], np.ndarray):
        return list(map(blobs, value))
    return Blob(tensors.to_flow(value)) if isinstance(value, np.ndarray) else value


def case(name, expected, /, *arguments, **options):
    try:
        result = OPERATORS[name](*map(blobs, arguments), **options)
        found = np.array(
            [tensors.to_numpy(blob.tensor) for blob in result]
            if isinstance(result, tuple)
            else tensors.to_numpy(result.tensor)
        )
        assert found.shape == np.shape(expected), found.shape
        assert (found.dtype.kind == "f") == (np.asarray(expected).dtype.kind == "f"), found.dtype
        np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-4)
        verdicts.setdefault(name, "ok")
    except Exception as error:
        verdicts[name] = f"{options}: {error!r}"[:400]


x, y, unit, whole = (
    normal(2, 3, 4),
    normal(2, 3, 4),
    rng.uniform(0.1, 0.9, (2, 3)).astype("float32"),
    np.int32([[7, -7, 2]]),
)
erf, sigmoid = np.vectorize(math.erf), lambda v: 1 / (1 + np.exp(-v))
softmax = lambda v, axis: np.exp(v) / np.exp(v).sum(axis, keepdims=True)  # noqa: E731

for name in [
    "abs",
    "ceil",
    "cos",
    "cosh",
    "exp",
    "expm1",
    "floor",
    "log",
    "log1p",
    "negative",
    "reciprocal",
    "rint",
    "round",
    "sign",
    "sin",
    "sinh",
    "sqrt",
    "square",
    "tan",
    "tanh",
]:
    case(f"math.{name}", getattr(np, name)(unit), unit)
for name in ("cos", "sin", "sinh", "tan", "tanh"):
    case(f"math.a{name}", getattr(np, f"arc{name}")(unit), unit)
for name, expected in {
    "math.erf": erf(x),
    "math.erfc": 1 - erf(x),
    "math.gelu": x * (1 + erf(x / 2**0.5)) / 2,
    "math.lgamma": np.vectorize(math.lgamma)(x),
    "math.log_sigmoid": np.log(sigmoid(x)),
    "math.relu": x.clip(0),
    "math.sigmoid": sigmoid(x),
    "math.softplus": np.log1p(np.exp(x)),
    "math.l2_normalize": x / np.linalg.norm(x, axis=-1, keepdims=True),
    "math.argmax": x.argmax(-1),
    "math.tril": np.tril(x),
    "nn.relu": x.clip(0),
    "nn.relu6": x.clip(0, 6),
    "nn.leaky_relu": np.where(x > 0, x, 0.2 * x),
    "nn.elu": np.where(x > 0, x, np.expm1(x)),
    "nn.hardsigmoid": (x / 6 + 0.5).clip(0, 1),
    "nn.hardswish": x * (x / 6 + 0.5).clip(0, 1),
    "nn.hardtanh": x.clip(-1, 1),
    "nn.mish": x * np.tanh(np.log1p(np.exp(x))),
    "nn.swish": x * sigmoid(x),
    "nn.softmax": softmax(x, -1),
    "nn.logsoftmax": np.log(softmax(x, -1)),
    "zeros_like": x * 0,
    "ones_like": x * 0 + 1,
    "flatten": x.ravel(),
    "transpose": x.T,
    "sort": np.sort(x),
    "argsort": np.argsort(x),
}.items():
    case(name, expected, x)
for name in [
    "add",
    "subtract",
    "multiply",
    "divide",
    "maximum",
    "minimum",
    "equal",
    "not_equal",
    "less",
    "less_equal",
    "greater",
    "greater_equal",
    "logical_and",
]:
    case(f"math.{name}", getattr(np, name)(x, y[0]), x, y[0])
for name, function in {
    "sum": np.sum,
    "mean": np.mean,
    "max": np.max,
    "min": np.min,
    "prod": np.prod,
    "std": np.std,
    "variance": np.var,
    "any": np.any,
    "all": np.all,
    "logsumexp": lambda v, **o: np.log(np.exp(v).sum(**o)),
    "euclidean_norm": lambda v, **o: np.sqrt((v * v).sum(**o)),
}.items():
    for axis, keepdims in product((None, 1, (0, -1)), (False, True)):
        case(
            f"math.reduce_{name}",
            np.atleast_1d(function(x, axis=axis, keepdims=keepdims)),
            x,
            axis=axis,
            keepdims=keepdims,
        )

case("math.acosh", np.arccosh(unit + 1), unit + 1)
case("math.rsqrt", unit**-0.5, unit)
case("math.reciprocal_no_nan", [0, 0.5], np.float32([0, 2]))
# These follow the source of releases 0.4 and 0.6, where it is not numpy's rule.
case("math.divide", [[3, -3, 1]], whole, whole * 0 + 2)
case("math.divide", [[0, 0, 0]], whole, 2)
case("math.divide", [0, 1.5], 3, np.float32([0, 2]))
case("math.divide", [0.0, 0.0], np.float32([0, 2]), 0)
case("math.multiply", whole * 2, whole, 2.5)
case("math.reduce_mean", [0], whole)
case("math.reduce_variance", x * 0, x, [])
case("math.mod", [2, -2, 0, 3], np.int32([-3, 3, -5, 3]), np.int32([5, -5, 5, 5]))
case("math.mod", x % y, x, y)
case("math.top_k", np.argsort(-x), x, k=9)
case("math.relu", x.clip(0), x, "its name")
case("squeeze", x[:1], x[:1], [])
OPERATORS["%"] = operator.mod
case("%", x % y, x, y)
for name in ("eq", "ne", "lt", "le", "gt", "ge"):
    OPERATORS[name] = getattr(operator, name)
    case(name, OPERATORS[name](x, x.clip(0)), x, x.clip(0))
assert blobs(x) != None  # noqa: E711
ramp, ones = np.arange(16, dtype="f").reshape(1, 1, 4, 4), np.ones((1, 1, 3, 3), "f")
case("nn.compat_conv2d", [[[[45.0, 39], [66, 50]]]], ramp, ones, 2, "SAME")
case("nn.conv2d", [[[[10.0, 24], [51, 90]]]], ramp, ones, 2, "SAME")
for kind, valid, explicit in (("max", 10, [[10, 11], [14, 15]]), ("avg", 5, [[5, 6.5], [11, 12.5]])):
    case(f"nn.{kind}_pool2d", np.float32([[[[valid]]]]), ramp, 3, 2, "VALID", ceil_mode=True)
    case(f"nn.{kind}_pool2d", np.float32([[explicit]]), ramp, 3, 2, [[0, 0]] * 4, ceil_mode=True)
case("math.floordiv", np.floor(x / y), x, y)
case("math.pow", unit**2.5, unit, 2.5)
case("math.atan2", np.arctan2(x, y), x, y)
case("math.squared_difference", (x - y) ** 2, x, y)
case("math.add_n", x + y + x, [x, y, x])
case("math.top_k", np.argsort(-x)[..., :2], x, k=2)
case("matmul", 2 * x @ y.transpose(0, 2, 1), x, y, transpose_b=True, alpha=2)
case("clip_by_value", x.clip(-0.5, 0.2), x, -0.5, 0.2)
case("cast", whole.astype("float32"), whole, oneflow.float32)
case("constant", np.full((2, 1), 3.0), 3, shape=(2, 1))
case("range", np.arange(2, 9, 3), 2, 9, 3)
case("reshape", x.reshape(-1, 4), x, (-1, 4))
case("reshape_like", x.reshape(6, 4), x, normal(6, 4))
case("expand_dims", x[:, None], x, 1)
case("expand", x[:1].repeat(2, 0), x[:1], (2, 3, 4))
case("squeeze", x[:1, 0], x[:1, :1], [1])
case("concat", np.concatenate([x, y], 2), [x, y], 2)
case("stack", np.stack([x, y], 1), [x, y], 1)
case("reverse", x[:, ::-1], x, 1)
case("slice", x[:, 1:2, 1:], x, (None, 1, 1), (None, 1, -1))
case("slice_v2", x[:, ::2], x, ((None, None, None), (0, 3, 2)))
case("pad", np.pad(x, ((0, 0), (1, 0), (0, 2)), constant_values=5), x, ((0, 0), (1, 0), (0, 2)), 5)
for name, mode in {"zero": "constant", "reflection": "reflect", "replication": "edge"}.items():
    case(f"{name}_pad2d", np.pad(x[None], ((0, 0), (0, 0), (0, 2), (1, 2)), mode), x[None], (1, 2, 0, 2))
case("gather", x[:, [[2, 0]]], x, np.int32([[2, 0]]), axis=1)
case("gather", x[[[0], [1]], [[2], [1]]], x, np.int32([[2], [1]]), batch_dims=1)
case("gather_nd", x[[1, 0], [2, 1]], x, np.int32([[1, 2], [0, 1]]))
case("dim_gather", np.sort(x), x, 2, np.argsort(x))
case("one_hot", np.eye(3, dtype=int)[[2, 0]], np.int32([2, 0]), 3)
case("where", np.where(x > 0, x, y), np.int8(x > 0), x, y)
case("argwhere", np.argwhere(x > 0), np.int8(x > 0))
case("masked_fill", np.where(x > 0, 9, x), x, np.int8(x > 0), 9)
case("broadcast_like", np.broadcast_to(x[:, :1], x.shape), x[:, 0], y, (1,))
case("nn.dropout", x, x, 0.9)
case("nn.bias_add", x + y[0, :, :1], x, y[0, :, 0])
case("nn.bias_add", x + y[0, 0], x, y[0, 0], "NWC")
case("nn.moments", [x.mean((0, 2)), x.var((0, 2))], x, (0, 2))
case(
    "nn.sparse_softmax_cross_entropy_with_logits",
    -np.log(softmax(x[0], 1))[range(3), [3, 0, 1]],
    np.int32([3, 0, 1]),
    x[0],
)
case("nn.softmax_cross_entropy_with_logits", -(y * np.log(softmax(x, -1))).sum(-1), y, x)
case("nn.sigmoid_cross_entropy_with_logits", -y * np.log(sigmoid(x)) - (1 - y) * np.log(sigmoid(-x)), y, x)


def windows(image, size, stride, padding, dilation=1, filler=0.0):
    """NCHW to N, C, rows, columns, size, size. The old SAME puts the larger pad first."""
    span, pads = (size - 1) * dilation + 1, []
    for side in image.shape[2:]:
        total = 0 if padding == "VALID" else max((-(-side // stride) - 1) * stride + span - side, 0)
        pads.append((total // 2, total - total // 2)[:: -1 if padding == "SAME" else 1])
    padded = np.pad(image, [(0, 0), (0, 0), *pads], constant_values=filler)
    return sliding_window_view(padded, (span, span), (2, 3))[:, :, ::stride, ::stride, ::dilation, ::dilation]


image = normal(2, 4, 8, 9)
for layout, padding, size, stride in product(
    ("NCHW", "NHWC"), ("VALID", "SAME", "SAME_UPPER"), (2, 3), (1, 2)
):
    axes = ["NCHW".index(axis) for axis in layout]
    sent, options = image.transpose(axes), {"data_format": layout}
    for kind, function in (("max", np.nanmax), ("avg", np.nanmean)):
        pooled = function(windows(image, size, stride, padding, filler=np.nan), axis=(4, 5))
        case(f"nn.{kind}_pool2d", pooled.transpose(axes), sent, size, stride, padding, **options)
    for dilation, groups in ((1, 1), (2, 1), (1, 2)):
        weight = normal(6, 4 // groups, size, size)
        parts = zip(
            np.split(windows(image, size, stride, padding, dilation), groups, 1),
            np.split(weight, groups),
            strict=True,
        )
        convolved = np.concatenate([np.einsum("nchwij,ocij->nohw", *part) for part in parts], 1).transpose(
            axes
        )
        case(
            "nn.conv2d",
            convolved,
            sent,
            weight.transpose(axes),
            stride,
            padding,
            dilations=dilation,
            groups=groups,
            **options,
        )
        # As releases up to 0.4 ordered the arguments.
        case(
            "nn.conv2d",
            convolved,
            sent,
            weight.transpose(axes),
            stride,
            padding,
            layout,
            dilation,
            groups,
            "c",
        )
    doubled = image.repeat(2, 2).repeat(2, 3).transpose(axes)
    case("layers.upsample_2d", doubled, sent, **options)

weight = normal(4, 2, 2, 2)
spread = np.einsum("nchw,coij->nohiwj", image, weight).reshape(2, 2, 16, 18)
case("nn.conv2d_transpose", spread, image, weight, (2, 2, 16, 18), 2, "VALID")
weight = normal(5, 3, 2)
case("nn.conv1d", np.einsum("ncwi,oci->now", sliding_window_view(x, 2, 2), weight), x, weight, 1, "VALID")

weight, bias = variable("c-weight", 5, 3, 3, 4), variable("c-bias", 5)
convolved = np.einsum("nchwij,oijc->nhwo", windows(image, 3, 2, "SAME"), weight) + bias
case("layers.conv2d", convolved, image.transpose(0, 2, 3, 1), 5, 3, 2, "SAME", "NHWC", name="c")
volume, weight = normal(1, 2, 2, 2, 3), variable("v-weight", 5, 3, 2, 2, 2)
convolved = np.einsum("ndhwc,ocdhw->no", volume, weight).reshape(1, 1, 1, 1, 5)
case("layers.conv3d", convolved, volume, 5, 2, data_format="NDHWC", use_bias=False, name="v")
case("layers.dense", x @ variable("d-weight", 5, 4).T, x, 5, None, False, None, None, None, None, True, "d")
case("layers.dense", x @ variable("Dense-weight", 5, 4).T + variable("Dense-bias", 5), x, 5)
case("layers.prelu", np.where(x > 0, x, x * variable("PRelu-alpha", 3, 1)), x, shared_axes=[2])
standard = (x - x.mean((1, 2), keepdims=True)) / np.sqrt(x.var((1, 2), keepdims=True) + 1e-5)
case("layers.layer_norm", standard * variable("LayerNorm-gamma", 4) + variable("LayerNorm-beta", 4), x)
for suffix, axis, shape in (("", -1, (4,)), ("_relu", 1, (3, 1)), ("_add_relu", 1, (3, 1))):
    mean, variance, gamma, beta = (
        variable(f"b{suffix}-{r}", *shape) for r in ("moving_mean", "moving_variance", "gamma", "beta")
    )
    normalized = (x - mean) / np.sqrt(variance + 1e-3) * gamma + beta + y * ("add" in suffix)
    sent = [x, y] if "add" in suffix else [x]
    case(
        f"layers.batch_normalization{suffix}",
        normalized.clip(0) if suffix else normalized,
        *sent,
        axis=axis,
        name=f"b{suffix}",
        training=True,
    )

pixels = rng.integers(0, 256, (2, 5, 6, 3), "uint8")
case("image.flip", pixels[:, :, ::-1], pixels, 1)
case("image.flip", pixels[:, ::-1, ::-1], pixels, 3)
case("image.normalize", (pixels - np.float32([1, 2, 3])) / 2, pixels, (2, 2, 2), (1, 2, 3))
case(
    "image.batch_align",
    np.pad(pixels, ((0, 0), (0, 3), (0, 2), (0, 0))),
    pixels,
    (32, 32, 3),
    oneflow.uint8,
    4,
)

print(json.dumps(verdicts))

"""`flow.nn`, with the old rules for padding and channel order."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import oneflow as flow
from oneflow.nn import functional

from tensorgate_oneflow.legacy.blob import OPERATORS, export, lift
from tensorgate_oneflow.legacy.math_ops import reduce_mean, reduce_variance
from tensorgate_oneflow.legacy.tensor_ops import dim_gather, pad
from tensorgate_oneflow.tensors import Tensor

Sizes = int | Sequence[int] | None
Pads = list[tuple[int, int]]


def per_axis(sizes: Sizes, data_format: str) -> list[int]:
    """Expands one size, or one for every axis of the tensor, to one for each spatial axis."""
    listed = [sizes or 1] if sizes is None or isinstance(sizes, int) else list(sizes)
    if len(listed) == len(data_format):
        return _spatial(listed, data_format)
    return listed * (len(data_format) - 2) if len(listed) == 1 else listed


def _spatial(items: Sequence[Any], data_format: str) -> list[Any]:
    return [item for item, axis in zip(items, data_format.upper(), strict=True) if axis not in "NC"]


def channels_first(x: Tensor, data_format: str) -> Tensor:
    return flow.movedim(x, -1, 1).contiguous() if data_format.upper().endswith("C") else x


def channels_back(x: Tensor, data_format: str) -> Tensor:
    return flow.movedim(x, 1, -1) if data_format.upper().endswith("C") else x


def _pads(x: Tensor, padding: Any, spans: list[int], strides: list[int], data_format: str) -> Pads:
    if not isinstance(padding, str):
        return [(p, p) if isinstance(p, int) else (p[0], p[1]) for p in _spatial(padding, data_format)]
    rule = {"VALID": None, "SAME": math.ceil, "SAME_LOWER": math.ceil, "SAME_UPPER": math.floor}[
        padding.upper()
    ]
    if rule is None:
        return [(0, 0)] * len(spans)
    totals = [
        max((math.ceil(size / stride) - 1) * stride + span - size, 0)
        for size, span, stride in zip(x.shape[2:], spans, strides, strict=True)
    ]
    return [(rule(total / 2), total - rule(total / 2)) for total in totals]


def _require_room(x: Tensor, spans: list[int], pads: Pads) -> None:
    if any(size + sum(both) < span for size, span, both in zip(x.shape[2:], spans, pads, strict=True)):
        raise ValueError(f"a window of {spans} does not fit in {list(x.shape[2:])}")


def convolve(
    input: Tensor,
    filters: Tensor,
    strides: Sizes,
    padding: Any,
    bias: Any = None,
    data_format: str = "NCHW",
    dilations: Sizes = None,
    groups: int = 1,
) -> Tensor:
    x, weight = channels_first(input, data_format), channels_first(filters, data_format)
    steps, gaps = per_axis(strides, data_format), per_axis(dilations, data_format)
    spans = [(size - 1) * gap + 1 for size, gap in zip(weight.shape[2:], gaps, strict=True)]
    pads = _pads(x, padding, spans, steps, data_format)
    if data_format.upper() == "NDHWC" and not isinstance(padding, str):
        pads = [*pads[1:], pads[0]]  # the old release swaps the depth's and the channels', and moves no other
    _require_room(x, spans, pads)
    both = [min(pair) for pair in pads]
    x = pad(x, [(before - even, after - even) for (before, after), even in zip(pads, both, strict=True)])
    operator = getattr(functional, f"conv{len(steps)}d")
    return channels_back(operator(x, weight, bias, steps, both, gaps, groups), data_format)


@export("nn.conv2d")
def conv2d(
    input: Tensor, filters: Tensor, strides: Sizes, padding: Any, *rest: Any, **options: Any
) -> Tensor:
    """Up to release 0.4 there was no `bias`, so the later arguments stood one place earlier."""
    later: Any = (None, *rest) if rest and isinstance(rest[0], str) else rest
    return convolve(input, filters, strides, padding, *later[:4], **options)


def _without_bias(default_format: str, same: str = "SAME") -> Any:
    def apply(
        input: Tensor,
        filters: Tensor,
        strides: Sizes,
        padding: Any,
        data_format: str = default_format,
        dilations: Sizes = None,
        groups: int = 1,
    ) -> Tensor:
        padding = same if str(padding).upper() == "SAME" else padding
        return convolve(input, filters, strides, padding, None, data_format, dilations, groups)

    return apply


@export("nn.conv2d_transpose")
def conv2d_transpose(
    value: Tensor = None,
    filter: Tensor = None,
    output_shape: Sequence[int] = (),
    strides: Sizes = None,
    padding: str = "VALID",
    data_format: str = "NCHW",
    input: Tensor = None,
    filters: Tensor = None,
    dilations: Sizes = None,
) -> Tensor:
    x = channels_first(input if value is None else value, data_format)
    weight = channels_first(filters if filter is None else filter, data_format)
    steps, gaps = per_axis(strides, data_format), per_axis(dilations, data_format)
    full = functional.conv_transpose2d(x, weight, None, steps, [0, 0], [0, 0], 1, gaps)
    wanted = _spatial(output_shape, data_format)
    full = pad(full, [(0, max(size - found, 0)) for size, found in zip(wanted, full.shape[2:], strict=True)])
    top, left = ((found - size) // 2 for size, found in zip(wanted, full.shape[2:], strict=True))
    return channels_back(full[:, :, top : top + wanted[0], left : left + wanted[1]], data_format)


def pool(
    kind: str, input: Tensor, ksize: Sizes, strides: Sizes, padding: Any, data_format: str, ceil_mode: bool
) -> Tensor:
    """Pools as the old release did: padding takes no part in a maximum or an average."""
    x = channels_first(input, data_format)
    window, steps = per_axis(ksize, data_format), per_axis(strides, data_format)
    pads = _pads(x, padding, window, steps, data_format)
    _require_room(x, window, pads)
    if ceil_mode and not isinstance(padding, str):  # a last window may then reach past the padding
        sides = zip(x.shape[2:], pads, window, steps, strict=True)
        pads = [(a, b + -(size + a + b - span) % step) for size, (a, b), span, step in sides]
    reduce = partial(getattr(functional, f"{kind}_pool{len(window)}d"), kernel_size=window, stride=steps)
    if kind == "max":
        result = reduce(pad(x, pads, -math.inf))
    else:
        result = reduce(pad(x, pads))
        if any(map(any, pads)):
            result = result / reduce(pad(flow.ones_like(x[:1, :1]), pads))
    return channels_back(result, data_format)


def _pooling(kind: str, default_format: str) -> Any:
    return lambda input, ksize, strides, padding, data_format=default_format, ceil_mode=False: pool(
        kind, input, ksize, strides, padding, data_format, ceil_mode
    )


def _along(x: Tensor, values: Tensor, axis: int) -> Tensor:
    shape = [-1 if index == axis % x.ndim else 1 for index in range(x.ndim)]
    return values.reshape(shape) if values.ndim == 1 else values


@export("nn.bias_add")
def bias_add(value: Tensor, bias: Tensor, data_format: str | None = None) -> Tensor:
    return value + _along(value, bias, 1 if (data_format or "NC").upper().startswith("NC") else -1)


@export("nn.batch_normalization")
def batch_normalization(
    x: Tensor,
    mean: Tensor,
    variance: Tensor,
    offset: Tensor = None,
    scale: Tensor = None,
    variance_epsilon: float = 1e-5,
    axis: int = 1,
) -> Tensor:
    factor = _along(x, flow.rsqrt(variance + variance_epsilon), axis)
    if scale is not None:
        factor = factor * _along(x, scale, axis)
    result = (x - _along(x, mean, axis)) * factor
    return result if offset is None else result + _along(x, offset, axis)


@export("nn.moments")
def moments(x: Tensor, axes: Sequence[int], keepdims: bool = False) -> tuple[Tensor, Tensor]:
    return reduce_mean(x, axes, keepdims), reduce_variance(x, axes, keepdims)


@export("nn.layer_norm")
def layer_norm(
    inputs: Tensor,
    gamma: Tensor = None,
    beta: Tensor = None,
    begin_norm_axis: int = 1,
    begin_params_axis: int = -1,
    epsilon: float = 1e-5,
) -> Tensor:
    mean, variance = moments(inputs, range(begin_norm_axis % inputs.ndim, inputs.ndim), keepdims=True)
    result = (inputs - mean) * flow.rsqrt(variance + epsilon)
    result = result if gamma is None else result * gamma
    return result if beta is None else result + beta


@export("nn.sparse_softmax_cross_entropy_with_logits")
def sparse_cross_entropy(labels: Tensor, logits: Tensor) -> Tensor:
    picked = labels.reshape(*logits.shape[:-1], 1).long()
    return -dim_gather(functional.log_softmax(logits, -1), logits.ndim - 1, picked).squeeze(-1)


_TABLE: dict[str, Any] = {
    "conv1d": _without_bias("NCW"),
    "compat_conv2d": _without_bias("NCHW", same="SAME_UPPER"),
    "conv3d": _without_bias("NCDHW"),
    **{f"{kind}_pool{len(f) - 2}d": _pooling(kind, f) for kind in ("max", "avg") for f in ("NCHW", "NCDHW")},
    "relu": lambda x: flow.relu(x),
    "relu6": lambda x: flow.clamp(x, 0, 6),
    "leaky_relu": lambda x, alpha=0.2: functional.leaky_relu(x, alpha),
    "elu": lambda x, alpha=1.0: functional.elu(x, alpha),
    "hardsigmoid": lambda x: functional.hardsigmoid(x),
    "hardswish": lambda x: functional.hardswish(x),
    "hardtanh": lambda x, min_val=-1.0, max_val=1.0: flow.clamp(x, min_val, max_val),
    "mish": lambda x: flow.mish(x),
    "swish": lambda x, beta=1.0: x * flow.sigmoid(x * beta),
    "softmax": lambda logits, axis=None: flow.softmax(logits, -1 if axis is None else axis),
    "logsoftmax": lambda logits, axis=None: functional.log_softmax(logits, -1 if axis is None else axis),
    "dropout": lambda x, rate, noise_shape=None, seed=None: x,  # only a training job drops anything
    "softmax_cross_entropy_with_logits": lambda labels, logits: (
        -flow.sum(labels * functional.log_softmax(logits, -1), -1)
    ),
    "sigmoid_cross_entropy_with_logits": lambda labels, logits: flow.softplus(logits) - logits * labels,
}
OPERATORS |= {f"nn.{name}": lift(function) for name, function in _TABLE.items()}

"""`flow.math`."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import oneflow as flow
from oneflow.nn import functional

from tensorgate_oneflow.legacy.blob import OPERATORS, arithmetic, export, lift, reciprocal_no_nan
from tensorgate_oneflow.tensors import Tensor

Axes = int | Sequence[int] | None

_SAME_NAME = """abs acos acosh asin asinh atan atanh ceil cos cosh erf erfc exp expm1 floor lgamma log log1p
    negative reciprocal round rsqrt sigmoid sign sin sinh softplus sqrt square tan tanh relu gelu"""


@export("matmul", "linalg.matmul")
def matmul(
    a: Tensor, b: Tensor, transpose_a: bool = False, transpose_b: bool = False, alpha: float = 1
) -> Tensor:
    return flow._C.matmul(a, b, transpose_a=transpose_a, transpose_b=transpose_b, alpha=float(alpha))


@export("clip_by_value", "clip_by_scalar", "clip", "clamp", "math.clip_by_value")
def clip(values: Tensor, min_value: float | None = None, max_value: float | None = None) -> Tensor:
    own = float if values.is_floating_point() else int
    return flow.clamp(values, *(None if bound is None else own(bound) for bound in (min_value, max_value)))


def _unary(function: Callable[[Tensor], Tensor]) -> Callable[[Tensor], Tensor]:
    return lambda x: function(x)


def _reduction(function: Callable[[Tensor, list[int]], Tensor]) -> Callable[..., Tensor]:
    """Makes an old reduction of `function`, which keeps its axes. That release had no rank 0."""

    def apply(x: Tensor = None, axis: Axes = None, keepdims: bool = False, **named: Tensor) -> Tensor:
        x = next(iter(named.values())) if x is None else x  # it is input_blob or input_tensor in some
        listed = range(x.ndim) if axis is None else [axis] if isinstance(axis, int) else axis
        axes = sorted(index % x.ndim for index in listed)
        # Over no axes, each value is reduced by itself.
        result = function(x, axes) if axes else function(x.unsqueeze(0), [0]).squeeze(0)
        kept = [size for index, size in enumerate(x.shape) if index not in axes]
        return result if keepdims else result.reshape(kept or [1])

    return apply


def _sum(x: Tensor, axes: list[int]) -> Tensor:
    return flow.sum(x, axes, keepdim=True).to(x.dtype)


def _mean(x: Tensor, axes: list[int]) -> Tensor:
    if x.is_floating_point():
        return flow.mean(x, axes, keepdim=True)
    return arithmetic(operator.mul)(_sum(x, axes), 1 / math.prod(x.shape[axis] for axis in axes))


def _variance(x: Tensor, axes: list[int]) -> Tensor:
    return _mean(flow.square(x - _mean(x, axes)), axes)


def _log_sum_exp(x: Tensor, axes: list[int]) -> Tensor:
    top = flow.amax(x, axes, keepdim=True)
    return flow.log(_sum(flow.exp(x - top), axes)) + top


reduce_mean, reduce_variance = _reduction(_mean), _reduction(_variance)

_TABLE: dict[str, Any] = {
    **{name: _unary(getattr(flow, name)) for name in _SAME_NAME.split()},
    "rint": _unary(flow.round),
    "sigmoid_v2": _unary(flow.sigmoid),
    "tanh_v2": _unary(flow.tanh),
    "log_sigmoid": _unary(functional.logsigmoid),
    "reciprocal_no_nan": reciprocal_no_nan,
    "floordiv": arithmetic(lambda x, y: flow.floor(x / y)),
    "maximum": arithmetic(flow.maximum),
    "minimum": arithmetic(flow.minimum),
    "atan2": arithmetic(flow.atan2),
    "squared_difference": arithmetic(lambda x, y: flow.square(x - y)),
    "add_n": lambda inputs: reduce(operator.add, inputs),
    "logical_and": lambda x, y: flow.logical_and(x, y).to(flow.int8),
    "argmax": lambda input, axis=-1: flow.argmax(input, axis).int(),
    "top_k": lambda input, axis=-1, k=1, sorted=True: flow.topk(input, min(k, input.shape[axis]), axis)[
        1
    ].int(),
    "tril": lambda x, diagonal=0, fill_value=0: flow.where(
        flow.tril(flow.ones_like(x), diagonal) != 0, x, flow.ones_like(x) * fill_value
    ),
    "l2_normalize": lambda input, axis=-1, epsilon=1e-12: (
        input * flow.rsqrt(flow.clamp(_sum(flow.square(input), [axis]), epsilon))
    ),
    "reduce_sum": _reduction(_sum),
    "reduce_mean": reduce_mean,
    "reduce_variance": reduce_variance,
    "reduce_std": _reduction(lambda x, axes: flow.sqrt(_variance(x, axes))),
    "reduce_max": _reduction(lambda x, axes: flow.amax(x, axes, keepdim=True)),
    "reduce_min": _reduction(lambda x, axes: flow.amin(x, axes, keepdim=True)),
    "reduce_prod": _reduction(lambda x, axes: flow.prod(x, axes, keepdim=True)),
    "reduce_any": _reduction(lambda x, axes: flow.any(x != 0, axes, keepdim=True).to(flow.int8)),
    "reduce_all": _reduction(lambda x, axes: flow.all(x != 0, axes, keepdim=True).to(flow.int8)),
    "reduce_logsumexp": _reduction(_log_sum_exp),
    "reduce_euclidean_norm": _reduction(lambda x, axes: flow.sqrt(_sum(flow.square(x), axes))),
}
OPERATORS |= {f"math.{name}": lift(function) for name, function in _TABLE.items()}

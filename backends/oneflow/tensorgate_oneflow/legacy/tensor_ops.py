"""The old tensor functions. Parameters keep their old names, since scripts pass them by keyword."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import oneflow as flow

from tensorgate_oneflow import tensors
from tensorgate_oneflow.guards import checked
from tensorgate_oneflow.legacy.blob import OPERATORS, export, lift
from tensorgate_oneflow.tensors import Tensor

Sizes = Sequence[int]


@export("constant", "constant_scalar")
def constant(value: float, dtype: Any = None, shape: Sizes | None = None) -> Tensor:
    return tensors.to_flow(np.full(shape or (1,), value, tensors.dtype_name(dtype or flow.float32)))


@export("reshape", "dynamic_reshape", keeps_values=True)
def reshape(x: Tensor, shape: Sizes) -> Tensor:
    return x.reshape(np.broadcast_to(0, tuple(x.shape)).reshape(shape).shape)  # numpy refuses; OneFlow aborts


@export("transpose")
def transpose(
    a: Tensor, perm: Sizes | None = None, conjugate: bool = False, batch_axis_non_change: bool = False
) -> Tensor:
    return a.permute(*(perm or range(a.ndim)[::-1]))


@export("slice")
def slice_by_size(x: Tensor, begin: Sequence[int | None], size: Sequence[int | None]) -> Tensor:
    stops = [
        None if n in (None, -1) else (at or 0) + (n or 0) or None for at, n in zip(begin, size, strict=True)
    ]
    return x[tuple(map(slice, begin, stops))]


@export("gather")
def gather(
    params: Tensor,
    indices: Tensor,
    validate_indices: Any = None,
    axis: int | None = None,
    batch_dims: int = 0,
) -> Tensor:
    if batch_dims:
        return flow.batch_gather(params, checked(indices, params.shape[batch_dims]))
    return flow._C.gather(params, indices, axis=(axis or 0) % params.ndim)


@export("dim_gather")
def dim_gather(input: Tensor, dim: int, index: Tensor) -> Tensor:
    return flow.gather(input, dim, checked(index, input.shape[dim]))


@export("gather_nd")
def gather_nd(params: Tensor, indices: Tensor) -> Tensor:
    columns = [checked(indices[..., axis], params.shape[axis]) for axis in range(indices.shape[-1])]
    return flow.gather_nd(params, flow.stack(columns, -1))


@export("one_hot")
def one_hot(
    indices: Tensor, depth: int, on_value: float = 1, off_value: float = 0, axis: int = -1, dtype: Any = None
) -> Tensor:
    indices = checked(indices, depth)
    hot = (indices.unsqueeze(-1) == flow.arange(depth, dtype=indices.dtype, device=indices.device)).double()
    return flow.movedim(hot * (on_value - off_value) + off_value, -1, axis).to(dtype or indices.dtype)


@export("pad")
def pad(x: Tensor, paddings: Sequence[Sizes], constant_value: float = 0) -> Tensor:
    widths = [width for pair in reversed(paddings) for width in pair]
    return flow.nn.functional.pad(x, widths, value=constant_value) if any(widths) else x


@export("squeeze")
def squeeze(input: Tensor, axis: Sizes | None = None) -> Tensor:
    return input.reshape(
        np.broadcast_to(0, tuple(input.shape)).squeeze(None if axis is None else tuple(axis)).shape or (1,)
    )


@export("where")
def where(condition: Tensor, x: Tensor = None, y: Tensor = None) -> Tensor:
    return flow.argwhere(condition).int() if x is None else flow.where(condition != 0, x, y)


@export("broadcast_like")
def broadcast_like(x: Tensor, like: Tensor, broadcast_axes: Sizes | None = None) -> Tensor:
    if x.ndim != like.ndim and broadcast_axes:
        x = x.reshape([1 if axis in broadcast_axes else size for axis, size in enumerate(like.shape)])
    return x.expand(*like.shape)


@export("range")
def arange(start: int, limit: int | None = None, delta: int = 1, dtype: Any = None) -> Tensor:
    bounds = (0, start) if limit is None else (start, limit)
    return tensors.to_flow(np.arange(*bounds, delta)).to(dtype or flow.int64)


def _sorted(input: Tensor, axis: int, direction: str) -> Any:
    return flow.sort(input, axis, descending=direction == "DESCENDING")


def _filled_like(like: Tensor, value: float, dtype: Any = None) -> Tensor:
    return constant(value, dtype or like.dtype, tuple(like.shape))


def _pad2d(mode: str) -> Any:
    return lambda x, padding: flow.nn.functional.pad(x, np.broadcast_to(padding, 4).tolist(), mode=mode)


_TABLE: dict[str, Any] = {
    "zeros": lambda shape, dtype=None: constant(0, dtype, shape),
    "ones": lambda shape, dtype=None: constant(1, dtype, shape),
    "constant_like": _filled_like,
    "zeros_like": lambda like, dtype=None: _filled_like(like, 0, dtype),
    "ones_like": lambda like, dtype=None: _filled_like(like, 1, dtype),
    "reshape_like": lambda x, like: reshape(x, tuple(like.shape)),
    "flatten": lambda input, start_dim=0, end_dim=-1: flow.flatten(input, start_dim, end_dim),
    "expand_dims": lambda input, axis: input.unsqueeze(axis),
    "expand": lambda x, expand_size: x.expand(*expand_size),
    "concat": lambda inputs=None, axis=0, max_dim_size=None, values=None: flow.cat(inputs or values, axis),
    "stack": lambda inputs, axis=0: flow.stack(inputs, axis),
    "reverse": lambda input, axis: flow.flip(input, np.atleast_1d(axis).tolist()),
    "slice_v2": lambda x, slice_tup_list: x[tuple(slice(*bounds) for bounds in slice_tup_list)],
    "masked_fill": lambda x, mask, value: flow.where(mask != 0, _filled_like(x, value), x),
    "sort": lambda input, axis=-1, direction="ASCENDING": _sorted(input, axis, direction)[0],
    "argsort": lambda input, axis=-1, direction="ASCENDING": _sorted(input, axis, direction)[1].int(),
    "argwhere": lambda condition, dtype=None: flow.argwhere(condition).to(dtype or flow.int32),
    "identity_n": lambda inputs: inputs,
    "zero_pad2d": _pad2d("constant"),
    "reflection_pad2d": _pad2d("reflect"),
    "replication_pad2d": _pad2d("replicate"),
}
OPERATORS |= {name: lift(function) for name, function in _TABLE.items()}
OPERATORS["cast"] = lift(lambda x, dtype: x.to(dtype), keeps_values=True)
for _name in ("identity", "amp_white_identity", "cast_to_static_shape", "parallel_cast"):
    OPERATORS[_name] = lambda x, *placement, **options: x

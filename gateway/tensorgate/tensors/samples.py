"""Made-up tensors that fit a spec, and what a model's answers to them reveal."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tensorgate.tensors.dtypes import (
    FLOATS,
    Array,
    Tensors,
    cast,
    dtype_name,
    is_ragged,
    numpy_dtype,
    objects,
)
from tensorgate.tensors.json_rows import JsonText
from tensorgate.tensors.spec import ANY_RANK, BATCH, TensorSpec, name_axes

# Sizes to try for a free axis. Most networks take a multiple of 32; some need more, some less.
FREE_SIZES = (32, 64, 48, 224, 8, 3)

# Rows differ in scale, so that a statistic taken over a batch differs from any one row's.
_ROW_SCALES = (1.0, 0.2, 3.0, 0.6, 8.0, 0.05, 1.7)


def sample_tensors(specs: Iterable[TensorSpec], rows: int = 1, free: int = 32, seed: int = 0) -> Tensors:
    """Makes random tensors with distinct rows, and `free` as the size of every other free axis."""
    rng = np.random.default_rng(seed)
    given = (spec for spec in specs if spec.is_always_given or spec.default is not None)
    return {spec.name: _sample(spec, rows, free, rng) for spec in given}


def _sample(spec: TensorSpec, rows: int, free: int, rng: np.random.Generator) -> Array:
    if not spec.is_always_given:
        return filled(spec, spec.default)
    dims, batch_axis = ((BATCH, "any"), 0) if spec.shape == ANY_RANK else (spec.shape, spec.batch_axis)
    shape = [
        dim if isinstance(dim, int) else rows if at == batch_axis else free for at, dim in enumerate(dims)
    ]
    return _ragged(spec, shape, spec.ragged, rng) if spec.ragged else _block(spec, shape, rng)


def filled(spec: TensorSpec, value: Any, rows: int = 1, sizes: Mapping[str, int] = {}) -> Array:
    """Repeats a default to fill a tensor. A free axis is as in `sizes`, or else as long as the value's."""
    if spec.is_json:
        return objects([value.encode()] * rows)
    block = cast(np.array(value, object if spec.dtype == "bytes" else None), spec.dtype)
    if spec.shape == ANY_RANK:
        return block
    own = ((1,) * len(spec.shape) + block.shape)[block.ndim :] if block.size else (0,) * len(spec.shape)
    shape = [
        dim if isinstance(dim, int) else rows if axis == spec.batch_axis else sizes.get(dim, own[axis])
        for axis, dim in enumerate(spec.shape)
    ]
    return np.broadcast_to(block, shape).copy() if block.size else block.reshape(shape)


def _ragged(spec: TensorSpec, shape: list[int], depth: int, rng: np.random.Generator) -> Array:
    if not depth:
        return _block(spec, shape, rng)
    return objects([_ragged(spec, [3 + row % 3, *shape[2:]], depth - 1, rng) for row in range(shape[0])])


def _block(spec: TensorSpec, shape: list[int], rng: np.random.Generator) -> Array:
    if spec.choices and spec.columns:
        columns = [_block(replace(spec, columns=None, choices=own), shape[:-1], rng) for own in spec.choices]
        return np.stack(columns, -1)
    if spec.choices:
        return cast(
            rng.choice(np.array(spec.choices, object if spec.dtype == "bytes" else None), shape), spec.dtype
        )
    if spec.dtype == "bytes":
        form = b'{"sample": %d}' if spec.is_json else b"sample %d"
        return objects([form % n for n in rng.integers(1000, size=math.prod(shape))]).reshape(shape)
    scales = np.resize(_ROW_SCALES, shape[:1] + [1] * (len(shape) - 1))
    unit = rng.random(shape, dtype=np.float32)
    if spec.dtype in FLOATS and not (spec.typical or spec.range):
        return np.asarray(unit * scales, dtype=numpy_dtype(spec.dtype))
    low, high = spec.typical or spec.range or {"uint8": (0, 255), "bool": (0, 1)}.get(spec.dtype, (0, 3))
    low = max(low, min(high - 1000, 0)) if low < -1000 else low
    high = min(high, low + 1000)
    if spec.dtype in FLOATS:
        return cast(np.asarray(low + unit * np.minimum(scales, 1) * (high - low)), spec.dtype)
    span = (math.floor(high) - math.ceil(low) + 1) * (np.minimum(scales, 1) if high - low > 16 else 1)
    return cast(np.asarray(math.ceil(low) + np.floor(unit * span)), spec.dtype)


def infer_specs(runs: Sequence[tuple[int, Tensors]]) -> tuple[TensorSpec, ...]:
    """Derives specs from the outputs of several runs and their row counts. An axis that varies is free."""
    specs = []
    for name, first in runs[0][1].items():
        leaves, depth = [tensors[name] for _, tensors in runs], 0
        # A run whose rows happen to be of one length, as a single row is, may come back as a block.
        while any(map(is_ragged, leaves)) and all(leaf.ndim for leaf in leaves):
            leaves, depth = [row for leaf in leaves for row in leaf], depth + 1
        sizes = zip(*(leaf.shape for leaf in leaves if leaf.ndim == leaves[0].ndim), strict=True)
        # An axis that was always empty is a list of findings, and made-up inputs led to none.
        dims = [None] * depth + [size[0] if len(set(size)) == 1 and size[0] else None for size in sizes]
        if depth:
            dims[depth] = None
        is_json = leaves[0].size > 0 and isinstance(leaves[0].flat[0], JsonText)
        spec = TensorSpec(
            name, dtype_name(leaves[0].dtype), name_axes(name, dims), ragged=depth, is_json=is_json
        )
        if len({leaf.ndim for leaf in leaves}) > 1 and not depth:
            spec = replace(spec, shape=ANY_RANK)
        elif (axis := axis_of_rows(name, runs)) and axis < len(spec.shape) and dims[axis] is None:
            spec = spec.with_axis(axis, BATCH)
        elif axis != 0 and spec.batched and first.ndim:
            spec = spec.with_axis(0, f"{name}_0")
        specs.append(spec)
    return tuple(specs)


def axis_of_rows(name: str, runs: Sequence[tuple[int, Tensors]]) -> int | None:
    """Returns the first axis of an output that had as many entries as each run had rows."""
    rank = min(outputs[name].ndim for _, outputs in runs)
    return next((a for a in range(rank) if all(outputs[name].shape[a] == n for n, outputs in runs)), None)


def largest_gap(left: Array, right: Array) -> float:
    """Returns the largest difference between two answers' values. Infinite if they are unlike."""
    if left.shape != right.shape or is_ragged(left) != is_ragged(right):
        return math.inf
    if is_ragged(left):
        return max(map(largest_gap, left, right), default=0)
    if {dtype_name(left.dtype), dtype_name(right.dtype)} - {*FLOATS}:
        return 0.0 if np.array_equal(left, right) else math.inf
    left, right = left.astype(np.float64), right.astype(np.float64)
    finite = np.isfinite(left) & np.isfinite(right)
    if not np.array_equal(left[~finite], right[~finite], equal_nan=True):
        return math.inf
    with np.errstate(over="ignore"):
        return float(np.abs(left[finite] - right[finite]).max(initial=0))


def difference(left: Array, right: Array) -> float:
    """Returns the `largest_gap` as a share of the answers' largest value."""
    gap = largest_gap(left, right)
    return gap if gap in (0, math.inf) else gap / max(map(magnitude, (left, right)))


def magnitude(array: Array) -> float:
    """Returns its largest finite value, without the sign."""
    if is_ragged(array):
        return max(map(magnitude, array))
    values = np.abs(array.astype(np.float64))
    return float(values[np.isfinite(values)].max(initial=0))


@dataclass
class Agreement:
    """How two models' answers for one output have compared so far."""

    largest_difference: float = 0
    rows: int = 0
    agreeing_rows: int = 0

    @property
    def top1(self) -> float | None:
        return self.agreeing_rows / self.rows if self.rows else None

    def add(self, left: Array, right: Array) -> None:
        self.largest_difference = max(self.largest_difference, largest_gap(left, right))
        if left.shape != right.shape or not left.size or not left.ndim or is_ragged(left):
            return
        left, right = left.reshape(len(left), -1), right.reshape(len(right), -1)
        if dtype_name(left.dtype) not in FLOATS:  # labels, best first
            same = left[:, 0] == right[:, 0]
        elif left.shape[1] > 1:
            same = left.argmax(1) == right.argmax(1)
        else:
            return
        self.rows += len(same)
        self.agreeing_rows += int(same.sum())


def rounding_allowance(array: Array, precision: str = "f32") -> float:
    """Returns the `difference` that the order of a sum can explain, for an array in `precision`."""
    dtype = "bfloat16" if precision == "bf16" else dtype_name(_first_block(array).dtype)
    return {"float16": 1e-2, "bfloat16": 5e-2}.get(dtype, 1e-4)


def holds_floats(array: Array) -> bool:
    return dtype_name(_first_block(array).dtype) in FLOATS


def holds_nan(array: Array) -> bool:
    return (
        any(map(holds_nan, array))
        if is_ragged(array)
        else holds_floats(array) and bool(np.isnan(array).any())
    )


def any_row_differs(left: Array, right: Array, precision: str = "f32") -> bool:
    """Whether a row differs. Each is judged by its own values, so that a huge one hides no change."""
    if not largest_gap(left, right):
        return False
    allowance = rounding_allowance(left, precision)
    return len(left) != len(right) or any(
        difference(left[row : row + 1], right[row : row + 1]) > allowance for row in range(len(left))
    )


def _first_block(array: Array) -> Array:
    return _first_block(array.flat[0]) if is_ragged(array) else array

"""The values at the edges of what an input admits, which a hostile client may send."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from tensorgate.tensors.dtypes import FLOATS, Array, is_ragged, numpy_dtype, objects
from tensorgate.tensors.spec import TensorSpec

_LARGEST_FLOATS = {"float16": 65504.0, "bfloat16": 3e38, "float32": 3e38, "float64": 1e308}
_LARGE = 9999
# A model may take an integer for a length. Up to this it allocates little, and near 2^63 it fails at once.
_LARGE_INT32 = 1 << 20


def bounds_of(spec: TensorSpec) -> tuple[float, float]:
    """Returns the least and the greatest finite number that an input admits."""
    if spec.dtype in FLOATS:
        low, high = -_LARGEST_FLOATS[spec.dtype], _LARGEST_FLOATS[spec.dtype]
    elif spec.dtype == "bool":
        low, high = 0, 1
    else:
        low, high = np.iinfo(spec.dtype).min, np.iinfo(spec.dtype).max
    if spec.range is not None:
        low, high = max(low, spec.range[0]), min(high, spec.range[1])
    return (low, high) if spec.dtype in FLOATS else (math.ceil(low), math.floor(high))


def extremes_of(spec: TensorSpec) -> dict[str, Any]:
    """Returns an input's extreme values by kind, so that several inputs can get the same kind at once."""
    if spec.dtype == "bytes":
        return {"zero": b"", "large": b"9999 " * 200}
    low, high = bounds_of(spec)
    if spec.dtype in ("int32", "uint32") and spec.range is None:
        low, high = max(low, -_LARGE_INT32), _LARGE_INT32
    wanted = {
        "zero": 0,
        "large": _LARGE,
        "negative": -_LARGE,
        "minus one": -1,
        "highest": high,
        "lowest": low,
    }
    values = {kind: min(max(value, low), high) for kind, value in wanted.items()}
    if spec.dtype in FLOATS and spec.range is None:
        values |= {"NaN": math.nan, "infinity": math.inf, "minus infinity": -math.inf}
    return values


def with_value(array: Array, value: Any, rng: np.random.Generator) -> Array:
    """Returns a copy in which `value` takes some of the places in each even row, and all of each odd one."""

    def fill(is_whole: bool, block: Array) -> Array:
        filled = block.copy().reshape(-1)
        filled[slice(None) if is_whole else rng.permutation(filled.size)[: (filled.size + 1) // 2]] = value
        return filled.reshape(block.shape)

    rows = (_each_block(array[row : row + 1], partial(fill, row % 2 == 1)) for row in range(len(array)))
    return np.concatenate(list(rows))


def with_signs(spec: TensorSpec, array: Array, rng: np.random.Generator) -> Array:
    """Returns the array with half of its values made negative, if the input takes any float."""
    if spec.dtype not in FLOATS or spec.range or spec.typical:
        return array
    dtype = numpy_dtype(spec.dtype)
    return _each_block(array, lambda block: np.asarray(block * rng.choice([-1, 1], block.shape), dtype))


def _each_block(array: Array, change: Callable[[Array], Array]) -> Array:
    return objects([_each_block(row, change) for row in array]) if is_ragged(array) else change(array)

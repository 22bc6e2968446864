"""Arrays from lists, which numpy alone would coerce too freely."""

from __future__ import annotations

import math
from itertools import chain, zip_longest
from typing import Any

import numpy as np

from tensorgate.errors import BadShape, BadValue, quote
from tensorgate.limits import MAX_AXES
from tensorgate.tensors.dtypes import (
    FLOATS,
    Array,
    cast,
    check_integer_range,
    numpy_dtype,
    objects,
    stack_rows,
)

EXACT_FLOAT_LIMIT = 2**53

_FEW_NUMBERS = 1 << 16
_NOT_FINITE = {"NaN": math.nan, "Infinity": math.inf, "-Infinity": -math.inf}


def from_lists(data: Any, dtype: str) -> Array:
    """Turns nested lists, or one item, into an array from which `dtype` can be cast without loss."""
    shape: list[int] = []
    items = [data]
    while (kinds := set(map(type, items))) & {list, np.ndarray}:
        if np.ndarray in kinds and kinds <= {list, np.ndarray} and _keeps_arrays(items):
            stacked = _stack(items, dtype, len(shape))
            return stacked.reshape(*shape, *stacked.shape[1:])
        lengths = set(map(len, items)) if kinds <= {list, np.ndarray} else None
        if lengths is None or len(lengths) > 1:
            found = f"lengths {min(lengths)} and {max(lengths)}" if lengths else "both lists and values"
            raise BadShape(f"rows are ragged: axis {len(shape)} has {found}")
        if len(shape) == MAX_AXES:
            raise BadShape(f"has more than {MAX_AXES} axes, the limit")
        shape.append(lengths.pop())
        items = list(chain.from_iterable(x.tolist() if isinstance(x, np.ndarray) else x for x in items))
    if type(None) in kinds:
        raise BadValue('holds null; write "NaN" for a value that is not a number')
    if dict in kinds:
        raise BadValue("holds an object where a value belongs")
    return (objects(items) if dtype == "bytes" else _numbers(items, kinds, dtype)).reshape(shape)


def _keeps_arrays(items: list[Any]) -> bool:
    """Whether the items should stay arrays. As Python numbers they would take four times the room."""
    arrays = [item for item in items if isinstance(item, np.ndarray)]
    return all(array.dtype.kind in "biuf" for array in arrays) and (
        sum(array.size for array in arrays) > _FEW_NUMBERS or any(np.isinf(array).any() for array in arrays)
    )


def _stack(items: list[Any], dtype: str, axis: int) -> Array:
    if dtype == "bytes":
        raise BadValue("expected text or bytes throughout")
    rows = [item if isinstance(item, np.ndarray) else from_lists(item, dtype) for item in items]
    for offset, sizes in enumerate(map(set, zip_longest(*{row.shape for row in rows}))):
        if len(sizes) > 1:
            found = "both lists and values" if None in sizes else f"lengths {min(sizes)} and {max(sizes)}"
            raise BadShape(f"rows are ragged: axis {axis + offset} has {found}")
    if axis + rows[0].ndim > MAX_AXES:
        raise BadShape(f"has more than {MAX_AXES} axes, the limit")
    kinds = {row.dtype.kind for row in rows}
    if len(kinds) > 1 and "b" in kinds:
        raise BadValue("holds true or false among its numbers")
    return stack_rows([cast(row, dtype) for row in rows] if len(kinds) > 1 else rows)


def _numbers(items: list[Any], kinds: set[type], dtype: str) -> Array:
    if kinds == {bool}:
        return np.array(items)
    if kinds & {bool, bytes}:
        raise BadValue(f"holds {'true or false' if bool in kinds else 'bytes'} among its numbers")
    # Infinity arrives as a word, so an infinite float is a written number that overflowed.
    if math.inf in items or -math.inf in items:
        raise BadValue("holds a number too large for float64")
    if str in kinds:
        items = [_not_finite(item) if isinstance(item, str) else item for item in items]
    if dtype not in FLOATS and int in kinds and all(x % 1 == 0 for x in items):
        _refuse_rounded([x for x in items if isinstance(x, float)], dtype)
        check_integer_range(int(min(items)), int(max(items)), numpy_dtype(dtype))
        return np.array(list(map(int, items)), dtype=numpy_dtype(dtype))
    if dtype not in FLOATS:
        _refuse_rounded([x for x in items if x % 1 == 0], dtype)
    try:
        return np.array(items, dtype=np.float64)
    except OverflowError:
        raise BadValue("holds a number too large for float64") from None


def _refuse_rounded(floats: list[float], dtype: str) -> None:
    if floats and max(map(abs, floats)) >= EXACT_FLOAT_LIMIT:
        raise BadValue(f"a float of 2^53 or more is not exact; write {dtype} values as integers")


def _not_finite(word: str) -> float:
    if word not in _NOT_FINITE:
        raise BadValue(f"expected numbers, got the word {quote(word)}")
    return _NOT_FINITE[word]

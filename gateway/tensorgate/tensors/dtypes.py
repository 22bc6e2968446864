"""The contract's dtypes, and casting between them by value."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from tensorgate.errors import BadRequest, BadValue

Array = np.ndarray[Any, np.dtype[Any]]
Tensors = dict[str, Array]

INTEGERS = ("int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64")
FLOATS = ("float16", "bfloat16", "float32", "float64")
DTYPES = ("bool", *INTEGERS, *FLOATS, "bytes")

_CHECKED_AT_ONCE = 1 << 18


@cache
def numpy_dtype(name: str) -> np.dtype[Any]:
    if name == "bfloat16":
        import ml_dtypes  # slow to import, and few models need it

        dtype: np.dtype[Any] = np.dtype(ml_dtypes.bfloat16)
        return dtype
    return np.dtype(object if name == "bytes" else name)


@cache
def dtype_name(dtype: np.dtype[Any]) -> str:
    return "bytes" if dtype.kind in "OSU" else dtype.name


def objects(items: Sequence[Any]) -> Array:
    """Returns a one-axis array that holds `items` as they are: bytes, or rows of different lengths."""
    return np.fromiter(items, dtype=object, count=len(items))


def is_ragged(array: Array) -> bool:
    """Whether the rows of `array` are arrays of their own."""
    return array.dtype.kind == "O" and array.size > 0 and isinstance(array.flat[0], np.ndarray)


def tensor_bytes(tensors: Tensors) -> int:
    return sum(map(total_bytes, tensors.values()))


def count_rows(tensors: Tensors) -> int:
    first = next(iter(tensors.values()), None)
    return len(first) if first is not None and first.ndim else 1


def take_rows(tensors: Tensors, rows: list[int] | slice) -> Tensors:
    return {name: array[rows] for name, array in tensors.items()}


def row_shapes(tensors: Tensors) -> tuple[tuple[int, ...], ...]:
    """Returns the shape of one row of each tensor. Requests can share a batch where these are equal."""
    return tuple([array.shape[1:] for array in tensors.values()])


def stack_rows(rows: Sequence[Array]) -> Array:
    """Returns the rows as one block where their shapes agree, and ragged where they do not."""
    if len(rows) == 1:
        return rows[0][np.newaxis]
    return np.stack(rows) if len({row.shape for row in rows}) == 1 else objects(rows)


def dense(name: str, array: Array) -> Array:
    """Returns an output as one block, for a wire format that has no ragged rows."""
    if is_ragged(array) and is_ragged(array := stack_rows([dense(name, row) for row in array])):
        raise BadRequest(
            f"output '{name}' has rows of different sizes; send one sample, or use the REST API's JSON"
        )
    return array


def total_bytes(array: Array) -> int:
    if array.dtype.kind != "O":
        return array.nbytes
    return sum(total_bytes(item) if isinstance(item, np.ndarray) else len(item) for item in array.flat)


def cast(array: Array, name: str) -> Array:
    """Casts to the native dtype `name`, and refuses to change any value by more than rounding."""
    if name == "bytes":
        return _to_bytes(array)
    target = numpy_dtype(name)
    if array.dtype == target:
        return array
    source = dtype_name(array.dtype)
    if array.dtype.kind not in "biuf" and source != "bfloat16":
        raise BadValue(f"expected numbers, got {'text' if source == 'bytes' else source[:40]}")
    if source == "bfloat16":
        array = array.astype(np.float32)
    return _to_float(array, target) if name in FLOATS else _to_integer(array, target)


def _to_float(array: Array, target: np.dtype[Any]) -> Array:
    with np.errstate(over="ignore", invalid="ignore"):
        result = array.astype(target)
    infinite = np.isinf(result)
    if infinite.any() and (overflowed := infinite & np.isfinite(array)).any():
        raise BadValue(f"{array[overflowed].flat[0]} is too large for {target.name}")
    return result


def _to_integer(array: Array, target: np.dtype[Any]) -> Array:
    values = array.ravel("K") if array.dtype.kind == "f" else ()
    for start in range(0, len(values), _CHECKED_AT_ONCE):
        piece = np.asarray(values[start : start + _CHECKED_AT_ONCE])
        if (broken := (piece != np.floor(piece)) | np.isinf(piece)).any():
            raise BadValue(f"expected whole numbers for {target.name}, got {piece[broken][0]}")
    if array.size:
        check_integer_range(int(array.min()), int(array.max()), target)
    return array.astype(target)


def check_integer_range(least: int, most: int, target: np.dtype[Any]) -> None:
    low, high = (0, 1) if target.kind == "b" else (np.iinfo(target).min, np.iinfo(target).max)
    if least < low or most > high:
        value = least if least < low else most
        shown = value if value.bit_length() < 100 else "a number"
        raise BadValue(f"{shown} is outside the range of {target.name}, {low} to {high}")


def _to_bytes(array: Array) -> Array:
    if array.dtype.kind not in "OSU" and array.size:
        raise BadValue(f"expected text or bytes, got {array.dtype.name[:40]} numbers")
    items = array.ravel().tolist()
    if not all(isinstance(item, str | bytes) for item in items):
        raise BadValue("expected text or bytes throughout")
    try:
        return objects([x.encode() if isinstance(x, str) else bytes(x) for x in items]).reshape(array.shape)
    except UnicodeEncodeError:
        raise BadValue("the text holds half of a surrogate pair") from None

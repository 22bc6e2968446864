"""Tensors in the protocol's binary form. The client uses this too, so it imports no server code."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from tensorgate.errors import BadRequest, BadShape, quote, suggest
from tensorgate.tensors.dtypes import Array, dtype_name, is_ragged, numpy_dtype, objects

DATATYPES = {
    "bool": "BOOL",
    **{f"{sign}int{bits}": f"{sign.upper()}INT{bits}" for sign in ("u", "") for bits in (8, 16, 32, 64)},
    **{f"float{bits}": f"FP{bits}" for bits in (16, 32, 64)},
    "bytes": "BYTES",
    "bfloat16": "BF16",
}
_DTYPES = {datatype: dtype for dtype, datatype in DATATYPES.items()}

HEADER_LENGTH = "inference-header-content-length"


def dtype_of(datatype: Any) -> str:
    if not isinstance(datatype, str) or datatype not in _DTYPES:
        raise BadRequest(f"unknown datatype {quote(datatype)}; {suggest(datatype, _DTYPES)}")
    return _DTYPES[datatype]


def datatype_of(array: Array) -> str:
    return datatype_of(array.flat[0]) if is_ragged(array) else DATATYPES[dtype_name(array.dtype)]


def from_raw(raw: bytes | memoryview, dtype: str, shape: Sequence[int]) -> Array:
    count = math.prod(shape)
    if dtype == "bytes":
        values = objects(_split(raw, count))
    elif len(raw) == count * numpy_dtype(dtype).itemsize:
        values = (
            np.frombuffer(raw, np.uint8) != 0 if dtype == "bool" else np.frombuffer(raw, numpy_dtype(dtype))
        )
    else:
        needed = f"{count * numpy_dtype(dtype).itemsize} bytes of {dtype}"
        raise BadShape(f"shape {list(shape)} says {needed}, and the data holds {len(raw)}")
    if len(values) != count:
        raise BadShape(f"shape {list(shape)} says {count} values, and data holds {len(values)}")
    try:
        return values.reshape(shape)
    except ValueError:
        raise BadShape(f"no array has the shape {list(shape)}") from None


def _split(raw: bytes | memoryview, count: int) -> list[bytes]:
    items: list[bytes] = []
    start = 0
    while start < len(raw):
        if len(items) == count:
            raise BadShape(f"its shape says {count} values, and data holds more")
        end = start + 4 + int.from_bytes(raw[start : start + 4], "little")
        if end > len(raw):
            raise BadShape("a BYTES element is longer than the data that holds it")
        items.append(bytes(raw[start + 4 : end]))
        start = end
    return items


def to_raw(array: Array) -> bytes:
    if is_ragged(array):
        return b"".join(map(to_raw, array.flat))
    if array.dtype.kind == "O":
        return b"".join(len(item).to_bytes(4, "little") + item for item in array.flat)
    return (array if array.dtype.isnative else array.astype(array.dtype.name)).tobytes()


def row_shapes(array: Array) -> Any:
    """Returns a shape, or that of each row. This is our own extension, for ragged outputs."""
    return {"rows": list(map(row_shapes, array))} if is_ragged(array) else list(array.shape)


def count_values(shapes: Any) -> int:
    return sum(map(count_values, shapes["rows"])) if isinstance(shapes, dict) else math.prod(shapes)


def with_row_shapes(values: Array, shapes: Any) -> Array:
    if not isinstance(shapes, dict):
        return values.reshape(shapes)
    parts = np.split(values, np.cumsum(list(map(count_values, shapes["rows"])))[:-1])
    return objects(list(map(with_row_shapes, parts, shapes["rows"])))

"""Tensors as JSON."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
import orjson
import pybase64

from tensorgate.contract.dtypes import Array

dumps = partial(orjson.dumps, option=orjson.OPT_SERIALIZE_NUMPY)


def jsonable(value: Any) -> Any:
    """A tensor, or one of its elements, as something that `dumps` writes without loss."""
    if isinstance(value, bytes):
        try:
            return value.decode()
        except UnicodeDecodeError:
            return {"b64": pybase64.b64encode_as_string(value)}
    if not isinstance(value, np.ndarray):
        return value
    if value.dtype.kind == "O":
        return [jsonable(row) for row in value] if value.ndim else jsonable(value.item())
    if value.dtype.kind not in "biu":
        if value.itemsize == 2:
            value = value.astype(np.float32)
        if not np.isfinite(value).all():
            return _with_words(value)
    return np.ascontiguousarray(value) if value.ndim else value[()]


def _with_words(array: Array) -> Any:
    """JSON has no NaN or infinity, and orjson would write null for all three."""
    pieces = dumps(np.ascontiguousarray(array) if array.ndim else array[()]).split(b"null")
    special = array[~np.isfinite(array)]
    words = np.where(
        np.isnan(special), b'"NaN"', np.where(special > 0, b'"Infinity"', b'"-Infinity"')
    ).tolist()
    return orjson.Fragment(b"".join(map(bytes.__add__, pieces, [*words, b""])))


def row_texts(array: Array) -> list[bytes]:
    """The JSON of `array[row : row + 1]` for every row, without its outer brackets."""
    value = jsonable(array)
    if not isinstance(value, np.ndarray) or not array.size:
        return [dumps(jsonable(array[row : row + 1]))[1:-1] for row in range(len(array))]
    # One call writes all the rows, and they part at the only commas that lie between this many brackets.
    opening, closing = b"[" * (array.ndim - 1), b"]" * (array.ndim - 1)
    return dumps(value)[1:-1].replace(closing + b"," + opening, closing + b"\0" + opening).split(b"\0")

"""Arrays from lists and strings, which numpy alone would coerce too freely."""

from __future__ import annotations

import math
import re
from itertools import chain
from typing import Any

import numpy as np

from tensorgate.errors import BadShape, BadValue, quote
from tensorgate.limits import MAX_AXES
from tensorgate.tensors.dtypes import FLOATS, Array, check_integer_range, numpy_dtype, objects

EXACT_FLOAT_LIMIT = 2**53

_NOT_FINITE = {"NaN": math.nan, "Infinity": math.inf, "-Infinity": -math.inf}
_NUMBER = re.compile(r"[+-]?(\d{1,400}(\.\d*)?|\.\d+)(e[+-]?\d+)?", re.ASCII | re.IGNORECASE)
_WORDS = {
    "nan": "NaN",
    "inf": "Infinity",
    "infinity": "Infinity",
    "-inf": "-Infinity",
    "-infinity": "-Infinity",
}


def from_lists(data: Any, dtype: str) -> Array:
    """Nested lists, or one item, as an array from which `dtype` can be cast without loss."""
    shape: list[int] = []
    items = [data]
    while (kinds := set(map(type, items))) & {list, np.ndarray}:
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


def read_number(text: str) -> int | float | str | None:
    """A written number as `from_lists` takes it, or None if `text` is not one."""
    text = text.strip().replace("\N{MINUS SIGN}", "-")
    if match := _NUMBER.fullmatch(text):
        return int(text) if match[1].isdigit() and not match[3] else float(text)
    return _WORDS.get(text.lower())


def split_numbers(text: str) -> list[Any]:
    """Numbers with `,` between values and `;` between rows, as lists. One row stays flat."""
    rows = []
    for line in filter(str.strip, re.split(r"[;\r\n]", text)):
        cells = line.split(",")
        rows.append(list(map(read_number, cells)))
        if None in rows[-1]:
            word = cells[rows[-1].index(None)].strip()
            raise BadValue(
                f"expected numbers with ',' between values and ';' between rows, got {quote(word)}"
            )
    return rows[0] if len(rows) == 1 else rows

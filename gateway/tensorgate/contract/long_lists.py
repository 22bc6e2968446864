"""Gathering a long list a piece at a time, in memory that is in proportion to its text."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

import numpy as np

from tensorgate.contract.literals import EXACT_FLOAT_LIMIT, from_lists
from tensorgate.errors import BadInput, TooLarge
from tensorgate.limits import MAX_AXES, MAX_ROWS, check_count
from tensorgate.tensors.dtypes import FLOATS, Array, cast

PIECE_BYTES = 256 << 10
"""How much text is parsed at once. Parsing takes up to a hundred times this, for a moment."""

Piece = list[Any] | Array

_LEAST_ALLOWANCE = 64 << 20
_ALLOWANCE_PER_BYTE = 2
# About what CPython takes for each, with its place in a list.
_ARRAY_BYTES, _CONTAINER_BYTES, _SCALAR_BYTES = 320, 160, 48


class Storage:
    """How one body's values are kept. Blocks of numbers become arrays, and all else has an allowance."""

    def __init__(self, body_size: int, exact: bool, as_float32: bool) -> None:
        """With `exact`, no integer is rounded. With `as_float32`, the numbers are bound for that dtype."""
        self.exact = exact
        self._as_float32 = as_float32
        self._allowance = self._left = max(_LEAST_ALLOWANCE, _ALLOWANCE_PER_BYTE * body_size)

    @classmethod
    def for_dtype(cls, body_size: int, dtype: str) -> Storage:
        return cls(body_size, dtype not in FLOATS, dtype == "float32")

    def charge(self, size: int) -> None:
        self._left -= size
        if self._left < 0:
            raise TooLarge(
                f"the body's strings, objects and uneven lists need more than {self._allowance >> 20} MiB, "
                "the limit for its size; send numbers as lists of one length, or as binary"
            )

    def charge_for(self, value: Any) -> None:
        level = [value]
        while level:
            nested = [
                item.values() if type(item) is dict else item for item in level if type(item) in (dict, list)
            ]
            arrays = sum(type(item) is np.ndarray for item in level)
            self.charge(_SCALAR_BYTES * len(level) + _CONTAINER_BYTES * len(nested) + _ARRAY_BYTES * arrays)
            level = [item for items in nested for item in items]

    def compact(self, piece: Piece, is_numeric: bool) -> Piece:
        """Returns a piece as the smallest array that holds it. Unless `is_numeric`, "NaN" may be text."""
        try:
            array = piece if isinstance(piece, np.ndarray) else self._as_array(piece)
        except BadInput:
            return piece
        if not (is_numeric or array is piece or np.isfinite(array).any() or not array.size):
            return piece
        if array.dtype != np.float64:
            return array
        with np.errstate(over="ignore"):
            narrow = array.astype(np.float32)
        changed = (
            np.isinf(narrow) != np.isinf(array) if self._as_float32 else (narrow != array) & ~np.isnan(array)
        )
        return array if changed.any() else narrow

    def _as_array(self, items: list[Any]) -> Array:
        array = from_lists(items, "float64")
        if not (self.exact and (np.abs(array[np.isfinite(array)], dtype=float) >= EXACT_FLOAT_LIMIT).any()):
            return array
        with suppress(BadInput):
            return from_lists(items, "int64")
        return from_lists(items, "uint64")


class LongList:
    """A list that is gathered in pieces. It ends as one array if they allow, and otherwise as a list."""

    def __init__(self, storage: Storage) -> None:
        self._storage = storage
        self._pieces: list[Piece] = []
        self._rows = 0
        self._is_numeric = False

    def extend(self, piece: Piece) -> None:
        if isinstance(piece := self._storage.compact(piece, self._is_numeric), list):
            self._storage.charge_for(piece)
        self._add(piece)

    def append(self, item: Any) -> None:
        """Adds one item that was itself too long for a piece."""
        self._add(item[np.newaxis] if isinstance(item, np.ndarray) and item.ndim < MAX_AXES else [item])

    def _add(self, piece: Piece) -> None:
        if isinstance(piece, np.ndarray):
            self._is_numeric = True
            self._rows += len(piece) * (piece.ndim > 1)  # a flat list may come with a shape
            check_count(self._rows, "rows", MAX_ROWS)
            if not piece.size:  # they take no room here, but are slow to parse
                self._storage.charge(_CONTAINER_BYTES * len(piece))
        self._pieces.append(piece)

    def finish(self) -> Piece:
        pieces, self._pieces = self._pieces, []
        if self._is_numeric:
            pieces = [self._storage.compact(x, True) if _starts_with_word(x) else x for x in pieces]
            with suppress(BadInput):
                if (joined := _join(pieces)) is not None:
                    return joined
        items: list[Any] = []
        for piece in pieces:
            if isinstance(piece, np.ndarray):
                self._storage.charge(len(piece) * (_ARRAY_BYTES if piece.ndim > 1 else _SCALAR_BYTES))
                items += list(piece) if piece.ndim > 1 else _as_written(piece)
            else:
                items += piece
        return items


def _starts_with_word(piece: Piece) -> bool:
    first: Any = piece
    while isinstance(first, list) and first:
        first = first[0]
    return isinstance(first, str)


def _as_written(numbers: Array) -> list[Any]:
    """Writes infinity as its word again, since in a list an infinite float stands for an overflow."""
    return [("Infinity" if x > 0 else "-Infinity") if x in (np.inf, -np.inf) else x for x in numbers.tolist()]


def _join(pieces: list[Piece]) -> Array | None:
    """Empties the list as it copies the pieces. None, with the list as it was, if they are unlike."""
    arrays = [piece for piece in pieces if isinstance(piece, np.ndarray)]
    if len(arrays) < len(pieces) or len({(array.shape[1:], array.dtype.kind == "b") for array in arrays}) > 1:
        return None
    if len(arrays) == 1:
        return arrays[0]
    dtypes = {array.dtype.name for array in arrays}
    dtype = next(name for name in ("uint64", "int64", "float64", "float32", "bool") if name in dtypes)
    for array in arrays if "int" in dtype else ():
        cast(array, dtype)  # raises if a value would change
    pieces.clear()
    joined = np.empty((end := sum(map(len, arrays)), *arrays[0].shape[1:]), dtype)
    while arrays:  # the last first, which the allocator can hand back
        joined[end - len(arrays[-1]) : end] = arrays[-1]
        end -= len(arrays.pop())
    return joined

"""The rules for requests that share a batch, which hold wherever one is formed."""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np

from tensorgate.errors import RowsMixed
from tensorgate.tensors.dtypes import Array, Tensors, is_ragged, objects

ALONE = "alone"
"""The group of requests that share a batch with no other, not even with each other."""
OTHER_ROWS = "the model returned another number of rows than it was given"


@dataclass
class BatchBudget:
    """Counts what a batch holds so far, and says whether a further request fits."""

    max_rows: float
    max_bytes: float = math.inf
    group: Hashable = None
    rows: int = 0
    size: int = 0

    def fits(self, group: Hashable, rows: int, size: int) -> bool:
        has_room = self.rows + rows <= self.max_rows and self.size + size <= self.max_bytes
        return has_room and self.group in (None, group)

    def add(self, group: Hashable, rows: int, size: int) -> None:
        self.group = group
        self.rows += rows
        self.size += size


def with_other_rows(outputs: Tensors, rows: int) -> str | None:
    """Names an output that does not have one row for each of `rows`, if there is one."""
    return next((name for name, array in outputs.items() if array.shape[:1] != (rows,)), None)


def check_rows(outputs: Tensors, rows: int) -> Tensors:
    """Returns a batch's outputs, or raises `RowsMixed` if they cannot be handed back row by row."""
    if with_other_rows(outputs, rows) is not None:
        raise RowsMixed(OTHER_ROWS)
    return outputs


def join_rows(parts: Sequence[Array]) -> Array:
    """Joins the outputs of several runs. The result is ragged if their rows differ in shape."""
    arrays = [array for array in map(np.atleast_1d, parts) if len(array)] or parts[:1]
    if len({(array.shape[1:], is_ragged(array)) for array in arrays}) == 1:
        return np.concatenate(arrays)
    return objects([row for array in arrays for row in array])


def move_rows(array: Array, source: int, target: int) -> Array:
    """Moves the batch axis. An array that lacks that axis, as an empty result may, is left as it is."""
    if source == target or array.ndim <= max(source, target):
        return array
    return np.ascontiguousarray(np.moveaxis(array, source, target))

"""The rules for requests that share a batch, which hold wherever one is formed."""

from __future__ import annotations

import math
from collections.abc import Hashable
from dataclasses import dataclass

from tensorgate.errors import RowsMixed
from tensorgate.tensors.dtypes import Tensors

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

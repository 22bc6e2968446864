"""Checking on live traffic that a row's answer does not depend on the rest of its batch."""

from __future__ import annotations

import copy
import random
import time
from collections.abc import Callable

import numpy as np

from tensorgate.errors import RowsMixed
from tensorgate.tensors.batches import with_other_rows
from tensorgate.tensors.dtypes import Array, Tensors, count_rows, take_rows
from tensorgate.tensors.samples import (
    any_row_differs,
    holds_floats,
    largest_gap,
    magnitude,
    rounding_allowance,
)

_SHARE_OF_TIME = 0.007
# Kernels differ by batch size, so a change that only the size brings must be far beyond rounding.
_BEYOND_ROUNDING = 100


class Audit:
    """Reruns one row of a batch alone, now and then, and compares its answers."""

    def __init__(self, precision: str) -> None:
        self._precision = precision
        self._credit = 0.0
        """The seconds that checks may take. One that takes more is paid off before the next."""
        self._random = random.Random()

    def is_due(self, seconds: float) -> bool:
        """Takes note of a run. One of its rows should cost no more than all of it did."""
        self._credit += seconds * _SHARE_OF_TIME
        return self._credit >= seconds

    def check(self, run: Callable[[Tensors], Tensors], inputs: Tensors, outputs: Tensors) -> Tensors:
        """Returns the outputs, which a runner's next call may overwrite, as a copy. Raises `RowsMixed`."""
        rows, started = count_rows(inputs), time.perf_counter()
        if rows < 2 or with_other_rows(inputs, rows) or with_other_rows(outputs, rows):
            self._credit /= 2  # so that lone requests do not save up for a burst of checks
            return outputs
        outputs = copy.deepcopy(outputs)
        try:
            mixed = self._mixed_output(run, inputs, outputs, self._random.randrange(rows))
        except Exception:  # a failure says nothing of the answers, and the batch itself has run
            mixed = None
        self._credit -= time.perf_counter() - started
        if mixed is not None:
            raise RowsMixed(f"a live row of output '{mixed}' changed with the other rows in its batch")
        return outputs

    def _mixed_output(
        self, run: Callable[[Tensors], Tensors], inputs: Tensors, outputs: Tensors, row: int
    ) -> str | None:
        def differing(found: Tensors, at: int) -> dict[str, Array]:
            pairs = (
                (name, array[row : row + 1], found[name][at : at + 1]) for name, array in outputs.items()
            )
            return {
                name: new.copy() for name, old, new in pairs if any_row_differs(old, new, self._precision)
            }

        if not (alone := differing(run(take_rows(inputs, [row])), 0)) or differing(run(inputs), row):
            return None  # it agrees, or it does not even agree with itself
        # Among copies of itself the row meets the same kernels, so any change comes from its neighbours.
        for name in differing(run(take_rows(inputs, [row] * count_rows(inputs))), row):
            return name
        for name, array in alone.items():
            allowed = _BEYOND_ROUNDING * rounding_allowance(array, self._precision)
            gap = largest_gap(array, outputs[name][row : row + 1])
            if holds_floats(array) and np.isfinite(gap) and gap > allowed * magnitude(outputs[name]):
                return name
        return None

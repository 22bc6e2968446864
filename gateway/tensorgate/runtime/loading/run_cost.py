"""Timing a model at load, to find how large its batches should be."""

import math
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass

from tensorgate import tuning
from tensorgate.tensors.dtypes import Tensors
from tensorgate.tensors.samples import sample_tensors
from tensorgate.tensors.spec import TensorSpec


@dataclass(frozen=True)
class RunCost:
    """A run of n rows takes about `fixed + n * per_row` seconds."""

    fixed: float
    per_row: float

    @property
    def best_rows(self) -> int:
        """The batch size that makes the fixed part small, without holding up the next batch."""
        worth = max(tuning.ROWS_TO_FIXED_COST * self.fixed / self.per_row, 4)
        # Timings vary by half from load to load, so where the size matters most, the choices lie far apart.
        step = 4 if self.per_row > tuning.SLOW_SECONDS else 2
        rows = min(step ** round(math.log(worth, step)), tuning.BATCH_SECONDS / self.per_row, 4096)
        return int(2 ** round(math.log2(max(rows, 2))))


async def measure(
    time_run: Callable[[Tensors], Awaitable[float]], specs: Sequence[TensorSpec], free: int
) -> RunCost:
    single = sample_tensors(specs, 1, free)
    one = min(await time_run(single), await time_run(single))
    rows = 32 if one < tuning.SLOW_SECONDS else 4
    sample = sample_tensors(specs, rows, free)
    many = await time_run(sample)
    for _ in range(4 if one < 0.03 else 0):  # in turn, so that a busy moment slows both or neither
        one, many = min(one, await time_run(single)), min(many, await time_run(sample))
    per_row = min(max((many - one) / (rows - 1), one / 1000), one)
    round_trip = 5e-5
    return RunCost(one - per_row + round_trip, per_row)

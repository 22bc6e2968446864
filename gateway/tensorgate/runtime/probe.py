"""Finding out at load whether a model's rows affect each other, and how large its batches should be."""

import enum
import math
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from tensorgate.errors import GatewayError, TimedOut, WorkerDied
from tensorgate.runtime.pace import SLOW_SECONDS
from tensorgate.tensors.dtypes import Tensors, dtype_name, is_ragged
from tensorgate.tensors.samples import FREE_SIZES, difference, rounding_allowance, sample_tensors
from tensorgate.tensors.spec import TensorSpec

Run = Callable[[Tensors], Awaitable[Tensors]]

_ROWS = 4
_ORDER = [2, 0, 3, 1]


class Finding(enum.Enum):
    INDEPENDENT = enum.auto()
    UNPROVEN = enum.auto()
    UNBATCHABLE = enum.auto()
    """The model has no row per sample to hand back, whatever the config says."""
    MIXED = enum.auto()


@dataclass(frozen=True)
class Verdict:
    finding: Finding
    reason: str


async def first_working_size(run: Run, specs: Sequence[TensorSpec]) -> int | None:
    """A size for the free axes at which the model answers a made-up row."""
    has_free_axes = any(isinstance(dim, str) for spec in specs for dim in spec.shape[1:])
    for free in FREE_SIZES if has_free_axes else FREE_SIZES[:1]:
        try:
            await run(sample_tensors(specs, 1, free))
        except WorkerDied, TimedOut:
            return None
        except GatewayError:
            continue
        return free
    return None


async def probe_rows(run: Run, specs: Sequence[TensorSpec], free: int | None) -> Verdict:
    """Runs distinct rows alone, together and permuted."""
    if len({spec.shape[:1] for spec in specs}) > 1 or not specs[0].batched:
        return Verdict(Finding.UNBATCHABLE, "its inputs do not share a free first axis")
    if free is None:
        return Verdict(Finding.UNPROVEN, "it fails on made-up inputs")
    sample = sample_tensors(specs, _ROWS, free)
    try:
        alone = [await run(_rows(sample, [row])) for row in range(_ROWS)]
        again = await run(_rows(sample, [0]))
        together, permuted = await run(sample), await run(_rows(sample, _ORDER))
    except GatewayError:
        return Verdict(Finding.UNPROVEN, "it fails on a made-up batch")
    verdicts = [_judge(name, alone, again, together, permuted) for name in together]
    return max(verdicts, key=lambda verdict: verdict.finding.value)


def _rows(tensors: Tensors, rows: list[int]) -> Tensors:
    return {name: array[rows] for name, array in tensors.items()}


def _judge(name: str, alone: list[Tensors], again: Tensors, together: Tensors, permuted: Tensors) -> Verdict:
    singles, whole, shuffled = [tensors[name] for tensors in alone], together[name], permuted[name]
    if any(row.shape[:1] != (1,) for row in singles) or {whole.shape[:1], shuffled.shape[:1]} != {(_ROWS,)}:
        return Verdict(Finding.UNBATCHABLE, f"output '{name}' does not have one row per input row")
    allowance = rounding_allowance(dtype_name((whole[0] if is_ragged(whole) else whole).dtype))
    if difference(singles[0], again[name]) > allowance:
        return Verdict(Finding.UNPROVEN, f"output '{name}' varies for the same input")
    if any(row.shape[1:] != whole.shape[1:] for row in singles):
        return Verdict(Finding.MIXED, f"the shape of output '{name}' depends on the other rows")
    expected = np.concatenate(singles)
    gap = max(difference(expected, whole), difference(expected[_ORDER], shuffled))
    spread = max(difference(left, right) for left, right in combinations(singles, 2))
    if gap > allowance:
        return Verdict(Finding.MIXED, f"a row of output '{name}' changes with the other rows in its batch")
    if not whole.size or spread <= max(allowance, 100 * gap):
        return Verdict(Finding.UNPROVEN, f"output '{name}' is the same for every made-up input")
    return Verdict(Finding.INDEPENDENT, "its rows are independent")


@dataclass(frozen=True)
class Cost:
    """A run of n rows takes about `fixed + n * per_row` seconds."""

    fixed: float
    per_row: float

    @property
    def best_rows(self) -> int:
        """Enough rows to make the fixed part small, but not so many that a batch holds up the next."""
        worth = max(12 * self.fixed / self.per_row, 4)
        # Timings vary by half from load to load, so where the size matters most, the choices lie far apart.
        step = 4 if self.per_row > SLOW_SECONDS else 2
        rows = min(step ** round(math.log(worth, step)), 0.1 / self.per_row, 4096)
        return int(2 ** round(math.log2(max(rows, 2))))


async def measure(
    time_run: Callable[[Tensors], Awaitable[float]], specs: Sequence[TensorSpec], free: int
) -> Cost:
    single = sample_tensors(specs, 1, free)
    one = min(await time_run(single), await time_run(single))
    rows = 32 if one < SLOW_SECONDS else _ROWS
    sample = sample_tensors(specs, rows, free)
    many = await time_run(sample)
    for _ in range(4 if one < 0.03 else 0):  # in turn, so that a busy moment slows both or neither
        one, many = min(one, await time_run(single)), min(many, await time_run(sample))
    per_row = min(max((many - one) / (rows - 1), one / 1000), one)
    round_trip = 5e-5
    return Cost(one - per_row + round_trip, per_row)

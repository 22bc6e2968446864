"""Finding out at load whether a model's rows affect each other.

The strongest evidence comes from keeping a row in its place in a batch of one size, and changing only its
neighbours. The same kernels then run, so a sound model's answer does not move at all, however flat it is.
"""

import enum
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from tensorgate.errors import GatewayError, TimedOut, WorkerDied
from tensorgate.runtime.loading.sample_runs import SampleRunner
from tensorgate.tensors.batches import with_other_rows
from tensorgate.tensors.dtypes import FLOATS, INTEGERS, Array, Tensors, count_rows, is_ragged, take_rows
from tensorgate.tensors.extremes import extremes_of, with_signs, with_value
from tensorgate.tensors.samples import (
    any_row_differs,
    difference,
    holds_floats,
    holds_nan,
    largest_gap,
    rounding_allowance,
    sample_tensors,
)
from tensorgate.tensors.spec import TensorSpec

_ROWS = 4
_ORDER = [2, 0, 3, 1]
# The size of a batch with hostile rows. A label moves only near a boundary, so labels get more rows.
_BATCH_SECONDS, _MOST_ROWS = 0.01, 32
_LABEL_BATCH_SECONDS, _MOST_LABEL_ROWS = 0.05, 256
# A model too slow for more than one neighbour gets only these kinds.
_TELLING_KINDS = ("NaN", "infinity", "large", "negative", "zero")
# Kernels differ by batch size, and so rounding tips a few of many labels.
_TIPPED_SHARE = 0.01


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


class _Found(Exception):
    """Ends the probe with its verdict."""

    def __init__(self, finding: Finding, reason: str) -> None:
        self.verdict = Verdict(finding, reason)


async def probe_rows(samples: SampleRunner, outputs: Sequence[TensorSpec], precision: str) -> Verdict:
    """Judges whether a model can be batched. `outputs` are those that clients can get."""
    specs = samples.specs
    if not specs or not all(spec.batched for spec in specs):
        return Verdict(Finding.UNBATCHABLE, "its inputs do not share a free first axis")
    in_graph = next((spec for spec in outputs if spec.mixed_by), None)
    verdict = Verdict(Finding.INDEPENDENT, "its rows are independent")
    try:
        probe = _Probe(samples, precision)
        await probe.try_ordinary_rows()
        if in_graph is None:
            await probe.try_hostile_neighbours(any(spec.dtype not in FLOATS for spec in outputs))
    except _Found as found:
        verdict = found.verdict
    if in_graph is not None and verdict.finding is not Finding.UNBATCHABLE:
        cause = f"a row of output '{in_graph.name}' changes with the other rows in its batch"
        return Verdict(Finding.MIXED, f"{cause}, through the operator {in_graph.mixed_by}")
    return verdict


class _Probe:
    def __init__(self, samples: SampleRunner, precision: str) -> None:
        if samples.free is None:
            raise _Found(Finding.UNPROVEN, "it fails on made-up inputs")
        self._samples, self._free, self._precision = samples, samples.free, precision
        self._tame = samples.specs
        self._rng = np.random.default_rng(0)
        self._first_answer: Tensors = {}
        self._has_varied = self._has_met_nan = False

    async def try_ordinary_rows(self) -> None:
        """Runs distinct rows alone, together and permuted."""
        run = self._samples.run
        try:
            sample, together = await self._meaningful_batch()
            alone = [await run(take_rows(sample, [row])) for row in range(_ROWS)]
            again, permuted = await run(take_rows(sample, [0])), await run(take_rows(sample, _ORDER))
        except GatewayError:
            raise _Found(Finding.UNPROVEN, "it fails on a made-up batch") from None
        for rows, outputs in ((_ROWS, together), (_ROWS, permuted), *((1, one) for one in alone)):
            _check_row_counts(outputs, rows)
        self._first_answer = alone[0]
        self._note_variety(together)
        varying = [name for name in again if any_row_differs(alone[0][name], again[name], self._precision)]
        for name in (name for name in together if name not in varying):
            singles = [outputs[name] for outputs in alone]
            if any(row.shape[1:] != together[name].shape[1:] for row in singles):
                raise _Found(Finding.MIXED, f"the shape of output '{name}' depends on the other rows")
            expected = np.concatenate(singles)
            if self._is_beyond_rounding(expected, together[name]) or self._is_beyond_rounding(
                expected[_ORDER], permuted[name]
            ):
                raise _mixed(name)
        for name in varying:
            raise _Found(Finding.UNPROVEN, f"output '{name}' varies for the same input")
        for name in (name for name, array in together.items() if _says_nothing(array)):
            raise _Found(Finding.UNPROVEN, f"output '{name}' is empty or NaN for every made-up input")

    async def _meaningful_batch(self) -> tuple[Tensors, Tensors]:
        """Finds a batch that gives no NaN. An integer of unknown range may be a mask, and need 0 or 1."""
        masks = [replace(s, range=(0, 1)) if s.dtype in INTEGERS and not s.range else s for s in self._tame]
        if masks != self._tame:
            outputs = await self._samples.attempt(sample := self._sample(_ROWS, 0))
            if outputs is not None and not any(map(holds_nan, outputs.values())):
                return sample, outputs
            self._tame = masks
        return (sample := self._sample(_ROWS, 0)), await self._samples.run(sample)

    def _is_beyond_rounding(self, left: Array, right: Array) -> bool:
        if holds_floats(left) or is_ragged(left) or left.shape != right.shape:
            return difference(left, right) > rounding_allowance(left, self._precision)
        return bool(np.count_nonzero(left != right) > _TIPPED_SHARE * left.size)

    async def try_hostile_neighbours(self, gives_labels: bool) -> None:
        """Puts two sets of ordinary rows beside each kind of extreme row. Neither may move the other."""
        seconds, most = (
            (_LABEL_BATCH_SECONDS, _MOST_LABEL_ROWS) if gives_labels else (_BATCH_SECONDS, _MOST_ROWS)
        )
        count = 1 << (max(1, min(int(seconds / self._samples.fastest), most // 2)).bit_length() - 1)
        plain, mirrored, others = (self._sample(count, seed) for seed in (1, 2, 3))
        # Rows of one scale in each set would give two sets the same statistics.
        mirrored = {s.name: with_signs(s, np.roll(mirrored[s.name], 1, 0), self._rng) for s in self._tame}
        try:
            usual = [(rows, await self._beside(rows, others)) for rows in (plain, mirrored)]
            subjects = [(rows, found[0]) for rows, found in usual if found is not None]
            if not subjects:
                raise _Found(Finding.UNPROVEN, "it fails on a made-up batch")
            self._compare([found[1] for _, found in usual if found is not None], "ordinary")
            extremes = {spec.name: extremes_of(spec) for spec in self._samples.specs}
            kinds = dict.fromkeys(kind for values in extremes.values() for kind in values)
            for kind in (kind for kind in kinds if count > 1 or kind in _TELLING_KINDS):
                hostile = {
                    name: with_value(others[name], values[kind], self._rng)
                    for name, values in extremes.items()
                    if kind in values
                }
                has_run = await self._try_kind(kind, subjects, others | hostile)
                # One input's extreme may make the model raise, or mask another's.
                for name in hostile if len(hostile) > 1 and (count > 1 or not has_run) else ():
                    await self._try_kind(kind, subjects, others | {name: hostile[name]})
        except WorkerDied, TimedOut:
            pass  # a real request like that fails alone, and each further try would cost a load
        if not (self._has_varied or self._has_met_nan):
            raise _Found(Finding.UNPROVEN, "its outputs are the same for every made-up input")

    async def _try_kind(self, kind: str, subjects: list[tuple[Tensors, Tensors]], hostile: Tensors) -> bool:
        """Returns whether the model ran. A real batch that raises is rerun in parts, and so does no harm."""
        answers = []
        for rows, usual in subjects:
            if (found := await self._beside(rows, hostile)) is None:
                return False
            self._compare([usual, found[0]], kind)
            answers.append(found[1])
        self._compare(answers, kind)  # a model may fill one row's gaps from the others
        self._has_met_nan |= kind == "NaN"
        return True

    async def _beside(self, rows: Tensors, neighbours: Tensors) -> tuple[Tensors, Tensors] | None:
        """Returns the outputs of `rows` and `neighbours`, interleaved in one batch, or None if that fails."""
        count = count_rows(rows)
        turns = np.arange(2 * count).reshape(2, count).T.ravel()
        batch = {name: np.concatenate([neighbours[name], rows[name]])[turns] for name in rows}
        if (outputs := await self._samples.attempt(batch)) is None:
            return None
        _check_row_counts(outputs, 2 * count)
        self._note_variety(outputs)
        return take_rows(outputs, slice(1, None, 2)), take_rows(outputs, slice(0, None, 2))

    def _compare(self, answers: list[Tensors], kind: str) -> None:
        for name in answers[0]:
            if any_row_differs(answers[0][name], answers[-1][name], self._precision):
                raise _mixed(name, f", where some values are {kind}" * (kind != "ordinary"))

    def _note_variety(self, outputs: Tensors) -> None:
        self._has_varied = self._has_varied or any(
            largest_gap(self._first_answer[name], array[row : row + 1])
            for name, array in outputs.items()
            for row in range(len(array))
        )

    def _sample(self, rows: int, seed: int) -> Tensors:
        return sample_tensors(self._tame, rows, self._free, seed)


def _mixed(output: str, circumstance: str = "") -> _Found:
    return _Found(
        Finding.MIXED, f"a row of output '{output}' changes with the other rows in its batch{circumstance}"
    )


def _check_row_counts(outputs: Tensors, rows: int) -> None:
    if (name := with_other_rows(outputs, rows)) is not None:
        raise _Found(Finding.UNBATCHABLE, f"output '{name}' does not have one row per input row")


def _says_nothing(array: Array) -> bool:
    return not array.size or (not is_ragged(array) and holds_floats(array) and bool(np.isnan(array).all()))

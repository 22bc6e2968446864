"""How far along each input's range an engine answers as the framework does.

Each input is walked outwards from ordinary values, in both directions, to the ends of what it admits. What
lies past the last step at which the two agree is refused from then on.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from tensorgate.errors import LoadError
from tensorgate.runtime.loading.sample_runs import SampleRunner
from tensorgate.tensors.dtypes import FLOATS, Array, Tensors, numpy_dtype
from tensorgate.tensors.extremes import bounds_of, with_value
from tensorgate.tensors.samples import holds_floats, largest_gap
from tensorgate.tensors.spec import TensorSpec
from tensorgate.worker.converted import Accepted

_FLOAT_STEPS = [2.0**power for power in (0, 8, 12, 16, 24, 32, 64, 126, 200, 1000)]
_INTEGER_STEPS = [
    1,
    2,
    3,
    *((1 << power) + 1 for power in (4, 8, 12, 16, 20, 24, 28, 31, 32, 40, 53)),
    1 << 64,
]
# An engine that parts from the framework on values as ordinary as pixels is no use at all.
_ORDINARY_FLOAT = 256
# `auto` is not to refuse a float that real data may well hold.
_PLAUSIBLE_FLOAT = 2**16
# Where a nudge of a few ulps to the input moves the framework's own answer, the engine may move it too.
_NUDGE, _NUDGES_ALLOWED = 2.0**-20, 10
# A model that slows with an integer takes it for a length, and the next step may take all the memory.
_SLOWDOWN, _SLOW_SECONDS = 10, 0.2

Agrees = Callable[[Array, Array, float], bool]
"""A test of the framework's output against the engine's, given a gap that rounding explains."""


@dataclass(frozen=True)
class Case:
    reach: float
    """The value furthest from zero that the input has here."""
    inputs: Tensors
    expected: Tensors | None
    """The framework's answer, or None where it fails."""
    slack: dict[str, float]


@dataclass(frozen=True)
class Walks:
    spec: TensorSpec
    down: list[Case]
    up: list[Case]
    not_finite: list[Case]


async def walk_framework(framework: SampleRunner, specs: Sequence[TensorSpec], usual: Tensors) -> list[Walks]:
    """Returns the framework's answers along each input's range, with the others at their `usual` values."""
    rng = np.random.default_rng(0)
    await framework.run(usual)
    slow = max(_SLOWDOWN * framework.pool.last_seconds, _SLOW_SECONDS)

    async def case(spec: TensorSpec, reach: float, array: Array) -> Case:
        inputs = {**usual, spec.name: array}
        expected, slack = await framework.attempt_extreme(inputs), {}
        if expected and spec.dtype in FLOATS and math.isfinite(reach):
            nudged = np.asarray(array * (1 - _NUDGE * rng.random(array.shape)), array.dtype)
            if moved := await framework.attempt_extreme({**usual, spec.name: nudged}):
                slack = {
                    name: _NUDGES_ALLOWED * largest_gap(expected[name], moved[name]) for name in expected
                }
        return Case(reach, inputs, expected, slack)

    async def walk(spec: TensorSpec, sign: int) -> list[Case]:
        cases = []
        for reach, array in _steps(spec, usual[spec.name].shape, sign, rng):
            cases.append(await case(spec, reach, array))
            if spec.dtype not in FLOATS and framework.pool.last_seconds > slow:
                break
        return cases

    walks = []
    for spec in (spec for spec in specs if spec.dtype != "bytes"):
        values = (math.nan, math.inf, -math.inf) if spec.dtype in FLOATS and spec.range is None else ()
        rows = np.atleast_1d(usual[spec.name])
        odd = [await case(spec, x, with_value(rows, x, rng).reshape(usual[spec.name].shape)) for x in values]
        walks.append(Walks(spec, await walk(spec, -1), await walk(spec, 1), odd))
    return walks


def _steps(
    spec: TensorSpec, shape: tuple[int, ...], sign: int, rng: np.random.Generator
) -> Iterator[tuple[float, Array]]:
    (low, high), dtype = bounds_of(spec), numpy_dtype(spec.dtype)
    start, end = min(max(0, low), high), high if sign > 0 else low
    sizes = _FLOAT_STEPS if spec.dtype in FLOATS else _INTEGER_STEPS
    for reach in dict.fromkeys([start, *(min(max(sign * size, low), high) for size in sizes), end]):
        if spec.dtype in FLOATS:  # on the way down, both signs
            other = start if sign > 0 else min(-reach, high)
            share = rng.random(shape)
            yield reach, np.asarray(reach * share + max(other, start) * (1 - share), dtype)
        else:  # one bad value among many may make the framework raise, and hide the rest
            yield reach, np.full(shape, reach, dtype)
            least, most = sorted((int(start), int(reach)))
            yield reach, np.asarray(rng.integers(least, most, shape, dtype, endpoint=True))


async def accepted_by(
    engine: SampleRunner, walks: list[Walks], agrees: Agrees, is_exact: bool, is_optional: bool
) -> dict[str, Accepted]:
    """Returns what the engine may be given, where that is not everything, or raises if it is too little.

    Without `is_exact` the operator has chosen rounder floats, and only their overflow is looked for.
    """

    async def holds(case: Case, is_rounded: bool) -> bool:
        if (found := await engine.attempt_extreme(case.inputs)) is None:
            return True  # a refusal is no wrong answer
        return case.expected is not None and all(
            agrees(array, found[name], case.slack.get(name, 0))
            or (is_rounded and (not holds_floats(array) or math.isfinite(largest_gap(array, found[name]))))
            for name, array in case.expected.items()
        )

    async def furthest(cases: list[Case], is_rounded: bool) -> float:
        """Returns the last reach at which every case holds, or NaN if none does."""
        for index, case in enumerate(cases):
            if not await holds(case, is_rounded):
                return next(
                    (one.reach for one in reversed(cases[:index]) if one.reach != case.reach), math.nan
                )
        return cases[-1].reach

    accepted = {}
    for walk in walks:
        name, (least, most), is_float = walk.spec.name, bounds_of(walk.spec), walk.spec.dtype in FLOATS
        low, high = [await furthest(cases, is_float and not is_exact) for cases in (walk.down, walk.up)]
        needed = (_PLAUSIBLE_FLOAT if is_optional else _ORDINARY_FLOAT) if is_float else 0
        if not (low <= max(least, min(most, -needed)) and high >= min(most, max(least, needed))):
            where = "at zero" if math.isnan(low + high) else f"outside {low:g} to {high:g}"
            raise LoadError(f"its answers differ where input '{name}' is {where}")
        takes_all_floats = all([await holds(case, False) for case in walk.not_finite])
        if (low, high, takes_all_floats) != (least, most, True):
            accepted[name] = Accepted(low, high, takes_all_floats)
    return accepted

"""Whether an engine answers as the framework does, and how fast."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from tensorgate.errors import GatewayError, LoadError, ModelFailed
from tensorgate.runtime.loading.engines.ranges import Walks, accepted_by, walk_framework
from tensorgate.runtime.loading.sample_runs import SampleRunner
from tensorgate.tensors.dtypes import Array, Tensors
from tensorgate.tensors.samples import FREE_SIZES, difference, largest_gap, sample_tensors
from tensorgate.tensors.spec import Signature, TensorSpec
from tensorgate.worker.converted import Accepted

# The gap allowed beside values up to 1, and as a share of larger ones. Tiny outputs get a share of their own.
_ALLOWED = {"f32": (1e-4, 1e-2), "bf16": (0.1, 0.25)}
_TIMING_SECONDS = 0.15


@dataclass(frozen=True)
class Reference:
    cases: list[tuple[Tensors, Tensors]]
    timed: list[Tensors]
    """One row, and a large batch."""
    seconds: list[float]
    walks: list[Walks]


async def ask_framework(model: SampleRunner, signature: Signature) -> Reference:
    """Returns its answers at several batch sizes, and at several sizes of each free axis."""
    specs = signature.inputs
    if any(spec.ragged for spec in (*specs, *signature.outputs)):
        raise LoadError("sequence tensors exist only in its own framework")
    axes = sorted({dim for spec in specs for dim in spec.shape[1:] if isinstance(dim, str)})
    cases: list[tuple[Tensors, Tensors]] = []

    async def works(rows: int, sizes: dict[str, int]) -> bool:
        inputs = _sample(specs, rows, sizes, len(cases))
        try:
            cases.append((inputs, await model.run(inputs)))
        except ModelFailed:
            return False
        return True

    for free in FREE_SIZES:
        if await works(1, sizes := dict.fromkeys(axes, free)):
            break
    else:
        raise LoadError("the model runs on no made-up input, so no conversion can be checked")
    walks = await walk_framework(model, specs, cases[0][0])
    for rows in (2, 5):
        await works(rows, sizes)
    for factor in (2, 5) if axes else ():
        await works(1, dict.fromkeys(axes, free * factor))
        for axis in axes:
            if await works(2, {**sizes, axis: free * factor}) and factor == 5:
                sizes = {**sizes, axis: free * factor}  # timings are truer at a larger size
    one = _sample(specs, 1, sizes, 0)
    seconds = await _time(model, one)
    large = _sample(specs, max(4, min(64, int(0.02 / seconds))), sizes, 0)
    try:
        return Reference(cases, [one, large], [seconds, await _time(model, large)], walks)
    except ModelFailed:
        return Reference(cases, [one], [seconds], walks)


def _sample(specs: Sequence[TensorSpec], rows: int, sizes: dict[str, int], seed: int) -> Tensors:
    fixed = [
        replace(s, shape=(*s.shape[:1], *(sizes.get(str(dim), dim) for dim in s.shape[1:]))) for s in specs
    ]
    return sample_tensors(fixed, rows, seed=seed)


@dataclass(frozen=True)
class Parity:
    largest_difference: float
    gains: list[float]
    """The speed-up for one row, and for a batch."""
    accepted: dict[str, Accepted]


async def measure(engine: SampleRunner, reference: Reference, precision: str, is_optional: bool) -> Parity:
    """Checks and times an engine. `is_optional` says that the model could stay on its framework."""
    largest, agrees = 0.0, partial(_agrees, precision)
    for inputs, expected in reference.cases:
        shapes = ", ".join(str(list(array.shape)) for array in inputs.values())
        try:
            found = await engine.run(inputs)
        except GatewayError:
            raise LoadError(f"it fails on inputs of shape {shapes}") from None
        for name, array in expected.items():
            largest = max(largest, gap := largest_gap(array, found[name]))
            if not agrees(array, found[name], 0):
                raise LoadError(f"output '{name}' differs by {gap:.2g} on inputs of shape {shapes}")
    times = [await _time(engine, inputs) for inputs in reference.timed]
    accepted = await accepted_by(engine, reference.walks, agrees, precision == "f32", is_optional)
    return Parity(
        largest, [before / after for before, after in zip(reference.seconds, times, strict=True)], accepted
    )


def _agrees(precision: str, expected: Array, found: Array, slack: float) -> bool:
    allowed, allowed_share = _ALLOWED[precision]
    gap, share = largest_gap(expected, found), difference(expected, found)
    return gap <= slack or not (min(gap, share) > allowed or (share > allowed_share and gap > allowed / 100))


async def _time(model: SampleRunner, inputs: Tensors) -> float:
    best, spent = math.inf, 0.0
    for run in range(50):
        await model.run(inputs)
        best, spent = min(best, model.pool.last_seconds), spent + model.pool.last_seconds
        if run and spent > _TIMING_SECONDS:
            break
    return best

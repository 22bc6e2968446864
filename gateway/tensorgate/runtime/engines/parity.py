"""Whether an engine answers as the framework does, and how fast."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from tensorgate.errors import GatewayError, LoadError, ModelFailed
from tensorgate.runtime.fleet import LOAD_SECONDS
from tensorgate.runtime.process import Worker
from tensorgate.tensors.dtypes import Tensors
from tensorgate.tensors.samples import FREE_SIZES, difference, largest_gap, sample_tensors
from tensorgate.tensors.spec import Signature, TensorSpec

# The gap allowed beside values up to 1, and as a share of larger ones. Tiny outputs get a share of their own.
_ALLOWED = {"f32": (1e-4, 1e-2), "bf16": (0.1, 0.25)}
_TIMING_SECONDS = 0.15


@dataclass(frozen=True)
class Reference:
    names: list[str]
    cases: list[tuple[Tensors, Tensors]]
    timed: list[Tensors]
    """One row, and a large batch."""
    seconds: list[float]


async def ask_framework(worker: Worker, signature: Signature) -> Reference:
    """Its answers at several batch sizes, and at several sizes of each free axis."""
    specs, names = signature.inputs, [spec.name for spec in signature.outputs]
    if any(spec.ragged for spec in (*specs, *signature.outputs)):
        raise LoadError("sequence tensors exist only in its own framework")
    axes = sorted({dim for spec in specs for dim in spec.shape[1:] if isinstance(dim, str)})
    cases: list[tuple[Tensors, Tensors]] = []

    async def works(rows: int, sizes: dict[str, int]) -> bool:
        inputs = _sample(specs, rows, sizes, len(cases))
        try:
            cases.append((inputs, await worker.ask("predict", inputs, names, timeout=LOAD_SECONDS)))
        except ModelFailed:
            return False
        return True

    for free in FREE_SIZES:
        if await works(1, sizes := dict.fromkeys(axes, free)):
            break
    else:
        raise LoadError("the model runs on no made-up input, so no conversion can be checked")
    for rows in (2, 5):
        await works(rows, sizes)
    for factor in (2, 5) if axes else ():
        await works(1, dict.fromkeys(axes, free * factor))
        for axis in axes:
            if await works(2, {**sizes, axis: free * factor}) and factor == 5:
                sizes = {**sizes, axis: free * factor}  # timings are truer at a larger size
    one = _sample(specs, 1, sizes, 0)
    seconds = await _time(worker, one, names)
    large = _sample(specs, max(4, min(64, int(0.02 / seconds))), sizes, 0)
    try:
        return Reference(names, cases, [one, large], [seconds, await _time(worker, large, names)])
    except ModelFailed:
        return Reference(names, cases, [one], [seconds])


def _sample(specs: Sequence[TensorSpec], rows: int, sizes: dict[str, int], seed: int) -> Tensors:
    fixed = [
        replace(s, shape=(*s.shape[:1], *(sizes.get(str(dim), dim) for dim in s.shape[1:]))) for s in specs
    ]
    return sample_tensors(fixed, rows, seed=seed)


async def measure(worker: Worker, reference: Reference, precision: str) -> tuple[float, list[float]]:
    """The largest difference, and the speed-up for one row and for a batch. Raises if the answers differ."""
    largest, (allowed, allowed_share) = 0.0, _ALLOWED[precision]
    for inputs, expected in reference.cases:
        shapes = ", ".join(str(list(array.shape)) for array in inputs.values())
        try:
            found = await worker.ask("predict", inputs, reference.names, timeout=LOAD_SECONDS)
        except GatewayError:
            raise LoadError(f"it fails on inputs of shape {shapes}") from None
        for name, array in expected.items():
            gap, share = largest_gap(array, found[name]), difference(array, found[name])
            if min(gap, share) > allowed or (share > allowed_share and gap > allowed / 100):
                raise LoadError(f"output '{name}' differs by {gap:.2g} on inputs of shape {shapes}")
            largest = max(largest, gap)
    times = [await _time(worker, inputs, reference.names) for inputs in reference.timed]
    return largest, [before / after for before, after in zip(reference.seconds, times, strict=True)]


async def _time(worker: Worker, inputs: Tensors, names: list[str]) -> float:
    best, spent = math.inf, 0.0
    for run in range(50):
        await worker.ask("predict", inputs, names, timeout=LOAD_SECONDS)
        best, spent = min(best, worker.seconds), spent + worker.seconds
        if run and spent > _TIMING_SECONDS:
            break
    return best

"""Finding out, from a model's own runs, what its files leave open about its axes.

Files seldom say which axis holds the rows, or which axes must agree. Nothing is changed here without a run
that shows it, so a model that fails on made-up inputs keeps the signature that it came with.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import combinations

from tensorgate.errors import GatewayError
from tensorgate.runner import Declared
from tensorgate.runtime.loading.batch_probe import Finding, probe_rows
from tensorgate.runtime.loading.sample_runs import SampleRunner
from tensorgate.runtime.processes.model_pool import ModelPool
from tensorgate.tensors.dtypes import Tensors
from tensorgate.tensors.samples import axis_of_rows, sample_tensors
from tensorgate.tensors.spec import ANY_RANK, BATCH, Signature, TensorSpec, as_tuples

# With more tensors on one axis, each is only tried against all the others.
_MOST_TO_SPLIT_EVERY_WAY = 4
_MOST_TRIES_OF_AN_AXIS = 16


@dataclass
class AxisFinder:
    pool: ModelPool
    declared: Sequence[Declared]
    timeout: float
    precision: str
    free: int | None = None

    async def revise(self, signature: Signature) -> Signature:
        """Returns the signature with its batch axes named and freed, and unrelated axes named apart."""
        stated = {spec.name: self._stated(signature, spec) for spec in signature.inputs}
        signature = replace(signature, inputs=tuple(_as_stated(s, stated[s.name]) for s in signature.inputs))
        required = _required(signature)
        is_plain = len(required) == 1 and required[0].batched and not _may_be_time_major(required[0])
        if not required or (is_plain and all(map(_has_only_rows_free, signature.outputs))):
            return signature
        await (samples := self._runner(signature)).find_size()
        if (free := samples.free) is None:
            return signature
        self.free = free
        shaped = {name for name, declared in stated.items() if declared and declared.shape}
        is_named = signature.names_batch or any(BATCH in (stated[name].shape or ()) for name in shaped)
        with suppress(GatewayError):
            if fixed := await self._with_free_rows(signature):
                return fixed
            signature = (not is_named and await self._time_major(signature)) or await self._with_outputs(
                signature
            )
            signature = await self._with_unrelated_axes(signature, shaped)
        return signature

    def _stated(self, signature: Signature, spec: TensorSpec) -> Declared:
        names = {spec.name, signature.aliases.get(spec.name)}
        is_only = len(self.declared) == len(signature.inputs) == 1
        return next((entry for entry in self.declared if entry.name in names or is_only), Declared(spec.name))

    def _runner(self, signature: Signature) -> SampleRunner:
        samples = SampleRunner(self.pool, signature.inputs, [s.name for s in signature.outputs], self.timeout)
        samples.free = self.free
        return samples

    async def _with_outputs(self, signature: Signature) -> Signature:
        """Names the axis of each output that follows the number of rows, where that is not the first."""
        if all(map(_has_only_rows_free, signature.outputs)) or any(
            s.batch_axis is None for s in _required(signature)
        ):
            return signature
        samples = self._runner(signature)
        runs = [
            (rows, found) for rows in (2, 3) if (found := await samples.attempt_extreme(samples.sample(rows)))
        ]
        axes = {
            spec.name: axis_of_rows(spec.name, runs) if len(runs) == 2 else None for spec in signature.outputs
        }
        return replace(signature, outputs=tuple(_with_batch(s, axes[s.name]) for s in signature.outputs))

    async def _with_free_rows(self, signature: Signature) -> Signature | None:
        """Frees a fixed first axis, if each row's answer is its own."""
        required = _required(signature)
        fixed = [spec for spec in required if not spec.batched]
        sizes = {spec.shape[0] if spec.shape and spec.batch_axis is None else None for spec in fixed}
        is_mixed, size = len(fixed) < len(required), next(iter(sizes), None)
        # Beside free rows, a short vector is a setting for all of them.
        if (
            len(sizes) != 1
            or not size
            or isinstance(size, str)
            or (is_mixed and any(len(s.shape) < 2 for s in fixed))
        ):
            return None
        samples = self._runner(signature)
        if (outputs := await samples.attempt_extreme(samples.sample(size))) is None:
            return None
        axes = {
            name: array.shape.index(size) if size in array.shape else None for name, array in outputs.items()
        }
        if any(
            axes[s.name] is None or (size == 1 and axes[s.name] and len(s.shape) != 3)
            for s in signature.outputs
        ):
            return None
        inputs = (
            replace(spec.with_axis(0, f"{spec.name}_0" if is_mixed else BATCH), fixed_rows=size)
            if spec in fixed
            else spec
            for spec in signature.inputs
        )
        freed = replace(
            signature,
            inputs=tuple(inputs),
            outputs=tuple(_with_batch(s, axes[s.name]) for s in signature.outputs),
        )
        # One row at a time meets no other.
        return freed if size == 1 or await self._probe(freed, freed.outputs) is Finding.INDEPENDENT else None

    async def _time_major(self, signature: Signature) -> Signature | None:
        """Names the second axis the batch, if entries affect each other along the first and not along it."""
        required = _required(signature)
        if not any(map(_may_be_time_major, required)) or not all(
            spec.batched if len(spec.shape) == 1 else _is_free(spec, 1) for spec in required
        ):
            return None
        if all(spec.batched for spec in required) and await self._probe(signature, ()) is Finding.INDEPENDENT:
            return None
        inputs = (_with_batch(s, 1) if s in required and len(s.shape) > 1 else s for s in signature.inputs)
        turned = await self._with_outputs(replace(signature, inputs=tuple(inputs)))
        return turned if await self._probe(turned, ()) is Finding.INDEPENDENT else None

    async def _probe(self, signature: Signature, judged: Sequence[TensorSpec]) -> Finding:
        inputs, outputs = (
            tuple(s.batch_first() for s in side) for side in (signature.inputs, signature.outputs)
        )
        await self.pool.set_up("adapt", inputs, outputs)
        try:
            samples = self._runner(replace(signature, inputs=inputs))
            return (await probe_rows(samples, judged, self.precision)).finding
        finally:
            await self.pool.set_up("adapt", (), ())

    async def _with_unrelated_axes(self, signature: Signature, shaped: set[str]) -> Signature:
        """Gives an axis a name of its own in the inputs where the model lets its size differ."""
        sharing: dict[str, list[str]] = defaultdict(list)
        for spec in (spec for spec in _required(signature) if not spec.ragged and spec.shape != ANY_RANK):
            for dim in (dim for dim in spec.shape if isinstance(dim, str)):
                sharing[dim].append(spec.name)
        inputs, samples = {spec.name: spec for spec in signature.inputs}, self._runner(signature)
        for dim, names in sharing.items():
            open_ones = [name for name in names[1:] if name not in shaped]
            largest = len(open_ones) if len(names) <= _MOST_TO_SPLIT_EVERY_WAY else 1
            groups = [group for count in range(largest) for group in combinations(open_ones, count + 1)]
            apart: set[str] = set()
            for group in groups[:_MOST_TRIES_OF_AN_AXIS]:
                if apart.isdisjoint(group) and await samples.attempt_extreme(
                    self._uneven(signature, dim, group)
                ):
                    apart.update(group)
                    own = f"{group[0]}_{inputs[group[0]].shape.index(dim)}"
                    inputs |= {name: _renamed(inputs[name], dim, own) for name in group}
        return replace(signature, inputs=tuple(inputs.values()))

    def _uneven(self, signature: Signature, dim: str, group: Iterable[str]) -> Tensors:
        """Makes a sample in which one axis is longer in some inputs. No size is 1, which would broadcast."""
        assert self.free is not None
        tensors = sample_tensors(signature.inputs, 2, self.free)
        for spec in (spec for spec in signature.inputs if spec.name in group):
            axis = spec.shape.index(dim)
            size = tensors[spec.name].shape[axis]
            tensors[spec.name] = tensors[spec.name].take(range(size + -(-size // 2)), axis, mode="wrap")
        return tensors


def _as_stated(spec: TensorSpec, stated: Declared) -> TensorSpec:
    """Applies what the config says that a made-up input must follow, and a batch axis that is not first."""
    shape = tuple(stated.shape or ())
    if stated.default is not None:
        spec = replace(spec, optional=True, default=as_tuples(stated.default))
    if stated.range and not spec.range and spec.dtype != "bytes":
        spec = replace(spec, range=(stated.range[0], stated.range[1]))
    if spec.shape == ANY_RANK:
        return replace(spec, shape=shape or ANY_RANK)
    is_later = BATCH in shape[1:] and len(shape) == len(spec.shape) and _is_free(spec, shape.index(BATCH))
    return _with_batch(spec, shape.index(BATCH)) if is_later else spec


def _with_batch(spec: TensorSpec, axis: int | None) -> TensorSpec:
    is_known = (
        axis is not None and axis < len(spec.shape) and spec.shape != ANY_RANK and not (axis and spec.ragged)
    )
    return spec.with_axis(axis or 0, BATCH) if is_known else spec


def _renamed(spec: TensorSpec, dim: str, name: str) -> TensorSpec:
    """Renames an axis. A batch axis that is not first keeps its name, since only that marks it."""
    axis = spec.shape.index(dim)
    return spec if dim == BATCH and axis else spec.with_axis(axis, name)


def _required(signature: Signature) -> list[TensorSpec]:
    return [spec for spec in signature.inputs if spec.is_always_given]


def _is_free(spec: TensorSpec, axis: int) -> bool:
    return axis < len(spec.shape) and isinstance(spec.shape[axis], str)


def _may_be_time_major(spec: TensorSpec) -> bool:
    return len(spec.shape) == 3 and _is_free(spec, 1) and not (spec.batch_axis or spec.layout or spec.ragged)


def _has_only_rows_free(spec: TensorSpec) -> bool:
    return spec.batched and not any(isinstance(dim, str) for dim in spec.shape[1:])

"""From a request to the model's tensors, and from the model's tensors to a reply."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from tensorgate.contract.jsontext import parse_json
from tensorgate.contract.normalize import normalize
from tensorgate.contract.notes import Note
from tensorgate.contract.request import Request
from tensorgate.errors import (
    BadRequest,
    BadShape,
    GatewayError,
    LoadError,
    MissingInput,
    UnknownInput,
    UnknownOutput,
    quote,
    suggest,
)
from tensorgate.interface.binding import Steps, bind_inputs, bind_outputs
from tensorgate.interface.description import Contract
from tensorgate.interface.inputs import Input, TensorInput
from tensorgate.interface.prepared import Prepared, RequestMeta
from tensorgate.interface.settings import InputConfig, TensorConfig
from tensorgate.interface.text_input import TextInput
from tensorgate.records import Record
from tensorgate.steps.base import Context
from tensorgate.steps.user import Function
from tensorgate.tensors.dtypes import Array, Tensors, cast, count_rows, is_ragged, objects
from tensorgate.tensors.samples import infer_specs, sample_tensors
from tensorgate.tensors.spec import BATCH, Signature, TensorSpec

_GIVEN_BY = {"@frame": "image", "@mask": "text"}


@dataclass(frozen=True)
class InterfaceSpec(Record):
    """What an `Interface` is built from. It is plain JSON, so that every process can hold the same one."""

    signature: Mapping[str, Any]
    inputs: Mapping[str, Any] = field(default_factory=dict)
    outputs: Mapping[str, Any] = field(default_factory=dict)
    """The config's entries for both sides. `Interface.try_out` finds the fields below."""
    replies: Sequence[Mapping[str, Any]] = ()
    origins: Mapping[str, str] = field(default_factory=dict)
    """The model's tensor behind each of the replies, which are the outputs after their steps."""
    notes: Sequence[str] = ()
    example: Mapping[str, Any] | None = None


class Interface:
    """A model as clients see it: its inputs and outputs under their public names, with their steps."""

    def __init__(self, spec: InterfaceSpec, steps: Steps) -> None:
        self.spec = spec
        signature = Signature.from_json(spec.signature)
        inputs = {name: InputConfig.model_validate(entry) for name, entry in spec.inputs.items()}
        outputs = {name: TensorConfig.model_validate(entry) for name, entry in spec.outputs.items()}
        self.inputs = bind_inputs(signature, inputs, steps)
        self.sources = bind_outputs(signature, outputs, steps)
        self.tensors = {spec.name: spec for entry in self.inputs.values() for spec in entry.tensors}
        self._owners = {spec.name: entry for entry in self.inputs.values() for spec in entry.tensors}
        self.outputs = {reply["name"]: TensorSpec.from_json(reply) for reply in spec.replies}

        texts = [entry for entry in self.inputs.values() if isinstance(entry, TextInput)]
        self._flags = {"truncated" if len(texts) == 1 else f"{e.name}_truncated": e.truncated for e in texts}
        closing = [step for source in self.sources for step in source.chain.steps]
        opening = [step for entry in self.inputs.values() for step in entry.steps]
        self.sides = [*self._needed_sides(), *self._flags.values()]
        """What inputs make beside the model's tensors, for the outputs."""
        reads = [name for step in closing for name in step.reads]
        self.output_tensors = list(dict.fromkeys([*(source.tensor.name for source in self.sources), *reads]))
        self.step_classes = {
            step.name: steps[step.name]
            for entry in (*inputs.values(), *outputs.values())
            for step in entry.steps
        }
        self.heavy_inputs = any(entry.heavy for entry in self.inputs.values())
        self.heavy_outputs = any(step.heavy for step in closing)
        self.has_output_steps = bool(closing or texts)
        self.has_user_code = any(isinstance(step, Function) for step in opening + closing)
        self._takes_only_float32 = all(
            isinstance(entry, TensorInput) and entry.sent.dtype == "float32" for entry in self.inputs.values()
        )
        self.takes_integers = any("int" in spec.dtype for spec in self.tensors.values())

    def _needed_sides(self) -> list[str]:
        needs = {
            side: source for source in self.sources for step in source.chain.steps for side in step.needs
        }
        for side, source in needs.items():
            if sum(side in entry.sides for entry in self.inputs.values()) != 1:
                raise LoadError(f"these steps need exactly one {_GIVEN_BY[side]} input", source.chain.key)
        return [str(side) for side in needs]

    def parse_json(self, text: bytes, by_column: str | None = None) -> Any:
        """Parses JSON with its numbers as exact as these inputs need, and no wider."""
        return parse_json(text, self.takes_integers, self._takes_only_float32, by_column)

    def accepts(self, name: str) -> bool:
        return name in self.inputs or name in self.tensors

    def only_input(self) -> str:
        if len(self.inputs) > 1:
            raise BadRequest(f"the model has several inputs, so name each one: {', '.join(self.inputs)}")
        return next(iter(self.inputs))

    def takes_bytes(self, name: str) -> bool:
        if isinstance(entry := self.inputs.get(name), TextInput):
            return True
        spec = entry.tensors[0] if entry else self.tensors.get(name)
        return spec is not None and spec.dtype == "bytes"

    def takes_numbers(self, name: str) -> bool:
        return isinstance(self.inputs.get(name), TensorInput) and not self.takes_bytes(name)

    def prepare(self, request: Request) -> Prepared:
        outputs = self._requested(request.outputs)
        tensors: Tensors = {}
        notes: dict[str, list[Note]] = {}
        raw: list[Input] = []
        for name, value in request.inputs.items():
            entry = self.inputs.get(name) or self._owners.get(name)
            if entry is None:
                raise UnknownInput(f"unknown input {quote(name)}; {suggest(name, self.inputs)}")
            done = notes.setdefault(entry.name, [])
            try:
                if name == entry.name and not value.raw:
                    made = entry.prepare(value, done)
                else:
                    spec = entry.tensors[0] if name == entry.name else self.tensors[name]
                    made = {spec.name: normalize(spec, value, done)}
                    raw.append(entry)
            except GatewayError as error:
                raise error.within(f"input '{name}'") from None
            for key, array in made.items():
                if key in self.tensors or key in self.sides:
                    if key in tensors:
                        raise BadRequest(f"input '{entry.name}' was sent twice, also as '{key}'")
                    tensors[key] = array
        for entry in raw:
            if entry.tensors[0].name in tensors:
                tensors = self._with_sides(entry, tensors)
        if len(tensors) < len(self.tensors) + len(self.sides):
            self._require(tensors, outputs, raw)
        parts = [self._complete(part) for part in self._parts(tensors)]
        return Prepared(parts, RequestMeta(count_rows(parts[0]), outputs, notes, request.extras))

    def _with_sides(self, entry: Input, tensors: Tensors) -> Tensors:
        made = entry.complete_raw(tensors)
        return {key: made[key] for key in made if key in self.tensors or key in self.sides} | tensors

    def _requested(self, names: Sequence[str] | None) -> tuple[str, ...]:
        for name in names or ():
            if name not in self.outputs:
                raise UnknownOutput(f"unknown output {quote(name)}; {suggest(name, self.outputs)}")
        return tuple(dict.fromkeys(names or self.outputs))

    def _require(self, sent: Tensors, outputs: Sequence[str], raw: list[Input]) -> None:
        wanted = {self.spec.origins.get(name) for name in outputs}
        for name, spec in self.tensors.items():
            owner = self._owners[name]
            needed = spec.needed_by is None or wanted & {*spec.needed_by} or {*owner.sides} & {*self.sides}
            if name not in sent and (needed or not sent):
                raise MissingInput(f"input '{name if owner in raw else owner.name}' is missing")

    def _parts(self, tensors: Tensors) -> list[Tensors]:
        uneven = [
            name for name, array in tensors.items() if is_ragged(array) and not self.tensors[name].ragged
        ]
        if not uneven:
            return [tensors]
        rows = len(tensors[uneven[0]])
        if any(array.shape[:1] != (rows,) for array in tensors.values()):
            raise BadShape(f"every input needs a row for each of the {rows} pictures")
        return [
            {name: a[row][np.newaxis] if name in uneven else a[row : row + 1] for name, a in tensors.items()}
            for row in range(rows)
        ]

    def _complete(self, tensors: Tensors) -> Tensors:
        """Checks the named axes, and fills in what no requested output needs, so nothing stale is reused."""
        sizes: dict[str, tuple[int, str]] = {}
        for name, spec in self.tensors.items():
            owner = self._owners[name].name
            for axis, size in zip(spec.shape, tensors[name].shape if name in tensors else (), strict=False):
                if isinstance(axis, str) and (seen := sizes.setdefault(axis, (size, owner)))[0] != size:
                    clash = f"axis '{axis}' is {size} here and {seen[0]} in input '{seen[1]}'"
                    raise BadShape(f"input '{owner}': {clash}")
        ordered = {
            name: tensors[name] if name in tensors else _filler(s, sizes) for name, s in self.tensors.items()
        }
        return ordered | {name: tensors[name] for name in self.sides}

    def for_model(self, tensors: dict[str, Any]) -> dict[str, Any]:
        return {name: tensors[name] for name in self.tensors} if self.sides else tensors

    def finish(self, outputs: Tensors, sides: Tensors) -> Tensors:
        """Returns the model's outputs under their public names, after their steps."""
        reply: Tensors = {}
        for source in self.sources:
            array = outputs[source.tensor.name]
            result = (
                source.chain.run(array, Context(source.channel_axis, sides=sides, outputs=outputs))
                if source.chain
                else array
            )
            reply |= result if isinstance(result, dict) else {source.name: result}
        for name, side in self._flags.items():
            reply[name] = sides[side]
        return reply

    def try_out(self, runs: Sequence[tuple[int, Tensors, Tensors]]) -> InterfaceSpec:
        """Refuses steps that cannot work, and returns the spec, completed with what they give.

        `runs` are the rows, inputs and outputs of real runs, or none if the model could not be tried.
        """
        for entry in self.inputs.values():
            entry.try_out()
        tensors = [source.tensor for source in self.sources if source.chain]
        runs = runs or [
            (rows, sample_tensors(self.tensors.values(), rows, free), sample_tensors(tensors, rows, free))
            for rows, free in ([(2, 32), (3, 64)] if tensors else [])
        ]
        replies = {name: TensorSpec(name, "bool", (BATCH,)) for name in self._flags}
        origins: dict[str, str] = {}
        for source in self.sources:
            specs: Sequence[TensorSpec] = [replace(source.tensor, name=source.name)]
            if source.chain:
                results = []
                for rows, inputs, outputs in runs:
                    for entry in self.inputs.values():
                        inputs = self._with_sides(entry, inputs)
                    context = Context(source.channel_axis, sides=inputs, outputs=outputs)
                    result = source.chain.try_out(outputs[source.tensor.name], context)
                    results.append((rows, result if isinstance(result, dict) else {source.name: result}))
                specs = infer_specs(results)
            for spec in specs:
                if spec.name in replies:
                    raise LoadError(
                        f"two outputs are named '{spec.name}'; rename one", ("outputs", source.name)
                    )
                replies[spec.name], origins[spec.name] = spec, source.tensor.name
        examples = {name: entry.example() for name, entry in self.inputs.items()}
        return replace(
            self.spec,
            replies=[vars(replies[name]) for name in (*origins, *self._flags)],
            origins=origins,
            notes=[note for entry in self.inputs.values() for note in entry.findings()],
            example=None if None in examples.values() else {"inputs": examples},
        )

    def describe(self) -> Contract:
        inputs = {name: entry.describe() for name, entry in self.inputs.items()}
        return Contract(inputs, self.outputs, self.spec.example)


def _filler(spec: TensorSpec, sizes: Mapping[str, tuple[int, str]]) -> Array:
    shape = [dim if isinstance(dim, int) else sizes.get(dim, (1,))[0] for dim in spec.shape]
    if spec.ragged:
        row = _filler(replace(spec, shape=spec.shape[1:], ragged=spec.ragged - 1), {})
        return objects([row] * shape[0])
    low, high = spec.range or (0, 0)
    return cast(np.full(shape, b"" if spec.dtype == "bytes" else min(max(0, low), high)), spec.dtype)

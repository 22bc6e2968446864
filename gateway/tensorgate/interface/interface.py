"""From a request to the model's tensors, and from the model's tensors to a reply."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from tensorgate.contract.json_input import parse_exactly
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
    SeveralPages,
    UnknownInput,
    UnknownOutput,
    quote,
    suggest,
)
from tensorgate.interface.binding import Output, Steps, bind_inputs, bind_outputs
from tensorgate.interface.description import Contract
from tensorgate.interface.image_input import ImageInput
from tensorgate.interface.inputs import Input, TensorInput
from tensorgate.interface.pages import by_pages
from tensorgate.interface.parameters import input_parameter, read_parameters, step_parameters
from tensorgate.interface.prepared import Prepared, RequestMeta, StepRuns
from tensorgate.interface.settings import InputConfig, TensorConfig
from tensorgate.interface.text_input import TextInput
from tensorgate.records import Record
from tensorgate.steps.base import Context
from tensorgate.steps.user import Function
from tensorgate.tensors.batches import move_rows, with_other_rows
from tensorgate.tensors.dtypes import Array, Tensors, count_rows, is_ragged, objects, take_rows
from tensorgate.tensors.samples import filled, infer_specs, sample_tensors
from tensorgate.tensors.spec import ANY_RANK, BATCH, Signature, TensorSpec

TOKEN_COUNT = "token_count"
"""The output that a model with one text input gives on request."""

_PLAIN_TEXT = "text (without pairs or a prefix)"
_GIVEN_BY = {"@frame": "image", "@mask": "text", "@text": _PLAIN_TEXT, "@offsets": _PLAIN_TEXT}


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
    parameters: Sequence[Mapping[str, Any]] = ()
    """For a pipeline, the parameters that it passes on to its stages."""
    indices: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """For a pipeline, each output that numbers the inputs behind results, with the outputs of those."""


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
        if len(texts) == 1 and TOKEN_COUNT not in (source.name for source in self.sources):
            self._flags[TOKEN_COUNT] = texts[0].count
        closing = [step for source in self.sources for step in source.chain.steps]
        opening = [step for entry in self.inputs.values() for step in entry.steps]
        self.sides = [*self._needed_sides(), *self._flags.values()]
        """What inputs make beside the model's tensors, for the outputs."""
        for entry in texts:
            entry.needed = self.sides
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
        self.json_inputs = {name for name, entry in self.inputs.items() if entry.tensors[0].is_json}
        self.required = [name for name, entry in self.inputs.items() if not entry.tensors[0].optional]
        self.model_outputs = [
            next((s.tensor for s in self.sources if s.tensor.name == tensor.name), tensor.batch_first())
            for tensor in signature.outputs
            if tensor.name in self.output_tensors
        ]
        self._usual_outputs = tuple(name for name, reply in self.outputs.items() if not reply.optional)
        self._json_outputs = [name for name, reply in self.outputs.items() if reply.is_json]
        self._output_axes = {
            name: reply.batch_from for name, reply in self.outputs.items() if reply.batch_from
        }
        first_axes = {tensor.shape[:1] for tensor in self.tensors.values()}
        self._may_be_uneven = len(first_axes) > 1 or any(
            t.optional or t.empty_rows for t in self.tensors.values()
        )

        self._input_parameters = {
            name: found
            for name, entry in self.inputs.items()
            if (found := input_parameter(name, entry.tensors[0]))
        }
        passed_on = {fields["name"]: TensorSpec.from_json(fields) for fields in spec.parameters}
        self.parameters = passed_on | step_parameters(opening + closing) | self._input_parameters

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
        if self.json_inputs:
            return parse_exactly(text)
        return parse_json(text, self.takes_integers, self._takes_only_float32, by_column)

    def accepts(self, name: str) -> bool:
        return name in self.inputs or name in self.tensors

    def only_input(self) -> str:
        """Returns the input that a value without a name is for."""
        if len(names := self.required or list(self.inputs)) != 1:
            several = f"the model has several inputs, so name each one: {', '.join(names)}"
            raise BadRequest(several if names else "the model takes no inputs")
        return names[0]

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
        documents: list[str] = []
        parameters = read_parameters(request.parameters, self.parameters) if request.parameters else {}
        for name, value in request.inputs.items():
            entry = self.inputs.get(name) or self._owners.get(name)
            if entry is None:
                raise UnknownInput(f"unknown input {quote(name)}; {suggest(name, self.inputs)}")
            done = notes.setdefault(entry.name, [])
            try:
                if name == entry.name and not value.raw:
                    made = entry.prepare(value, done, parameters)
                else:
                    spec = entry.tensors[0] if name == entry.name else self.tensors[name]
                    made = {spec.name: normalize(spec, value, done)}
                    raw.append(entry)
            except GatewayError as error:
                if not isinstance(error, SeveralPages) or documents:
                    raise error.within(f"input '{name}'") from None
                documents.append(name)
                continue
            for key, array in made.items():
                if key in self.tensors or key in self.sides:
                    if key in tensors:
                        raise BadRequest(f"input '{entry.name}' was sent twice, also as '{key}'")
                    tensors[key] = array
        if documents:
            own = {
                name: move_rows(a, 0, self.tensors[name].batch_from)
                for name, a in tensors.items()
                if name in self.tensors
            }
            paged = by_pages(request, documents[0], own)
            notes[paged.input] = [Note(f"read {len(paged.pages)} pages, each as a row", ["pages"])]
            return Prepared([], self._meta(request, len(paged.pages), outputs, notes, True), paged)
        for entry in raw:
            if entry.tensors[0].name in tensors:
                tensors = self._with_sides(entry, tensors)
        if len(tensors) < len(self.tensors) + len(self.sides):
            self._require(tensors, outputs, raw)
        values = self._take_input_parameters(parameters, tensors) if parameters else {}
        parts = [self._complete(part, values) for part in self._parts(tensors)]
        rows = count_rows(parts[0])
        meta = self._meta(request, rows, outputs, notes, rows > 1 or len(parts) > 1)
        meta.parameters = parameters or None
        meta.runs_alone = self._may_be_uneven and self._is_uneven(parts[0], meta.rows)
        return Prepared(parts, meta)

    def _take_input_parameters(self, parameters: dict[str, Any], sent: Tensors) -> dict[str, Any]:
        """Removes the parameters that set inputs, and returns their values by tensor."""
        values = {}
        for name in parameters.keys() & self._input_parameters.keys():
            if (tensor := self.inputs[name].tensors[0].name) in sent:
                raise BadRequest(f"'{name}' was sent both as an input and as a parameter")
            values[tensor] = parameters.pop(name)
        return values

    def _is_uneven(self, tensors: Tensors, rows: int) -> bool:
        """Whether a request has what the probe has not tried: other inputs, or other numbers of rows."""
        has_extras = any(name in tensors for name, spec in self.tensors.items() if not spec.is_always_given)
        return has_extras or not rows or with_other_rows(tensors, rows) is not None

    def _with_sides(self, entry: Input, tensors: Tensors) -> Tensors:
        made = entry.complete_raw(tensors)
        return {key: made[key] for key in made if key in self.tensors or key in self.sides} | tensors

    def _requested(self, names: Sequence[str] | None) -> tuple[str, ...]:
        for name in names or ():
            if name not in self.outputs:
                raise UnknownOutput(f"unknown output {quote(name)}; {suggest(name, self.outputs)}")
        return tuple(dict.fromkeys(names)) if names else self._usual_outputs

    def _meta(
        self, request: Request, rows: int, outputs: Sequence[str], notes: Any, has_several: bool
    ) -> RequestMeta:
        """Describes a request. With several rows, a pipeline's reply says whose each result is."""
        meta = RequestMeta(rows, outputs, notes, request.extras, json_outputs=self._json_outputs)
        if indices := self.spec.indices:
            if has_several and not request.outputs:
                meta.outputs = [*outputs, *(name for name, own in indices.items() if {*own} & {*outputs})]
            meta.index_outputs = [name for name in indices if name in meta.outputs]
        if self._output_axes and not any(value.by_row for value in request.inputs.values()):
            meta.output_axes = self._output_axes
        return meta

    def _require(self, sent: Tensors, outputs: Sequence[str], raw: list[Input]) -> None:
        wanted = {self.spec.origins.get(name) for name in outputs}
        for name, spec in self.tensors.items():
            owner = self._owners[name]
            needed = spec.needed_by is None or wanted & {*spec.needed_by} or {*owner.sides} & {*self.sides}
            if name not in sent and not spec.optional and (needed or not sent):
                raise MissingInput(f"input '{name if owner in raw else owner.name}' is missing")

    def _parts(self, tensors: Tensors) -> list[Tensors]:
        uneven = [
            name for name, array in tensors.items() if is_ragged(array) and not self.tensors[name].ragged
        ]
        if not uneven:
            return [tensors]
        rows = len(tensors[uneven[0]])
        shared = {
            name: a for name, a in tensors.items() if name in self.tensors and not self.tensors[name].shape
        }
        by_row = {name: array for name, array in tensors.items() if name not in shared}
        if with_other_rows(by_row, rows):
            raise BadShape(f"every input needs a row for each of the {rows} pictures")
        return [
            shared
            | {name: a[row][np.newaxis] if name in uneven else a[row : row + 1] for name, a in by_row.items()}
            for row in range(rows)
        ]

    def _complete(self, tensors: Tensors, values: Mapping[str, Any]) -> Tensors:
        """Checks the named axes, and fills in the inputs that were left out, in the model's order."""
        sizes: dict[str, tuple[int, str]] = {}
        for name, spec in self.tensors.items():
            owner = self._owners[name].name
            for axis, size in zip(spec.shape, tensors[name].shape if name in tensors else (), strict=False):
                if isinstance(axis, str) and (seen := sizes.setdefault(axis, (size, owner)))[0] != size:
                    if spec.shape == ANY_RANK:
                        continue
                    clash = f"axis '{axis}' is {size} here and {seen[0]} in input '{seen[1]}'"
                    raise BadShape(f"input '{owner}': {clash}")
        ordered = {}
        for name, spec in self.tensors.items():
            if name in tensors:
                ordered[name] = tensors[name]
            elif name in values or spec.is_always_given:
                rows = next(
                    (len(tensors[n]) for n, s in self.tensors.items() if n in tensors and s.batched), 1
                )
                known = {axis: size for axis, (size, _) in sizes.items()}
                ordered[name] = _filler(spec, values.get(name, spec.default), rows, known)
        return ordered | {name: tensors[name] for name in self.sides}

    def for_model(self, tensors: dict[str, Any]) -> dict[str, Any]:
        return {name: tensors[name] for name in self.tensors if name in tensors} if self.sides else tensors

    def finish(self, outputs: Tensors, sides: Tensors, parameters: Mapping[str, Any] = {}) -> Tensors:
        """Returns the model's outputs under their public names, after their steps."""
        reply: Tensors = {}
        for source in self.sources:
            array = outputs[source.tensor.name]
            result = (
                source.chain.run(
                    array, Context(source.channel_axis, sides=sides, outputs=outputs, parameters=parameters)
                )
                if source.chain
                else array
            )
            reply |= result if isinstance(result, dict) else {source.name: result}
        for name, side in self._flags.items():
            reply[name] = sides[side]
        return reply

    def finish_each(self, outputs: Tensors, sides: Tensors, runs: StepRuns) -> list[Tensors]:
        """Runs the steps on each stretch of a batch, with its own parameters."""
        if len(runs) == 1:
            return [self.finish(outputs, sides, runs[0][1])]
        sides, finished, row = {name: sides[name] for name in self.sides}, [], 0
        for rows, parameters in runs:
            own = slice(row, row := row + rows)
            finished.append(self.finish(take_rows(outputs, own), take_rows(sides, own), parameters))
        return finished

    def try_out(self, runs: Sequence[tuple[int, Tensors, Tensors]]) -> InterfaceSpec:
        """Refuses steps that cannot work, and returns the spec, completed with what they give.

        `runs` are the rows, inputs and outputs of real runs, or none if the model could not be tried.
        """
        for entry in self.inputs.values():
            entry.try_out()
        replies = {name: TensorSpec(name, "bool", (BATCH,)) for name in self._flags}
        if TOKEN_COUNT in replies:
            replies[TOKEN_COUNT] = TensorSpec(TOKEN_COUNT, "int64", (BATCH,), optional=True)
        origins: dict[str, str] = {}
        entries = dict(self.spec.outputs)
        for source in self.sources:
            specs: Sequence[TensorSpec] = [replace(source.tensor, name=source.name)]
            if source.chain:
                specs, settled = self._try_steps(source, runs)
                pairs = zip(entries[source.name]["steps"], settled, strict=True)
                steps = [{**step, "options": step["options"] | more} for step, more in pairs]
                entries[source.name] = {**entries[source.name], "steps": steps}
            for spec in specs:
                if spec.name in replies:
                    raise LoadError(
                        f"two outputs are named '{spec.name}'; rename one", ("outputs", source.name)
                    )
                replies[spec.name], origins[spec.name] = spec, source.tensor.name
        examples = {name: self.inputs[name].example() for name in self.required}
        return replace(
            self.spec,
            outputs=entries,
            replies=[vars(replies[name]) for name in (*origins, *self._flags)],
            origins=origins,
            notes=[note for entry in self.inputs.values() for note in entry.findings()],
            example=None if None in examples.values() else {"inputs": examples},
        )

    def _try_steps(
        self, source: Output, runs: Sequence[tuple[int, Tensors, Tensors]]
    ) -> tuple[Sequence[TensorSpec], list[dict[str, Any]]]:
        """Returns the specs of what an output's steps give, and the options that each step has settled."""
        are_real, tensor = bool(runs), source.tensor
        runs_apart = any(isinstance(entry, ImageInput) and entry.runs_apart for entry in self.inputs.values())
        runs = runs or [
            (
                rows,
                sample_tensors(self.tensors.values(), rows, free),
                sample_tensors(self.model_outputs, rows, free),
            )
            for rows, free in zip((1, 1) if runs_apart else (2, 3), (32, 64), strict=True)
        ]
        has_rows = are_real and all(spec.batched for spec in self.tensors.values() if spec.is_always_given)
        samples, contexts, results = [outputs[tensor.name] for _, _, outputs in runs], [], []
        for (rows, inputs, outputs), sample in zip(runs, samples, strict=True):
            for entry in self.inputs.values():
                inputs = self._with_sides(entry, inputs)
            contexts.append(Context(source.channel_axis, sides=inputs, outputs=outputs, rows=rows * has_rows))
            result = source.chain.try_out(sample, contexts[-1])
            results.append((rows, result if isinstance(result, dict) else {source.name: result}))
        specs = infer_specs(results)
        if not isinstance(result, dict) and len(specs[0].shape) == len(tensor.shape):
            specs = (replace(specs[0], batch_from=tensor.batch_from),)
        elif any(spec.batch_axis for spec in specs):  # a step's results are sliced along their first axis
            specs = tuple(
                s.with_axis(axis, f"{s.name}_{axis}") if (axis := s.batch_axis) else s for s in specs
            )
        if runs_apart:
            specs = tuple(
                s.with_axis(0, BATCH) if results[0][1][s.name].shape[:1] == (1,) else s for s in specs
            )
        rare = source.chain.steps[-1].on_request
        specs = tuple(replace(spec, optional=spec.name in rare) for spec in specs)
        return specs, source.chain.settle(samples, contexts) if are_real else [{} for _ in source.chain.steps]

    def describe(self) -> Contract:
        inputs = {name: entry.describe() for name, entry in self.inputs.items()}
        outputs = {name: reply.as_sent() for name, reply in self.outputs.items()}
        return Contract(inputs, outputs, self.spec.example, self.parameters)


def _filler(spec: TensorSpec, value: Any, rows: int, sizes: Mapping[str, int]) -> Array:
    """Makes an input that was left out. One that no output needs gets zeros, so nothing stale is reused."""
    if spec.ragged:
        return objects(
            [_filler(replace(spec, shape=spec.shape[1:], ragged=spec.ragged - 1), None, 1, {})] * rows
        )
    if value is None:
        low, high = spec.range or (0, 0)
        value = "" if spec.dtype == "bytes" else min(max(0, low), high)
    try:
        return filled(spec, value, rows, sizes)
    except ValueError:
        raise BadShape(
            f"input '{spec.name}': its default does not fit this request's sizes; send it"
        ) from None

"""From a request to the model's tensors, and from the model's tensors to a reply."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tensorgate.config.schema import InputConfig, TensorConfig
from tensorgate.contract.dtypes import Array, Tensors, cast, is_ragged, objects
from tensorgate.contract.request import Request
from tensorgate.contract.samples import infer_specs, sample_tensors
from tensorgate.contract.spec import Signature, TensorSpec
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
from tensorgate.interface.inputs import Input, describe_tensor
from tensorgate.steps.base import Context


@dataclass(slots=True)
class Prepared:
    parts: list[Tensors]
    """Usually one. Rows that cannot share a tensor, such as pictures of two sizes, get a part each."""
    outputs: Sequence[str]
    notes: dict[str, list[str]]


class Interface:
    """Built from a recipe of plain JSON, so that the gateway and its codec workers hold the same one."""

    def __init__(self, recipe: Mapping[str, Any], steps: Steps) -> None:
        self.recipe = recipe
        signature = Signature.from_json(recipe["signature"])
        inputs = {name: InputConfig.model_validate(entry) for name, entry in recipe["inputs"].items()}
        outputs = {name: TensorConfig.model_validate(entry) for name, entry in recipe["outputs"].items()}
        self.inputs = bind_inputs(signature, inputs, steps)
        self.sources = bind_outputs(signature, outputs, steps)
        self.tensors = {spec.name: spec for entry in self.inputs.values() for spec in entry.tensors}
        # The rest of the recipe is what `try_out` found.
        self.outputs = {spec["name"]: TensorSpec.from_json(spec) for spec in recipe.get("replies", ())}
        self._origins: dict[str, str] = recipe.get("origins", {})

        self.heavy_inputs = any(entry.heavy for entry in self.inputs.values())
        self.heavy_outputs = any(source.chain.heavy for source in self.sources)
        self.output_tensors = list(dict.fromkeys(source.tensor.name for source in self.sources))
        self.context_tensors: list[str] = []
        self.has_output_steps = any(source.chain for source in self.sources)
        self.takes_integers = any("int" in spec.dtype for spec in self.tensors.values())
        self._by_tensor = {e.tensors[0].name: e for e in self.inputs.values() if len(e.tensors) == 1}

    def accepts(self, name: str) -> bool:
        return name in self.inputs or name in self._by_tensor

    def takes_bytes(self, name: str) -> bool:
        return self.accepts(name) and self._input(name).tensors[0].dtype == "bytes"

    def prepare(self, request: Request) -> Prepared:
        outputs = self._requested(request.outputs)
        tensors: Tensors = {}
        notes: dict[str, list[str]] = {}
        for name, value in request.inputs.items():
            entry = self._input(name)
            if entry.name in notes:
                raise BadRequest(f"input '{entry.name}' was sent twice, also as '{entry.tensors[0].name}'")
            done = notes[entry.name] = []
            try:
                tensors |= entry.prepare(value if name == entry.name else replace(value, raw=True), done)
            except GatewayError as error:
                raise error.within(f"input '{name}'") from None
        if len(notes) < len(self.inputs):
            self._require(notes.keys(), outputs)
        return Prepared([self._complete(part) for part in self._parts(tensors)], outputs, notes)

    def _input(self, name: str) -> Input:
        if entry := self.inputs.get(name) or self._by_tensor.get(name):
            return entry
        raise UnknownInput(f"unknown input {quote(name)}; {suggest(name, self.inputs)}")

    def _requested(self, names: Sequence[str] | None) -> tuple[str, ...]:
        for name in names or ():
            if name not in self.outputs:
                raise UnknownOutput(f"unknown output {quote(name)}; {suggest(name, self.outputs)}")
        return tuple(dict.fromkeys(names or self.outputs))

    def _require(self, sent: Iterable[str], outputs: Sequence[str]) -> None:
        wanted = {self._origins[name] for name in outputs}
        for name, entry in self.inputs.items():
            needed = any(spec.needed_by is None or wanted & {*spec.needed_by} for spec in entry.tensors)
            if name not in sent and (needed or not sent):
                raise MissingInput(f"input '{name}' is missing")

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
        for entry in self.inputs.values():
            for spec in entry.tensors:
                for axis, size in (
                    zip(spec.shape, tensors[spec.name].shape, strict=False) if spec.name in tensors else ()
                ):
                    if (
                        isinstance(axis, str)
                        and (seen := sizes.setdefault(axis, (size, entry.name)))[0] != size
                    ):
                        clash = f"axis '{axis}' is {size} here and {seen[0]} in input '{seen[1]}'"
                        raise BadShape(f"input '{entry.name}': {clash}")
        fillers = {name: _filler(spec, sizes) for name, spec in self.tensors.items() if name not in tensors}
        return dict(sorted((tensors | fillers).items()))

    def for_model(self, tensors: dict[str, Any]) -> dict[str, Any]:
        """Without the tensors that inputs make only for the outputs' steps."""
        return (
            tensors if len(tensors) == len(self.tensors) else {name: tensors[name] for name in self.tensors}
        )

    def finish(self, outputs: Tensors, inputs: Tensors) -> Tensors:
        """The model's outputs under their public names, after their steps."""
        reply: Tensors = {}
        for source in self.sources:
            array = outputs[source.tensor.name]
            result = source.chain.run(array, Context(inputs=inputs)) if source.chain else array
            reply |= result if isinstance(result, dict) else {source.name: result}
        return reply

    def try_out(self, runs: Sequence[tuple[int, Tensors, Tensors]]) -> dict[str, Any]:
        """Refuses steps that cannot work, and returns what the recipe lacks: the outputs after their steps.

        `runs` are the rows, inputs and outputs of real runs, or none if the model could not be tried.
        """
        for entry in self.inputs.values():
            entry.try_out()
        tensors = [source.tensor for source in self.sources if source.chain]
        runs = runs or [
            (rows, sample_tensors(self.tensors.values(), rows, free), sample_tensors(tensors, rows, free))
            for rows, free in ([(2, 32), (3, 64)] if tensors else [])
        ]
        replies: dict[str, TensorSpec] = {}
        origins: dict[str, str] = {}
        for source in self.sources:
            specs: Sequence[TensorSpec] = [replace(source.tensor, name=source.name)]
            if source.chain:
                results = []
                for rows, inputs, outputs in runs:
                    result = source.chain.try_out(outputs[source.tensor.name], Context(inputs=inputs))
                    results.append((rows, result if isinstance(result, dict) else {source.name: result}))
                specs = infer_specs(results)
            for spec in specs:
                if spec.name in replies:
                    raise LoadError(
                        f"two outputs are named '{spec.name}'; rename one", ("outputs", source.name)
                    )
                replies[spec.name], origins[spec.name] = spec, source.tensor.name
        examples = {name: entry.example() for name, entry in self.inputs.items()}
        example = None if None in examples.values() else {"inputs": examples}
        return {"replies": [vars(spec) for spec in replies.values()], "origins": origins, "example": example}

    def describe(self) -> dict[str, Any]:
        return {
            "inputs": {name: entry.describe() for name, entry in self.inputs.items()},
            "outputs": {name: describe_tensor(spec) for name, spec in self.outputs.items()},
            "example": self.recipe.get("example"),
        }


def _filler(spec: TensorSpec, sizes: Mapping[str, tuple[int, str]]) -> Array:
    shape = [dim if isinstance(dim, int) else sizes.get(dim, (1,))[0] for dim in spec.shape]
    if spec.ragged:
        row = _filler(replace(spec, shape=spec.shape[1:], ragged=spec.ragged - 1), {})
        return objects([row] * shape[0])
    low, high = spec.range or (0, 0)
    return cast(np.full(shape, b"" if spec.dtype == "bytes" else min(max(0, low), high)), spec.dtype)

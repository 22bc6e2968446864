"""What an endpoint takes and gives, as clients see it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from tensorgate.tensors.spec import TensorSpec


@dataclass(frozen=True)
class InputDescription:
    kind: Literal["tensor", "image", "text"]
    tensors: Sequence[TensorSpec]
    """The tensors that the input feeds. A plain tensor is described as clients send it."""
    steps: Sequence[str] = ()
    color: str | None = None
    pairs: bool = False
    max_length: int | None = None

    @property
    def tensor(self) -> TensorSpec:
        return self.tensors[0]

    @property
    def optional(self) -> bool:
        return self.kind == "tensor" and (self.tensor.optional or self.tensor.needed_by == ())

    def as_json(self) -> dict[str, Any]:
        if self.kind == "tensor":
            optional = {"optional": True} if self.optional else {}
            return {"kind": "tensor", **tensor_json(self.tensor), "steps": self.steps, **optional}
        named = [{"name": spec.name, **tensor_json(spec)} for spec in self.tensors]
        if self.kind == "image":
            return {"kind": "image", "color": self.color, "steps": self.steps, "tensor": named[0]}
        return {"kind": "text", "pairs": self.pairs, "max_length": self.max_length, "tensors": named}


@dataclass(frozen=True)
class Contract:
    inputs: Mapping[str, InputDescription]
    outputs: Mapping[str, TensorSpec]
    example: Mapping[str, Any] | None
    """A request that works, unless any would be too long to show."""
    parameters: Mapping[str, TensorSpec] = field(default_factory=dict)

    def as_json(self) -> dict[str, Any]:
        return {
            "inputs": {name: entry.as_json() for name, entry in self.inputs.items()},
            "outputs": {name: _output_json(spec) for name, spec in self.outputs.items()},
            "parameters": {name: _parameter_json(spec) for name, spec in self.parameters.items()},
            "example": self.example,
        }


def _parameter_json(spec: TensorSpec) -> dict[str, Any]:
    words = {"words": spec.words} if spec.words else {}
    return {"dtype": spec.dtype, "range": spec.range, "default": spec.default, **words}


def _output_json(spec: TensorSpec) -> dict[str, Any]:
    return tensor_json(spec) | ({"on_request": True} if spec.optional else {})


def tensor_json(spec: TensorSpec) -> dict[str, Any]:
    known = {"layout": spec.layout, "range": spec.range, "ragged": spec.ragged, "columns": spec.columns}
    return {
        "dtype": "json" if spec.is_json else spec.dtype,
        "shape": spec.shape,
        **{key: value for key, value in known.items() if value},
    }

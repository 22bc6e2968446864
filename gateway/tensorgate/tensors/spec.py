"""What a model says about its tensors."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

BATCH = "batch"

Dim = int | str


@dataclass(frozen=True)
class TensorSpec:
    name: str
    dtype: str
    shape: tuple[Dim, ...]
    """An int is a fixed axis and a name a free one. Axes with one name have one size."""
    layout: str | None = None
    """A letter per axis, such as NCHW."""
    range: tuple[float, float] | None = None
    """The least and the greatest value allowed."""
    ragged: int = 0
    """How many axes after the first differ from row to row. Such a tensor is an array of arrays."""
    empty_rows: bool = False
    """A ragged row may hold nothing."""
    columns: tuple[str, ...] | None = None
    """The names by which a CSV file's header finds each value of a row."""
    picture: str | None = None
    """The colour space, where the model takes decoded pictures whatever the config says."""
    needed_by: tuple[str, ...] | None = None
    """The outputs that depend on this input, where that is known."""
    mixed_by: str | None = None
    """For an output, an operator on its way that works across the batch, where the graph shows one."""

    @property
    def batched(self) -> bool:
        return bool(self.shape) and isinstance(self.shape[0], str)

    def admits(self, shape: Sequence[int]) -> bool:
        return len(shape) == len(self.shape) and all(
            isinstance(dim, str) or dim == size for dim, size in zip(self.shape, shape, strict=True)
        )

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> TensorSpec:
        values: dict[str, Any] = {
            k: tuple(v) if isinstance(v, list) else v
            for k, v in fields.items()
            if k in cls.__dataclass_fields__
        }
        return cls(**values)


@dataclass(frozen=True)
class Signature:
    inputs: tuple[TensorSpec, ...]
    outputs: tuple[TensorSpec, ...]
    aliases: Mapping[str, str] = field(default_factory=dict)
    """Friendlier names that the model's files give its tensors, by tensor name."""

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> Signature:
        inputs, outputs = (tuple(map(TensorSpec.from_json, fields[side])) for side in ("inputs", "outputs"))
        return cls(inputs, outputs, fields["aliases"])


def name_axes(tensor: str, shape: Iterable[int | None]) -> tuple[Dim, ...]:
    """Returns a framework's shape, in which None or -1 is free, with a distinct name on each free axis."""
    return tuple(
        size if size is not None and size >= 0 else f"{tensor}_{axis}" if axis else BATCH
        for axis, size in enumerate(shape)
    )


def show_shape(shape: Iterable[Dim]) -> str:
    return "[" + ", ".join(map(str, shape)) + "]"

"""What a model says about its tensors."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

BATCH = "batch"
ANY_RANK = ("...",)
"""The shape of a tensor whose number of axes is not known."""

Dim = int | str

_BATCH_NAME = re.compile(r"(?i)(.*_)?(batch(_?(size|dim))?|bs|bsz)")
_SHORT_BATCH_NAME = re.compile(r"(?i)n|b")
_NO_NAME = re.compile(r"(?i)unk_*\d*|none|s\d+|.*dynamic.*|.*\W.*|\d.*|")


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
    """A ragged row may hold nothing. Any other tensor may have no rows."""
    columns: tuple[str, ...] | None = None
    """The names by which a CSV file's header or a JSON record finds each value of a row, or its classes."""
    takes_missing: bool = False
    """An empty cell, or a record's null, is NaN or an empty text, and no fault."""
    picture: str | None = None
    """The colour space, where the model takes decoded pictures whatever the config says."""
    needed_by: tuple[str, ...] | None = None
    """The outputs that depend on this input, where that is known."""
    mixed_by: str | None = None
    """For an output, an operator on its way that works across the batch, where the graph shows one."""
    optional: bool = False
    """A request may leave this input out. The runner then gets `default`, or nothing if that is None.

    An optional output is in a reply only if the request names it.
    """
    default: Any = None
    words: tuple[str, ...] = ()
    """For a parameter of text, the only values that it may have."""
    is_json: bool = False
    """Its dtype is bytes, and each item is a JSON text."""
    batch_from: int = 0
    """Where the model and its clients have the batch axis, in a spec from `batch_first`."""
    fixed_rows: int = 0
    """How many rows the model takes at a time, where the gateway has freed its batch axis."""
    typical: tuple[float, float] | None = None
    """The range for made-up values, where the model would fail on others, as on a picture's size of 0."""
    choices: tuple[Any, ...] = ()
    """What made-up values are drawn from, where the model would fail on others, as on unknown categories.

    A tensor with `columns` has a tuple for each, which is empty where any value will do.
    """

    @property
    def batch_axis(self) -> int | None:
        """The axis that is named `batch`, or else the first if it is free."""
        if BATCH in self.shape:
            return self.shape.index(BATCH)
        return 0 if self.shape and isinstance(self.shape[0], str) and self.shape != ANY_RANK else None

    @property
    def batched(self) -> bool:
        return self.batch_axis == 0

    @property
    def is_always_given(self) -> bool:
        """Whether every request has this input, if only because its default is repeated for each row."""
        return not self.optional or (self.batch_axis is not None and self.default is not None)

    def admits(self, shape: Sequence[int]) -> bool:
        return self.shape == ANY_RANK or (
            len(shape) == len(self.shape)
            and all(isinstance(dim, str) or dim == size for dim, size in zip(self.shape, shape, strict=True))
        )

    def batch_first(self) -> TensorSpec:
        """Returns the tensor as it is inside the gateway, where steps and batches have the rows first."""
        return self._moved(axis, 0, batch_from=axis) if (axis := self.batch_axis) else self

    def as_sent(self) -> TensorSpec:
        """Undoes `batch_first`."""
        return self._moved(0, self.batch_from, batch_from=0) if self.batch_from else self

    def _moved(self, source: int, target: int, batch_from: int) -> TensorSpec:
        order = list(range(len(self.shape)))
        order.insert(target, order.pop(source))
        layout = self.layout and "".join(self.layout[axis] for axis in order)
        return replace(self, shape=tuple(self.shape[a] for a in order), layout=layout, batch_from=batch_from)

    def with_axis(self, axis: int, dim: Dim) -> TensorSpec:
        """Returns the spec with one axis changed. An axis that had the same name gets one of its own."""
        others = [f"{self.name}_{at}" if own == dim == BATCH else own for at, own in enumerate(self.shape)]
        return replace(self, shape=(*others[:axis], dim, *others[axis + 1 :]))

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> TensorSpec:
        return cls(
            **{key: as_tuples(value) for key, value in fields.items() if key in cls.__dataclass_fields__}
        )


@dataclass(frozen=True)
class Signature:
    inputs: tuple[TensorSpec, ...]
    outputs: tuple[TensorSpec, ...]
    aliases: Mapping[str, str] = field(default_factory=dict)
    """Friendlier names that the model's files give its tensors, by tensor name."""
    names_batch: bool = False
    """The files themselves say which axis is the batch, so the gateway looks for no other."""

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> Signature:
        inputs, outputs = (tuple(map(TensorSpec.from_json, fields[side])) for side in ("inputs", "outputs"))
        return cls(inputs, outputs, fields["aliases"], fields.get("names_batch", False))

    def as_json(self) -> dict[str, Any]:
        return {
            **vars(self),
            "inputs": list(map(vars, self.inputs)),
            "outputs": list(map(vars, self.outputs)),
        }


def as_tuples(value: Any) -> Any:
    return tuple(map(as_tuples, value)) if isinstance(value, list | tuple) else value


def named_batch_axis(shape: Sequence[int | str | None]) -> int | None:
    """Returns the axis that a file's own names call the batch, if they call one so."""
    for axis, dim in enumerate(shape):
        if isinstance(dim, str) and (
            _BATCH_NAME.fullmatch(dim) or (not axis and _SHORT_BATCH_NAME.fullmatch(dim))
        ):
            return axis
    return None


def name_axes(tensor: str, shape: Iterable[int | str | None]) -> tuple[Dim, ...]:
    """Names the free axes of a framework's shape, which are None, -1 or the file's own names.

    A name that means the batch becomes `batch`, as does a first axis without one. Other names are kept.
    """
    sizes = list(shape)
    batch_axis, dims = named_batch_axis(sizes), list[Dim]()
    for axis, size in enumerate(sizes):
        if isinstance(size, int) and size >= 0:
            dims.append(size)
        elif axis == batch_axis:
            dims.append(BATCH)
        elif isinstance(size, str) and not _NO_NAME.fullmatch(size) and size not in (*dims, BATCH):
            dims.append(size)
        else:
            dims.append(BATCH if batch_axis is None and not axis else f"{tensor}_{axis}")
    return tuple(dims)


def show_shape(shape: Iterable[Dim]) -> str:
    return "[" + ", ".join(map(str, shape)) + "]"

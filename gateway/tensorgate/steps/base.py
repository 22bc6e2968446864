"""What a step is."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np

from tensorgate.fields import Section
from tensorgate.tensors.dtypes import Array, objects

Place = Literal["picture", "input", "output"]
Side = Literal["@frame", "@mask", "@text", "@offsets"]


class Frame(NamedTuple):
    """Where a picture's pixels have gone: `now = original * scale + shift`."""

    height: float
    width: float
    scale_y: float = 1
    scale_x: float = 1
    shift_y: float = 0
    shift_x: float = 0
    tensor_height: float = 0
    tensor_width: float = 0

    def to_original(self, points: Array, coordinates: str = "tensor") -> Array:
        """Maps points, which end in an axis of x and y, to the original picture's pixels, and within it."""
        if coordinates == "relative":
            points = points * (self.tensor_width, self.tensor_height)
        if coordinates != "original":
            points = (points - (self.shift_x, self.shift_y)) / (self.scale_x, self.scale_y)
        return np.asarray(np.clip(points, 0, (self.width, self.height)), np.float32)


class Parameter(NamedTuple):
    """An option of a step that a request may set: a number within bounds, or one of some words."""

    option: str
    low: float = -math.inf
    """Integer bounds make it whole."""
    high: float = math.inf
    words: tuple[str, ...] = ()


@dataclass
class Context:
    """What a step may know beside its array."""

    channel_axis: int = -1
    frame: Frame = Frame(0, 0)  # noqa: RUF009
    """For a picture's steps. One that moves pixels says so with `moved`."""
    sides: Mapping[str, Array] = field(default_factory=dict)
    """For an output's steps, what they list in `needs`, for each row.

    That is a `Frame`, or a text's mask, the text in UTF-8, or each token's start and end in its characters.
    Padding and special tokens start at -1.
    """
    outputs: Mapping[str, Array] = field(default_factory=dict)
    """For an output's steps, the model's other tensors that they list in `reads`."""
    rows: int = 0
    """For `check`, how many rows the model was given."""
    parameters: Mapping[str, Any] = field(default_factory=dict)
    """What the request has set. A step gets its share through its own options."""

    @property
    def frames(self) -> list[Frame]:
        """Each row's frame, for an output's step that needs `@frame`."""
        return [Frame(*row) for row in self.sides["@frame"].tolist()]

    def moved(self, scale: Sequence[float] = (1, 1), shift: Sequence[float] = (0, 0)) -> None:
        height, width, scale_y, scale_x, shift_y, shift_x, *_ = self.frame
        (by_y, by_x), (down, right) = scale, shift
        self.frame = Frame(
            height, width, scale_y * by_y, scale_x * by_x, shift_y * by_y + down, shift_x * by_x + right
        )


class Step(Section):
    """A step's options, as pydantic fields, and what it does.

    On an image input it gets one HWC picture at a time. On any other input, and on an output, it gets
    a whole batch and must treat each row alone. It may run in any process, and must not change its array.
    """

    places: ClassVar[tuple[Place, ...]] = ("picture", "input", "output")
    shorthand: ClassVar[str | None] = None
    """The option that `name: value` sets."""
    pointwise: ClassVar[bool] = False
    """Each result depends on one value and its channel alone, so a table can stand in for the step."""
    heavy: ClassVar[bool] = False
    """Whether it is too slow for the event loop, whatever the size of the array."""
    needs: ClassVar[tuple[Side, ...]] = ()
    parameters: ClassVar[Mapping[str, Parameter]] = {}
    """The options that a client may safely choose, by the name that a request gives them."""
    on_request: ClassVar[tuple[str, ...]] = ()
    """Those of its results that a reply has only if the request names them."""

    @property
    def reads(self) -> tuple[str, ...]:
        return ()

    @classmethod
    def expand(cls, value: Any) -> Any:
        if value is None or isinstance(value, dict):
            return value or {}
        if cls.shorthand is None:
            raise ValueError("this step takes no value; write its name alone, or its options as a mapping")
        return {cls.shorthand: value}

    def apply(self, array: Array, context: Context) -> Array | dict[str, Array]:
        """Returns the new array. An output's last step may return several by name, to replace it."""
        raise NotImplementedError

    def settle(self, samples: Sequence[Array]) -> dict[str, Any]:
        """Returns values for options that the config left open, judged from a model's real outputs."""
        return {}

    def check(self, array: Array, context: Context) -> None:
        """Called at load with a sample of what `apply` will get. Raise `ValueError` to refuse the chain."""


def ragged_results(rows: Sequence[Mapping[str, Array]]) -> dict[str, Array]:
    """Joins each row's named arrays, whose lengths may differ, into the results of a step."""
    return {name: objects([row[name] for row in rows]) for name in rows[0]}

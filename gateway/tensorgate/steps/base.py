"""What a step is."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal

from tensorgate.config.fields import Section
from tensorgate.contract.dtypes import Array

Place = Literal["picture", "input", "output"]


@dataclass
class Context:
    """What a step may know beside its array."""

    channel_axis: int = -1
    inputs: Mapping[str, Array] = field(default_factory=dict)
    """For an output's steps: the model's input tensors for the same rows."""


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
    """Too slow for the event loop, whatever the size of the array."""

    @classmethod
    def expand(cls, value: Any) -> Any:
        if value is None or isinstance(value, dict):
            return value or {}
        if cls.shorthand is None:
            raise ValueError("this step takes no value; write its name alone, or its options as a mapping")
        return {cls.shorthand: value}

    def apply(self, array: Array, context: Context) -> Array | dict[str, Array]:
        """The new array. An output's last step may return several by name, which replace the output."""
        raise NotImplementedError

    def check(self, array: Array, context: Context) -> None:
        """Called at load with a sample of what `apply` will get. Raise `ValueError` to refuse the chain."""

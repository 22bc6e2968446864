"""Steps that change each value by itself."""

from __future__ import annotations

from typing import Annotated

import numpy as np
from pydantic import field_validator

from tensorgate.errors import BadShape
from tensorgate.fields import Number, one_or_more
from tensorgate.steps.base import Context, Step
from tensorgate.tensors.dtypes import Array


def as_float(array: Array) -> Array:
    return array if array.dtype == np.float64 else array.astype(np.float32, copy=False)


class Scale(Step):
    """Multiplies each value."""

    shorthand = "factor"
    pointwise = True

    factor: Number
    """Such as 1/255."""

    def apply(self, array: Array, context: Context) -> Array:
        return as_float(array) * self.factor


class Normalize(Step):
    """`(x - mean) / std`, by channel."""

    pointwise = True

    mean: Annotated[tuple[Number, ...], one_or_more] = (0,)
    """One number, or one for each channel."""
    std: Annotated[tuple[Number, ...], one_or_more] = (1,)
    """One number, or one for each channel."""

    @field_validator("std")
    @classmethod
    def _not_zero(cls, std: tuple[float, ...]) -> tuple[float, ...]:
        if 0 in std:
            raise ValueError("cannot be 0")
        return std

    def apply(self, array: Array, context: Context) -> Array:
        values = as_float(array)
        along = [1] * array.ndim
        along[context.channel_axis] = -1
        channels = array.shape[context.channel_axis]
        if {len(self.mean), len(self.std)} - {1, channels}:
            raise BadShape(
                f"{len(self.mean)} means and {len(self.std)} stds do not fit {channels} channel(s)"
            )
        mean, std = (np.array(numbers, values.dtype).reshape(along) for numbers in (self.mean, self.std))
        result: Array = (values - mean) / std
        return result


class Invert(Step):
    """`1 - x`."""

    pointwise = True

    def apply(self, array: Array, context: Context) -> Array:
        return 1 - as_float(array)

    def check(self, array: Array, context: Context) -> None:
        if array.max() > 100:
            raise ValueError(
                "invert is 1 - x, and these values still run to 255; put `scale: 1/255` before it"
            )

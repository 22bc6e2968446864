"""Steps that move a picture's pixels."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable, Sequence
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BeforeValidator, NonNegativeInt, model_validator

from tensorgate.errors import BadImage
from tensorgate.fields import Count, Number, lowercase, one_or_more
from tensorgate.limits import check_pixels
from tensorgate.steps.base import Context, Step
from tensorgate.tensors.dtypes import Array, cast

_ROUNDINGS: dict[str, Callable[[float], int]] = {"nearest": round, "up": math.ceil, "down": math.floor}


def _both_sides(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else (value, value)


HeightWidth = Annotated[
    tuple[Count, Count], BeforeValidator(_both_sides, json_schema_input_type=Count | tuple[Count, Count])
]
Fill = Annotated[tuple[Number, ...], one_or_more]
Align = Annotated[Literal["center", "top-left"], lowercase]
Filter = Annotated[
    Literal[
        "pillow-nearest",
        "pillow-bilinear",
        "pillow-bicubic",
        "pillow-lanczos",
        "opencv-nearest",
        "opencv-bilinear",
        "opencv-bicubic",
        "opencv-lanczos",
        "opencv-area",
    ],
    lowercase,
]


def resized(array: Array, size: tuple[int, int], filter: Filter, context: Context) -> Array:
    """Resizes an HWC picture to a height and a width, and tells the context."""
    from tensorgate.pictures.resample import resample  # keeps OpenCV out of the gateway's own process

    result = resample(array, size, filter)
    context.moved(scale=(result.shape[0] / array.shape[0], result.shape[1] / array.shape[1]))
    return result


class Resize(Step):
    """Resizes a picture, to an exact size or keeping its proportions."""

    places = ("picture",)
    shorthand = "size"

    size: HeightWidth | None = None
    """Exactly [height, width], or one number for both."""
    letterbox: HeightWidth | None = None
    """Fit within [height, width], and pad the rest."""
    shorter: Count | None = None
    """The shorter side ends this long."""
    longer: Count | None = None
    """The longer side ends this long."""
    height: Count | None = None
    """It ends this high, and the width follows."""
    width: Count | None = None
    """It ends this wide, and the height follows."""
    max: Count | None = None
    """The longer side ends at most this long."""
    min: Count | None = None
    """The shorter side ends at least this long, unless `max` forbids it."""
    max_width: Count | None = None
    """A picture that would end wider is squeezed to this, and keeps its height."""
    multiple: Count = 1
    """Both sides end as multiples of this."""
    round: Annotated[Literal["nearest", "up", "down"], lowercase] = "nearest"
    """How a side is rounded."""
    fill: Fill = (0,)
    """The padding's value, or one for each channel."""
    align: Align = "center"
    """Where the picture lies within its padding."""
    filter: Filter = "pillow-bilinear"
    """Use the one that the model was trained with."""

    @model_validator(mode="after")
    def _one_rule(self) -> Resize:
        rules = (self.size, self.letterbox, self.shorter, self.longer, self.height, self.width)
        bounded = self.max or self.min or self.max_width or self.multiple > 1
        if sum(rule is not None for rule in rules) not in ((0, 1) if bounded else (1,)):
            raise ValueError("give one of size, letterbox, shorter, longer, height and width")
        if bounded and (self.size or self.letterbox):
            raise ValueError("an exact size takes no max, min, max_width or multiple")
        return self

    @property
    def longest_target(self) -> int:
        """The side length at which a picture is no longer enlarged, or 0 if no such length is set."""
        sides = (
            *(self.size or ()),
            *(self.letterbox or ()),
            self.shorter,
            self.longer,
            self.height,
            self.width,
        )
        return max(filter(None, sides), default=self.max or 0)

    def apply(self, array: Array, context: Context) -> Array:
        array = resized(array, self.size or self._scaled(*array.shape[:2]), self.filter, context)
        return _padded(array, self.letterbox, self.fill, self.align, context) if self.letterbox else array

    def _scaled(self, height: int, width: int) -> tuple[int, int]:
        shorter, longer = sorted((height, width))
        rules = [(self.shorter, shorter), (self.longer, longer), (self.height, height), (self.width, width)]
        rules += zip(self.letterbox or (), (height, width), strict=False)
        scale = min((target / side for target, side in rules if target), default=1.0)
        scale = min(max(scale, (self.min or 0) / shorter), (self.max or math.inf) / longer)
        to_whole = _ROUNDINGS[self.round]
        sides = [side * scale / self.multiple for side in (height, width)]
        if self.round != "nearest":  # or 48.000000001 would become 49
            sides = [round(side, 6) for side in sides]
        rows, columns = (max(to_whole(side), 1) for side in sides)
        return rows * self.multiple, min(columns * self.multiple, self.max_width or sys.maxsize)


class Crop(Step):
    """Crops from the centre, or from the corner `at`."""

    places = ("picture",)
    shorthand = "size"

    size: HeightWidth
    """[height, width], or one number for both."""
    at: tuple[NonNegativeInt, NonNegativeInt] | None = None
    """[top, left]."""
    round: Annotated[Literal["nearest", "down"], lowercase] = "down"
    """How half of an odd margin is rounded. torchvision takes the nearest even number."""

    def apply(self, array: Array, context: Context) -> Array:
        (height, width), (rows, columns) = array.shape[:2], self.size
        top, left = self.at or map(_ROUNDINGS[self.round], ((height - rows) / 2, (width - columns) / 2))
        if min(top, left) < 0 or top + rows > height or left + columns > width:
            raise BadImage(f"the picture is {width}x{height}, too small for a crop of {columns}x{rows}")
        context.moved(shift=(-top, -left))
        return array[top : top + rows, left : left + columns]


class Pad(Step):
    """Grows each side to at least `size`, and then to a multiple. It never cuts."""

    places = ("picture",)
    shorthand = "size"

    size: HeightWidth = (1, 1)
    """The least [height, width], or one number for both."""
    multiple: HeightWidth = (1, 1)
    """For [height, width], or one number for both."""
    fill: Fill = (0,)
    """The padding's value, or one for each channel."""
    align: Align = "top-left"
    """Where the picture lies within its padding."""

    def apply(self, array: Array, context: Context) -> Array:
        sides = zip(array.shape, self.size, self.multiple, strict=False)
        size = [math.ceil(max(side, least) / step) * step for side, least, step in sides]
        return _padded(array, size, self.fill, self.align, context)


def _padded(array: Array, size: Sequence[int], fill: Sequence[float], align: str, context: Context) -> Array:
    height, width, channels = array.shape
    if (height, width) == tuple(size):
        return array
    check_pixels("padded, the picture", *size)
    top, left = ((size[0] - height) // 2, (size[1] - width) // 2) if align == "center" else (0, 0)
    canvas = np.empty_like(array, shape=(*size, channels))  # planes stay planes
    value = cast(np.array(fill), array.dtype.name)
    value = value[0] if (value == value[0]).all() and len(value) in (1, channels) else value
    canvas[:top] = canvas[top + height :] = canvas[:, :left] = canvas[:, left + width :] = value
    canvas[top : top + height, left : left + width] = array
    context.moved(shift=(top, left))
    return canvas


class SwapChannels(Step):
    """RGB to BGR, or back."""

    places = ("picture",)

    def apply(self, array: Array, context: Context) -> Array:
        import cv2  # many times faster than numpy at this

        is_usual = array.shape[2] == 3 and array.dtype in (np.uint8, np.float32)
        return cv2.cvtColor(array, cv2.COLOR_RGB2BGR) if is_usual else np.ascontiguousarray(array[..., ::-1])

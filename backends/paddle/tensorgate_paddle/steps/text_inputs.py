"""Steps that size a page for a text detector, and a line for a recognizer."""

from __future__ import annotations

import math
from typing import Literal

import numpy as np

from tensorgate.runner import Array
from tensorgate.steps import Context, Count, HeightWidth, Parameter, Step, resized

_STRIDE = 32
_LEVELS = (np.arange(256, dtype=np.float32) / 255 - 0.5) / 0.5


class TextResize(Step):
    """Resizes a page for a text detector, to multiples of 32."""

    places = ("picture",)
    parameters = {
        "side": Parameter("side", 1, 4000),
        "limit": Parameter("limit", words=("min", "max", "resize_long")),
        "max_side": Parameter("max_side", _STRIDE, _STRIDE),  # a request may only lower it
    }

    side: Count = 736
    """The length that `limit` is about."""
    limit: Literal["min", "max", "resize_long", "resize_long_128"] = "min"
    """The shorter side is at least that, the longer at most that, or the longer is that. The last then
    rounds up to multiples of 128."""
    max_side: Count = 4000
    """No side ends longer than this, whatever `limit` asks."""
    size: HeightWidth | None = None
    """Exactly [height, width], in place of the above."""
    keep_ratio: bool = False
    """With `size`, the width follows the height."""

    def apply(self, array: Array, context: Context) -> Array:
        height, width = array.shape[:2]
        if height + width < 2 * _STRIDE:
            array = np.pad(array, [(0, max(_STRIDE - height, 0)), (0, max(_STRIDE - width, 0)), (0, 0)])
            context.moved(scale=(array.shape[0] / height, array.shape[1] / width))  # as the toolkits count it
        return resized(array, self._size(*array.shape[:2]), "opencv-bilinear", context)

    def _size(self, height: int, width: int) -> tuple[int, int]:
        if self.size:
            rows, columns = self.size
            following = math.ceil(min(width * rows / height, max(self.max_side, columns)) / _STRIDE) * _STRIDE
            return rows, following if self.keep_ratio else columns
        ratio = self.side / (min if self.limit == "min" else max)(height, width)
        ratio = {"min": max(ratio, 1), "max": min(ratio, 1)}.get(self.limit, ratio)
        sides = [int(height * ratio), int(width * ratio)]
        if max(sides) > self.max_side:
            sides = [int(side * (self.max_side / max(sides))) for side in sides]
        if self.limit == "resize_long_128":
            rows, columns = (max(math.ceil(side / 128), 1) * 128 for side in sides)
        else:
            rows, columns = (max(round(side / _STRIDE), 1) * _STRIDE for side in sides)
        return rows, columns


class TextLine(Step):
    """Resizes a line of text to a height, scales it to -1 to 1, and pads it on the right."""

    places = ("picture",)

    size: HeightWidth = (48, 320)
    """The height, and the least width."""
    max_width: Count = 3200
    """A line that would end wider is squeezed to this."""
    multiple: Count = 1
    """The width is padded to a multiple of this, so that more lines can share a batch."""
    stretch: bool = False
    """Whether a short line is stretched to the width, and not padded."""

    def apply(self, array: Array, context: Context) -> Array:
        import cv2

        (rows, least), ratio = self.size, array.shape[1] / array.shape[0]
        width = min(max(int(rows * ratio), least), self.max_width)
        filled = width if self.stretch else min(math.ceil(rows * ratio), width)
        padded = min(math.ceil(width / self.multiple) * self.multiple, self.max_width)
        line = resized(array, (rows, filled), "opencv-bilinear", context)
        planes = np.zeros((line.shape[2], rows, padded), np.float32)
        for plane, values in zip(planes, cv2.split(line), strict=True):
            plane[:, :filled] = cv2.LUT(values, _LEVELS) if values.dtype == np.uint8 else values / 127.5 - 1
        return planes.transpose(1, 2, 0)

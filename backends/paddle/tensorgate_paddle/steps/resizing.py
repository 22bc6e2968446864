"""Steps that size a picture by the rules of Paddle's toolkits, to the pixel."""

from __future__ import annotations

import math
from typing import Literal

import numpy as np

from tensorgate.runner import Array
from tensorgate.steps import Context, Count, Filter, HeightWidth, Parameter, Step, check_pixels, resized


class Rescale(Step):
    """Resizes a picture as PaddleX, PaddleDetection or PaddleSeg does."""

    places = ("picture",)

    height: int = 0
    width: int = 0
    """With no height or no width, the picture stays as it is."""
    rule: Literal["stretch", "fit", "truncate", "factor", "letterbox"] = "fit"
    """`letterbox` keeps its proportions within the height and the width. The three before it keep them
    within those lengths whichever way it lies: they round its sides, round them down, or use one factor."""
    multiple: Count = 1
    """Both sides are then rounded up to a multiple of this."""
    filter: Filter = "opencv-bilinear"
    """Use the one that the model was trained with."""

    def apply(self, array: Array, context: Context) -> Array:
        if min(self.height, self.width) <= 0:
            return array
        sides, frame = array.shape[:2], context.frame
        factor, to_whole = self._factor(*sides), math.floor if self.rule == "truncate" else round
        size = (self.height, self.width) if self.rule == "stretch" else [to_whole(s * factor) for s in sides]
        rows, columns = (math.ceil(side / self.multiple) * self.multiple for side in size)
        if self.rule == "factor" and min(size) and self.multiple == 1:
            array = self._by_factor(array, factor)
        else:
            array = resized(array, (rows, columns), self.filter, context)
        if self.rule in (
            "factor",
            "letterbox",
        ):  # the model is told the one factor, and not the rounded sides
            context.frame = frame
            context.moved(scale=(factor, factor))
        return array

    def _factor(self, height: int, width: int) -> float:
        if self.rule == "letterbox":
            return min(self.height / height, self.width / width)
        (shorter, longer), (least, most) = sorted((height, width)), sorted((self.height, self.width))
        if self.rule == "factor" and round(least / shorter * longer) <= most:
            return least / shorter
        return min(least / shorter, most / longer)

    def _by_factor(self, array: Array, factor: float) -> Array:
        """OpenCV samples other points when it is given a factor than when it is given a size."""
        import cv2

        name = self.filter.partition("-")[2].removeprefix("bi").replace("lanczos", "lanczos4")
        method = getattr(cv2, f"INTER_{name.upper()}")
        result = cv2.resize(array, None, None, factor, factor, method)
        return result.reshape(*result.shape[:2], -1)


class SegmenterResize(Rescale):
    """`rescale`, to a size that a request may choose."""

    parameters = {f"target_{side}": Parameter(side, -1, 4096) for side in ("height", "width")}


class Warp(Step):
    """Scales a picture about its centre, for CenterNet and for keypoint models. The rest is black."""

    places = ("picture",)

    rule: Literal["centernet", "centernet-padded", "top-down", "top-down-unbiased", "bottom-up"]
    """Whose `WarpAffine`, `TopDownEvalAffine` or `EvalAffine` it is."""
    size: HeightWidth = (512, 512)
    """[height, width]. For `bottom-up`, one number: the shorter side."""
    pad: int = 31
    """For `centernet-padded`, the bits that are set in each side before 1 is added."""

    def apply(self, array: Array, context: Context) -> Array:
        import cv2

        (height, width), (rows, columns) = array.shape[:2], self.size
        x, y, scale = width / 2, height / 2, columns / width
        if self.rule == "centernet":
            scale = columns / max(height, width)
        elif self.rule == "centernet-padded":
            rows, columns, x, y, scale = (
                (height | self.pad) + 1,
                (width | self.pad) + 1,
                width // 2,
                height // 2,
                1,
            )
        elif self.rule == "bottom-up":
            rows, columns = bottom_up_size(height, width, rows)
            x, y, scale = round(x), round(y), min(rows, columns) / min(height, width)
        matrix = [[scale, 0, columns / 2 - scale * x], [0, scale, rows / 2 - scale * y]]
        if self.rule == "top-down-unbiased":
            matrix = [[(columns - 1) / width, 0, 0], [0, (rows - 1) / height, 0]]
        check_pixels("resized, the picture", rows, columns)
        # The context is not told: these models, and their steps, undo it from the original size.
        return cv2.warpAffine(array, np.array(matrix, np.float64), (columns, rows)).reshape(rows, columns, -1)


def bottom_up_size(height: float, width: float, shorter: int) -> tuple[int, int]:
    longer = math.ceil(shorter / min(height, width) * max(height, width) / 64) * 64
    return (longer, shorter) if width < height else (shorter, longer)

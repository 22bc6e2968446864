"""Steps that change a picture's size."""

from __future__ import annotations

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, model_validator

from tensorgate.config.fields import Count, lowercase
from tensorgate.contract.dtypes import Array
from tensorgate.errors import BadImage
from tensorgate.steps.base import Context, Step


def _both_sides(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else (value, value)


HeightWidth = Annotated[tuple[Count, Count], BeforeValidator(_both_sides)]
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


class Resize(Step):
    places = ("picture",)
    shorthand = "size"

    size: HeightWidth | None = None
    shorter: Count | None = None
    filter: Filter = "pillow-bilinear"

    @model_validator(mode="after")
    def _one_rule(self) -> Resize:
        if (self.size is None) == (self.shorter is None):
            raise ValueError("give either `size` or `shorter`")
        return self

    def apply(self, array: Array, context: Context) -> Array:
        from tensorgate.pictures.resample import resample  # keeps OpenCV out of the gateway's own process

        height, width = array.shape[:2]
        scale = (self.shorter or 0) / min(height, width)
        return resample(array, self.size or (round(height * scale), round(width * scale)), self.filter)


class CenterCrop(Step):
    places = ("picture",)
    shorthand = "size"

    size: HeightWidth

    def apply(self, array: Array, context: Context) -> Array:
        (height, width), (rows, columns) = array.shape[:2], self.size
        if height < rows or width < columns:
            raise BadImage(f"the picture is {width}x{height}, too small for a crop of {columns}x{rows}")
        top, left = (height - rows) // 2, (width - columns) // 2
        return array[top : top + rows, left : left + columns]

"""The step that sends a picture back."""

from __future__ import annotations

import io
from typing import Annotated, Literal

import numpy as np

from tensorgate.fields import Number, lowercase
from tensorgate.steps.base import Context, Step
from tensorgate.tensors.dtypes import Array, objects

_CHANNELS = (1, 3, 4)


class Picture(Step):
    """Encodes each row as a picture file."""

    places = ("output",)
    shorthand = "format"
    heavy = True

    format: Annotated[Literal["png", "jpeg"], lowercase] = "png"
    """The kind of file."""
    range: tuple[Number, Number] | None = None
    """The values for black and white. Integers have 0 and 255 unless this says otherwise."""
    color: Annotated[Literal["rgb", "bgr"], lowercase] = "rgb"
    """The order of the model's channels."""
    layout: Annotated[Literal["nchw", "nhwc"], lowercase] | None = None
    """Needed where the shape leaves it open."""

    def apply(self, array: Array, context: Context) -> Array:
        layout = self.layout or {1: "nchw", 3: "nhwc"}.get(context.channel_axis)
        return objects([self._encode(pixels, layout) for pixels in array])

    def _encode(self, pixels: Array, layout: str | None) -> bytes:
        from PIL import Image

        pixels = np.atleast_3d(pixels) if pixels.ndim == 2 else self._channels_last(pixels, layout)
        if pixels.dtype != np.uint8 or self.range:
            black, white = self.range or (0, 1 if pixels.dtype.kind == "b" else 255)
            levels = (pixels.astype(np.float32) - black) * (255 / (white - black))
            pixels = np.rint(np.nan_to_num(levels).clip(0, 255)).astype(np.uint8)
        if self.color == "bgr" and pixels.shape[2] > 1:
            pixels = pixels[..., [2, 1, 0, 3][: pixels.shape[2]]]
        file = io.BytesIO()
        image = Image.fromarray(np.ascontiguousarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels))
        image.save(file, self.format, compress_level=1, quality=95)
        return file.getvalue()

    def _channels_last(self, pixels: Array, layout: str | None) -> Array:
        first, last = pixels.shape[0] in _CHANNELS, pixels.shape[-1] in _CHANNELS
        if pixels.ndim != 3 or (layout is None and first == last):
            raise ValueError(f"cannot tell how {list(pixels.shape)} is a picture; set `layout`")
        return pixels.transpose(1, 2, 0) if layout == "nchw" or not (layout or last) else pixels

    def check(self, array: Array, context: Context) -> None:
        if self.range is None and array[0].dtype.kind not in "biu":
            raise ValueError("say which values are black and white, as in `picture: {range: [0, 1]}`")

"""Resizing with exactly the pixels of OpenCV or Pillow, since models notice the difference."""

from __future__ import annotations

import cv2
import numpy as np
from PIL import Image

from tensorgate.limits import check_pixels
from tensorgate.tensors.dtypes import Array

_OPENCV = {
    "nearest": cv2.INTER_NEAREST,
    "bilinear": cv2.INTER_LINEAR,
    "bicubic": cv2.INTER_CUBIC,
    "lanczos": cv2.INTER_LANCZOS4,
    "area": cv2.INTER_AREA,
}


def resample(pixels: Array, size: tuple[int, int], filter: str) -> Array:
    height, width = max(size[0], 1), max(size[1], 1)
    if (height, width) == pixels.shape[:2]:
        return pixels
    check_pixels("resized, the picture", height, width)
    library, _, method = filter.partition("-")
    if library == "opencv":
        return cv2.resize(pixels, (width, height), interpolation=_OPENCV[method]).reshape(height, width, -1)

    def with_pillow(plane: Array) -> Array:
        return np.asarray(Image.fromarray(plane).resize((width, height), Image.Resampling[method.upper()]))

    if pixels.dtype == np.uint8 and pixels.shape[2] == 3:
        return with_pillow(pixels)
    return np.stack([with_pillow(plane) for plane in pixels.transpose(2, 0, 1)], axis=2)

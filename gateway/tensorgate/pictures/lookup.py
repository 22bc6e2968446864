"""Mapping 8-bit pixels through a table."""

from __future__ import annotations

import cv2
import numpy as np

from tensorgate.tensors.dtypes import Array


def look_up(pixels: Array, table: Array) -> Array:
    """Returns `table[c, pixels[y, x, c]]` as HWC, stored plane by plane so that NCHW needs no copy."""
    planes = np.empty((len(table), *pixels.shape[:2]), table.dtype)
    for plane, values, result in zip(cv2.split(pixels), table, planes, strict=True):
        cv2.LUT(plane, values, result)
    return planes.transpose(1, 2, 0)

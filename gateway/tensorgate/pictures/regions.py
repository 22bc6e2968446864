"""Rotated rectangles around the bright regions of a probability map."""

from __future__ import annotations

import cv2
import numpy as np

from tensorgate.tensors.dtypes import Array

_MIN_SIDE = 3
_SAME_LINE_PIXELS = 10


def find_regions(
    scores: Array, threshold: float, least_mean: float, unclip: float, most: int
) -> tuple[Array, Array]:
    """Returns each line's corners, clockwise from the top left, and mean score, in reading order."""
    contours, _ = cv2.findContours(
        (scores > threshold).view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE
    )
    found = []
    for centre, (width, height), angle in map(cv2.minAreaRect, contours[:most]):
        if min(width, height) < _MIN_SIDE:
            continue
        mean = _mean_inside(scores, cv2.boxPoints((centre, (width, height), angle)))
        growth = width * height * unclip / (width + height)
        if mean >= least_mean and min(width, height) + growth >= _MIN_SIDE + 2:
            found.append(
                (_clockwise(cv2.boxPoints((centre, (width + growth, height + growth), angle))), mean)
            )
    found.sort(key=lambda region: region[0][0, 1])
    line_top, line_height, places = -np.inf, 0.0, []
    for corners, _ in found:
        height = float(np.linalg.norm(corners[[1, 3]] - corners[0], axis=1).min())
        # In large, slightly tilted text, one word starts well above the next.
        if corners[0, 1] - line_top >= max(_SAME_LINE_PIXELS, min(height, line_height) / 2):
            line_top, line_height = corners[0, 1], height
        places.append((line_top, corners[0, 0]))
    found = [found[index] for index in sorted(range(len(found)), key=places.__getitem__)]
    boxes = np.array([corners for corners, _ in found], np.float32).reshape(-1, 4, 2)
    return boxes, np.array([mean for _, mean in found], np.float32)


def _mean_inside(scores: Array, corners: Array) -> float:
    limits = np.array(scores.shape[::-1]) - 1
    low, high = (
        np.clip(edge, 0, limits).astype(int) for edge in (np.floor(corners.min(0)), np.ceil(corners.max(0)))
    )
    window = np.asarray(scores[low[1] : high[1] + 1, low[0] : high[0] + 1], np.float32)
    mask = cv2.fillPoly(np.zeros(window.shape, np.uint8), [(corners - low).astype(np.int32)], (1,))
    return cv2.mean(window, mask)[0]


def _clockwise(corners: Array) -> Array:
    by_x = corners[np.argsort(corners[:, 0], kind="stable")]
    left, right = (pair[np.argsort(pair[:, 1])] for pair in (by_x[:2], by_x[2:]))
    return np.array([left[0], right[0], right[1], left[1]])

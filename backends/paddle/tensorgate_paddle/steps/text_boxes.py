"""The step that finds lines of text in the probability map of a DB detector."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any, Literal

import numpy as np

from tensorgate.runner import Array, objects, to_json_rows
from tensorgate.steps import Context, Count, Frame, Number, Parameter, Step

_MIN_SIDE = 3
_SAME_LINE_PIXELS = 10


class TextBoxes(Step):
    """Lines of text, in reading order, from the probability map of a DB detector such as PaddleOCR's."""

    places = ("output",)
    needs = ("@frame",)
    heavy = True
    parameters = {
        **{name: Parameter(name, 0.0, 1.0) for name in ("threshold", "box_threshold")},
        "unclip": Parameter("unclip", 0.0, 10.0),
        "top": Parameter("top", 1, 1000),
    }

    threshold: Number = 0.3
    """Pixels above this are text."""
    box_threshold: Number = 0.6
    """Lines with a lower mean score are dropped."""
    unclip: Number = 1.5
    """The detector marks a line's core. This grows it back."""
    top: Count = 1000
    """The most regions that are looked at in one picture."""
    dilate: bool = False
    """Whether the marked pixels first grow by one."""
    score_mode: Literal["fast", "slow"] = "fast"
    """A line's score is the mean in its rectangle, or within its outline."""
    polygons: bool = False
    """Gives `polygons`, which follow curved text, in place of `boxes`."""
    order: Literal["lines", "paddleocr"] = "lines"
    """Boxes are on one line if they start within half their height of each other, or within 10 pixels."""

    def apply(self, array: Array, context: Context) -> dict[str, Array]:
        outlines, scores = [], []
        for plane, frame in zip(array[:, 0], context.frames, strict=True):
            found = list(self._regions(np.asarray(plane, np.float32)))
            placed = [_on_original(points, plane.shape, frame) for points, _ in found]
            order = (
                _paddleocr_order(placed) if self.polygons or self.order != "lines" else _line_order(placed)
            )
            outlines.append([placed[index] for index in order])
            scores.append(np.array([found[index][1] for index in order], np.float32))
        if self.polygons:
            whole = [[points.astype(int) for points in row] for row in outlines]
            return {"polygons": to_json_rows(whole), "score": objects(scores)}
        boxes = [np.array(row, np.float32).reshape(-1, 4, 2) for row in outlines]
        return {"boxes": objects(boxes), "score": objects(scores)}

    def _regions(self, scores: Array) -> Iterator[tuple[Array, float]]:
        import cv2

        marked: Array = (scores > self.threshold).view(np.uint8)
        if self.dilate:
            marked = cv2.dilate(marked, np.ones((2, 2), np.uint8))
        for contour in cv2.findContours(marked, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0][: self.top]:
            if self.polygons:
                core = cv2.approxPolyDP(contour, 0.002 * cv2.arcLength(contour, True), True)[:, 0]
                is_large = len(core) >= 4
            else:
                rectangle = cv2.minAreaRect(contour)
                core = corners_of(rectangle) if (is_large := min(rectangle[1]) >= _MIN_SIDE) else contour
            if not is_large:
                continue
            by_outline = self.score_mode == "slow" and not self.polygons
            score = _mean_inside(scores, contour[:, 0] if by_outline else core)
            if score < self.box_threshold or (grown := self._grown(core)) is None:
                continue
            rectangle = cv2.minAreaRect(grown)
            if min(rectangle[1]) >= _MIN_SIDE + 2:
                yield grown if self.polygons else corners_of(rectangle), score

    def _grown(self, core: Array) -> Array | None:
        import cv2
        import pyclipper

        offset = pyclipper.PyclipperOffset()
        offset.AddPath(core.tolist(), pyclipper.JT_ROUND, pyclipper.ET_CLOSEDPOLYGON)
        paths = offset.Execute(cv2.contourArea(core) * self.unclip / cv2.arcLength(core, True))
        return np.array(paths[0], np.int32) if len(paths) == 1 else None  # the toolkits drop one with a hole

    def check(self, array: Array, context: Context) -> None:
        if array.ndim != 4:
            raise ValueError(f"it takes a map of shape [batch, 1, height, width], not {list(array.shape)}")


def corners_of(rectangle: Any) -> Array:
    """Returns the corners of one of OpenCV's rotated rectangles, clockwise from the top left."""
    import cv2

    a, b, c, d = sorted(cv2.boxPoints(rectangle).tolist(), key=lambda point: point[0])
    (first, last), (second, third) = (a, b) if b[1] > a[1] else (b, a), (c, d) if d[1] > c[1] else (d, c)
    return np.array([first, second, third, last], np.float32)


def _mean_inside(scores: Array, points: Array) -> float:
    import cv2

    xs, ys = points.T.tolist()
    left, top = (max(math.floor(min(values)), 0) for values in (xs, ys))
    window = scores[top : math.ceil(max(ys)) + 1, left : math.ceil(max(xs)) + 1]
    inside = (points - np.array((left, top), points.dtype)).astype(np.int32)
    return cv2.mean(window, cv2.fillPoly(np.zeros(window.shape, np.uint8), [inside], (1,)))[0]


def _on_original(points: Array, shape: Sequence[int], frame: Frame) -> Array:
    """Maps a map's points to whole pixels. The factor is written as the toolkits do, so that halves agree."""
    to_tensor = frame.tensor_width / shape[1], frame.tensor_height / shape[0]
    factor = [
        side / round(side * scale, 6)
        for side, scale in ((frame.width, frame.scale_x), (frame.height, frame.scale_y))
    ]
    whole = np.rint((points * to_tensor - (frame.shift_x, frame.shift_y)) * factor)
    return np.asarray(np.minimum(np.maximum(whole, 0), (frame.width, frame.height)))


def _paddleocr_order(outlines: list[Array]) -> list[int]:
    starts = [points[0].tolist() for points in outlines]
    order: list[int] = []
    for index in sorted(range(len(starts)), key=lambda index: starts[index][::-1]):
        (x, y), place = starts[index], len(order)
        while place and (before := starts[order[place - 1]])[0] > x and y - before[1] < _SAME_LINE_PIXELS:
            place -= 1
        order.insert(place, index)
    return order


def _line_order(outlines: list[Array]) -> list[int]:
    boxes, places = [corners.tolist() for corners in outlines], {}
    line_top, line_height = -math.inf, 0.0
    for index in sorted(range(len(boxes)), key=lambda index: boxes[index][0][1]):
        start, right, _, below = boxes[index]
        height = min(math.dist(start, right), math.dist(start, below))
        # In large, slightly tilted text, one word starts well above the next.
        if start[1] - line_top >= max(_SAME_LINE_PIXELS, min(height, line_height) / 2):
            line_top, line_height = start[1], height
        places[index] = line_top, start[0]
    return sorted(places, key=places.__getitem__)

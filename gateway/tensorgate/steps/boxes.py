"""The step that turns a detector's output into boxes on the original picture. Its results are ragged."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import field_validator

from tensorgate.fields import Count, Number, lowercase
from tensorgate.steps.base import Context, Frame, Parameter, ragged_results
from tensorgate.steps.labels import Labelled
from tensorgate.tensors.dtypes import Array, is_ragged

Column = Annotated[
    Literal["label", "score", "scores", "x1", "y1", "x2", "y2", "cx", "cy", "w", "h"], lowercase
]

_CORNERS, _CENTRE = ("x1", "y1", "x2", "y2"), ("cx", "cy", "w", "h")
# Suppression compares each kept box with all the others, so a client may not ask for any number.
_TOP = Parameter("top", 1, 1000)


class Boxes(Labelled):
    """A detector's `boxes`, `label` and `score`, in the original picture's pixels."""

    places = ("output",)
    needs = ("@frame",)
    parameters = {name: Parameter(name, 0.0, 1.0) for name in ("threshold", "nms")} | {"top": _TOP}

    columns: tuple[Column, ...] = ("label", "score", "x1", "y1", "x2", "y2")
    """What a detection's numbers are. `scores`, which comes last, is one for each class."""
    coordinates: Annotated[Literal["tensor", "relative", "original"], lowercase] = "tensor"
    """What the model's coordinates are relative to."""
    counts: str | None = None
    """For an output that lists all pictures' detections together: the tensor with each picture's count."""
    threshold: Number = 0.5
    """Boxes with a lower score are dropped."""
    nms: Number | None = None
    """Of two boxes of one class that overlap by more than this, the weaker is dropped."""
    top: Count = 300
    """The most boxes for one picture."""
    transposed: bool | None = None
    """Whether the detections lie along the last axis, as YOLOv8's do; by default, as their shape shows."""

    @field_validator("columns")
    @classmethod
    def _complete(cls, columns: tuple[str, ...]) -> tuple[str, ...]:
        has_box = {*_CORNERS} <= {*columns} or {*_CENTRE} <= {*columns}
        if not has_box or not {"score", "scores"} & {*columns} or "scores" in columns[:-1]:
            raise ValueError("name x1, y1, x2, y2 or cx, cy, w, h, and a score or, last, scores")
        return columns

    @property
    def reads(self) -> tuple[str, ...]:
        return (self.counts,) if self.counts else ()

    def apply(self, array: Array, context: Context) -> dict[str, Array]:
        frames = context.frames
        tables = list(self._upright(array))
        if array.ndim == 2 and not is_ragged(array):
            counts = context.outputs[self.counts].ravel() if self.counts and len(frames) > 1 else [len(array)]
            tables = np.split(array, np.cumsum(counts))[:-1]
        return ragged_results([self._read(table, frame) for table, frame in zip(tables, frames, strict=True)])

    def _upright(self, array: Array) -> Array:
        is_transposed = self._looks_transposed([array]) if self.transposed is None else self.transposed
        return array.swapaxes(1, 2) if is_transposed and array.ndim == 3 else array

    def _looks_transposed(self, samples: Sequence[Array]) -> bool:
        if any(sample.ndim != 3 for sample in samples):
            return False
        width, has_classes = len(self.columns), "scores" in self.columns
        exact = width + len(self.class_names) - 1 if has_classes and self.class_names is not None else None
        sides = [{sample.shape[axis] for sample in samples} for axis in (1, 2)]
        first, last = (
            len(sizes) == 1
            and (min(sizes) >= width if has_classes and not exact else sizes == {exact or width})
            for sizes in sides
        )
        # With an unknown number of classes both may fit, and a detector has more anchors than classes.
        return first and (not last or min(sides[0]) < min(sides[1]))

    def settle(self, samples: Sequence[Array]) -> dict[str, Any]:
        return {"transposed": self._looks_transposed(samples)} if self.transposed is None else {}

    def _read(self, table: Array, frame: Frame) -> dict[str, Array]:
        if table.shape[-1] < len(self.columns):  # older Paddle detectors answer [[-1]] for no detections
            table = np.zeros((0, len(self.columns)), np.float32)
        column = dict(zip(self.columns, table.T, strict=False))
        score, label = column.get("score", 1), column.get("label", np.zeros(len(table))).astype(np.int64)
        if "scores" in column:
            classes = table[:, len(self.columns) - 1 :]
            score, label = score * classes.max(1), classes.argmax(1)
        assert isinstance(score, np.ndarray)
        box = np.stack([column[name] for name in (_CORNERS if "x1" in column else _CENTRE)], 1).reshape(
            -1, 2, 2
        )
        if "x1" not in column:
            box = box[:, :1] + box[:, 1:] * [[-0.5], [0.5]]
        order = np.argsort(-score, kind="stable")
        order = order[(score[order] >= self.threshold) & (label[order] >= 0)]
        kept = order[: self.top] if self.nms is None else self._suppress(order, box, label)
        boxes = frame.to_original(box[kept], self.coordinates).reshape(-1, 4)
        return {"boxes": boxes, "label": self.named(label[kept]), "score": score[kept].astype(np.float32)}

    def _suppress(self, order: Array, box: Array, label: Array) -> Array:
        area = (box[:, 1] - box[:, 0]).prod(1)
        kept: list[int] = []
        while len(order) and len(kept) < self.top:
            best, order = order[0], order[1:]
            kept.append(best)
            sides = np.minimum(box[order, 1], box[best, 1]) - np.maximum(box[order, 0], box[best, 0])
            shared = sides.clip(0).prod(1)
            overlapping = shared > self.nms * (area[order] + area[best] - shared)
            order = order[~overlapping | (label[order] != label[best])]
        return np.array(kept, np.int64)

    def check(self, array: Array, context: Context) -> None:
        width = (array[0] if is_ragged(array) else self._upright(array)).shape[-1]
        if width > 1 and (
            width < len(self.columns) or (width > len(self.columns) and "scores" not in self.columns)
        ):
            raise ValueError(f"each detection has {width} numbers, and `columns` names {len(self.columns)}")
        if "scores" in self.columns:
            self.check_count(width - len(self.columns) + 1)

"""Steps for the outputs of PaddleDetection's models, whose graphs have done their own suppression."""

from __future__ import annotations

from functools import cached_property
from typing import Literal

import numpy as np

from tensorgate.runner import Array, objects, to_json_rows
from tensorgate.steps import Context, Count, Frame, Labelled, Number, Parameter, ragged_results
from tensorgate_paddle.steps import layout
from tensorgate_paddle.steps.masks import bounds_of, run_lengths

MergeMode = Literal["union", "large", "small"]


class _Findings(Labelled):
    places = ("output",)
    needs = ("@frame",)
    on_request = ("class_id",)
    parameters = {"threshold": Parameter("threshold", 0.0, 1.0), "top": Parameter("top", 1, 2**31 - 1)}

    threshold: Number = 0.5
    """Only what scores higher is kept."""
    top: Count | None = None
    """The most for one picture."""

    @cached_property
    def _classes(self) -> dict[bytes, int]:
        return {
            name: at
            for at, name in reversed(
                list(enumerate(self.class_names if self.class_names is not None else ()))
            )
        }

    def _described(self, classes: Array, scores: Array) -> dict[str, Array]:
        """Names the findings. A class beyond the labels keeps its number, as exports often list too few."""
        classes, names = classes.astype(np.int64), self.class_names
        if names is None:
            return {"label": classes, "score": scores.astype(np.float32), "class_id": classes}
        label = objects([names[at] if at < len(names) else b"%d" % at for at in classes.tolist()])
        return {"label": label, "score": scores.astype(np.float32), "class_id": classes}


class Detections(_Findings):
    """`boxes`, `label`, `score` and any `masks`: the best first, or in a layout model's reading order."""

    counts: str | None = None
    """The tensor with each picture's number of detections."""
    masks: str | None = None
    """The tensor with a mask for each detection."""
    rotated: bool = False
    """Whether each box is four corners."""
    coordinates: Literal["tensor", "original"] = "original"
    """What the model's coordinates are relative to."""
    rules: Literal["paddledetection", "paddlex", "doclayout-v2"] = "paddledetection"
    """PaddleX also drops boxes with no area and page-sized `image` regions, and clips rotated boxes."""
    layout_nms: bool = False
    """Whether boxes that nearly equal a better one are dropped."""
    merge: MergeMode | dict[int, MergeMode] = "union"
    """Of nested boxes, which are kept. It may be given by class."""
    unclip: tuple[Number, Number] | dict[int, tuple[Number, Number]] | None = None
    """Factors for each box's width and height. They may be given by class."""

    @property
    def reads(self) -> tuple[str, ...]:
        return tuple(filter(None, (self.counts, self.masks)))

    def apply(self, array: Array, context: Context) -> dict[str, Array]:
        frames, width = context.frames, 10 if self.rotated else 6
        if array.shape[-1] < width:  # older detectors answer [[-1]] for no detections
            array = np.zeros((0, width), np.float32)
        if array.ndim == 3:
            counts = [array.shape[1]] * len(array)
        else:
            counts = context.outputs[self.counts].ravel().tolist() if self.counts else [len(array)]
        flat = array.reshape(-1, array.shape[-1])
        # The last column is each row's own number, by which its mask is found.
        tables = np.split(np.column_stack([flat, np.arange(len(flat), dtype=np.float32)]), np.cumsum(counts))
        tables = [self._kept(table, frame) for table, frame in zip(tables[:-1], frames, strict=True)]
        shape = (-1, 4, 2) if self.rotated else (-1, 4)
        results = ragged_results(
            [
                {
                    "boxes": t[:, 2:width].astype(np.float32).reshape(shape),
                    **self._described(t[:, 0], t[:, 1]),
                }
                for t in tables
            ]
        )
        if self.masks:
            masks = context.outputs[self.masks]
            results["masks"] = to_json_rows(
                [
                    [run_lengths(masks[int(at)], frame) for at in t[:, -1]]
                    for t, frame in zip(tables, frames, strict=True)
                ]
            )
        return results

    def _kept(self, table: Array, frame: Frame) -> Array:
        table = table[(table[:, 1] > self.threshold) & (table[:, 0] > -1)]
        has_order, corners = table.shape[1] in (8, 9), slice(2, 10 if self.rotated else 6)
        is_paddlex, is_v2 = self.rules != "paddledetection", self.rules == "doclayout-v2"
        if is_v2:
            table[:, corners] = np.rint(table[:, corners])
        table = table if self.rotated else self._tidied(table, frame)
        if not has_order:
            table = table[np.argsort(-table[:, 1], kind="stable")]
        else:
            table = table[np.lexsort((-table[:, -2], table[:, 6]))]
        if is_paddlex or not self.rotated:
            points = frame.to_original(table[:, corners].reshape(-1, 2), self.coordinates)
            table[:, corners] = (np.trunc(points) if is_v2 else points).reshape(-1, corners.stop - 2)
        if is_paddlex and not self.rotated:
            table = table[(table[:, 4] > table[:, 2]) & (table[:, 5] > table[:, 3])]
        if is_v2 and self.class_names is not None:
            labels = self._described(table[:, 0], table[:, 1])["label"]
            table = layout.drop_overlapping(table, [label.decode() for label in labels])
        return table[: self.top]

    def _tidied(self, table: Array, frame: Frame) -> Array:
        if self.layout_nms:
            table = layout.suppress(table)
        if self.rules != "paddledetection" and not self.masks and b"image" in self._classes:
            table = layout.drop_page_sized(table, self._classes[b"image"], frame)
        if self.merge != "union":
            modes = {None: self.merge} if isinstance(self.merge, str) else self.merge
            table = layout.merge(table, modes, self._classes.get(b"formula", -1))
        if self.unclip:
            table = layout.grow(table, self.unclip if isinstance(self.unclip, dict) else {None: self.unclip})
        return table

    def check(self, array: Array, context: Context) -> None:
        if array.ndim not in (2, 3) or array.shape[-1] not in ((1, 10) if self.rotated else (1, 6, 7, 8)):
            raise ValueError(f"a table of {list(array.shape)} is not a list of detections")


class Instances(_Findings):
    """`masks`, their `boxes`, `label` and `score`, from a model such as SOLOv2 that gives only masks."""

    heavy = True

    classes: str
    """The tensor with each mask's class."""
    scores: str
    """The tensor with each mask's score."""

    @property
    def reads(self) -> tuple[str, ...]:
        return self.classes, self.scores

    def apply(self, array: Array, context: Context) -> dict[str, Array]:
        (frame,), (classes, scores) = context.frames, (context.outputs[name].ravel() for name in self.reads)
        order = np.argsort(-scores, kind="stable")
        kept = order[(scores[order] > self.threshold) & (classes[order] > -1)][: self.top]
        masks = [run_lengths(array[at], frame) for at in kept]
        results = ragged_results(
            [{"boxes": bounds_of(masks), **self._described(classes[kept], scores[kept])}]
        )
        return results | {"masks": to_json_rows([masks])}


class DetectionsWithMasks(Detections):
    """`detections`, where there are masks to encode, which takes too long for the event loop."""

    heavy = True

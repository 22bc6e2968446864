"""The steps of DETR detectors."""

from __future__ import annotations

import numpy as np

from tensorgate.runner import Array
from tensorgate.steps import Context, Count, Filter, Step, resized, softmax


class DetrResize(Step):
    """Resizes a picture by its shorter side, within a limit, with DETR's rounding."""

    places = ("picture",)

    shorter: Count = 800
    """The shorter side ends this long, unless `max` forbids it."""
    max: Count = 1333
    """The longer side ends at most this long."""
    filter: Filter = "pillow-bilinear"
    """Use the one that the model was trained with."""

    def apply(self, array: Array, context: Context) -> Array:
        short, long = sorted(array.shape[:2])
        exact = self.max * short / long if long / short * self.shorter > self.max else self.shorter
        if round(exact) == short:
            return array
        sides = round(exact), int(exact * long / short)
        return resized(array, sides if len(array) == short else sides[::-1], self.filter, context)


class DetrQueries(Step):
    """Turns a DETR's logits into a table for `boxes`, with each query's label, score, cx, cy, w and h."""

    places = ("output",)
    shorthand = "boxes"

    boxes: str = "pred_boxes"
    """The model's tensor with each query's box."""

    @property
    def reads(self) -> tuple[str, ...]:
        return (self.boxes,)

    def apply(self, array: Array, context: Context) -> Array:
        scores = softmax(array.astype(np.float32))[..., :-1]  # the last class stands for no object
        best = np.stack([scores.argmax(-1), scores.max(-1)], -1, dtype=np.float32)
        return np.concatenate([best, context.outputs[self.boxes]], -1)

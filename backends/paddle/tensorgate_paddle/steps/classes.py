"""Steps for PaddleClas's models that do not simply give their best classes."""

from __future__ import annotations

import numpy as np

from tensorgate.runner import Array
from tensorgate.steps import Context, Labelled, Number, Parameter, Step, ragged_results


class _Thresholded(Labelled):
    places = ("output",)
    on_request = ("class_id",)
    parameters = {"threshold": Parameter("threshold", 0.0, 1.0)}

    threshold: Number = 0.5
    """The probability that a class needs."""

    def check(self, array: Array, context: Context) -> None:
        if array.ndim != 2:
            raise ValueError(f"it takes probabilities of shape [batch, classes], not {list(array.shape)}")
        self.check_count(array.shape[1])


class MultiLabel(_Thresholded):
    """The `label` and `prob` of every class that passes a threshold, the best first."""

    inclusive: bool = False
    """Whether the threshold itself passes."""

    def apply(self, array: Array, context: Context) -> dict[str, Array]:
        rows = []
        for scores in array:
            passed = np.flatnonzero(scores >= self.threshold if self.inclusive else scores > self.threshold)
            best = passed[np.argsort(-scores[passed], kind="stable")]
            rows.append({"label": self.named(best), "prob": scores[best], "class_id": best})
        return ragged_results(rows)


class ThresholdClass(_Thresholded):
    """One `label` and its `prob`: the second of two classes, or the best of more, if it is likely enough."""

    otherwise: int = 0
    """With more than two classes, the one for when none passes."""

    def apply(self, array: Array, context: Context) -> dict[str, Array]:
        if array.shape[1] == 2:
            best = (array[:, 1:] >= self.threshold).astype(np.int64)
            prob = np.where(best, array[:, 1:], 1 - array[:, 1:])
        else:
            passes = array.max(1, keepdims=True) > self.threshold
            best = np.where(passes, array.argmax(1, keepdims=True), self.otherwise)
            prob = np.take_along_axis(array, best, 1)
        return {"label": self.named(best), "prob": prob, "class_id": best}


class Round(Step):
    """Rounds each value."""

    shorthand = "decimals"
    pointwise = True

    decimals: int = 0
    """How many are kept."""

    def apply(self, array: Array, context: Context) -> Array:
        return np.round(array, self.decimals)

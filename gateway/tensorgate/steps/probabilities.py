"""Telling a model's probabilities from its logits, for the steps that report a probability."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from tensorgate.steps.arithmetic import as_float
from tensorgate.steps.base import Step
from tensorgate.tensors.dtypes import Array

_ROUNDING = 2e-3


def softmax(scores: Array, axis: int = -1) -> Array:
    powers = np.exp(scores - scores.max(axis, keepdims=True))
    result: Array = powers / powers.sum(axis, keepdims=True)
    return result


def sigmoid(scores: Array) -> Array:
    result: Array = np.exp(-np.logaddexp(0, -scores))
    return result


def is_distribution(scores: Array, axis: int = -1) -> bool:
    return bool(scores.min() >= 0 and np.allclose(as_float(scores).sum(axis), 1, atol=_ROUNDING))


class ReportsProbabilities(Step):
    """A step whose result includes the probability of a class."""

    softmax: bool | None = None
    """Whether the scores are logits; by default, if they are seen outside 0 to 1. False keeps them raw."""

    def by_class(self, array: Array) -> Array:
        """Returns the scores with the rows on the first axis, and the classes on the last."""
        return as_float(array)

    def settle(self, samples: Sequence[Array]) -> dict[str, Any]:
        scores = [self.by_class(sample) for sample in samples if sample.size and np.isfinite(sample).all()]
        if self.softmax is not None or not scores:
            return {}
        if any(_are_logits(sample).any() for sample in scores):
            return {"softmax": True}
        return {"softmax": False} if all(s.shape[-1] > 1 and is_distribution(s) for s in scores) else {}

    def probabilities(self, scores: Array) -> Array:
        if self.softmax is False or not (self.softmax or (are_logits := _are_logits(scores)).any()):
            return scores
        converted = sigmoid(scores) if scores.shape[-1] == 1 else softmax(scores)
        return converted if self.softmax else np.where(are_logits, converted, scores)


def _are_logits(scores: Array) -> Array:
    """Judges each row by itself, so that no request's answer depends on another's."""
    outside = (scores < -_ROUNDING) | (scores > 1 + _ROUNDING)
    return np.asarray(outside.any(tuple(range(1, scores.ndim)), keepdims=True))

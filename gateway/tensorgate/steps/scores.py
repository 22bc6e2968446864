"""Steps that turn a model's scores into probabilities and labels."""

from __future__ import annotations

import numpy as np
from pydantic import Field, field_validator

from tensorgate.fields import Count, Number
from tensorgate.steps.arithmetic import as_float
from tensorgate.steps.base import Context, Step
from tensorgate.steps.labels import Labelled
from tensorgate.tensors.dtypes import Array


class Softmax(Step):
    """Turns scores into probabilities that sum to 1."""

    places = ("output",)
    shorthand = "axis"

    axis: int = -1
    """The axis of the classes."""

    def apply(self, array: Array, context: Context) -> Array:
        scores = as_float(array)
        powers = np.exp(scores - scores.max(self.axis, keepdims=True))
        result: Array = powers / powers.sum(self.axis, keepdims=True)
        return result

    def check(self, array: Array, context: Context) -> None:
        if self.axis % array.ndim == 0 and array.ndim > 1:
            raise ValueError("a softmax over the batch axis would mix requests")
        if array.shape[self.axis] == 1:
            raise ValueError("a softmax over one score is always 1")
        if array.min() >= 0 and np.allclose(as_float(array).sum(self.axis), 1, atol=2e-3):
            raise ValueError(
                "this output is a softmax already, and a second one flattens it; remove the step"
            )


class Sigmoid(Step):
    """Turns each score into a probability of its own."""

    places = ("output",)

    def apply(self, array: Array, context: Context) -> Array:
        result: Array = np.exp(-np.logaddexp(0, -as_float(array)))
        return result


class Threshold(Step):
    """Turns each value into true or false."""

    places = ("output",)
    shorthand = "at"

    at: Number = 0.5
    """The least value that is true."""

    def apply(self, array: Array, context: Context) -> Array:
        values = as_float(array)
        return np.asarray(values >= values.dtype.type(self.at))


class Classify(Labelled):
    """Replaces scores with the best classes' `label` and `prob`."""

    places = ("output",)

    top: Count = 1
    """How many classes for each row."""
    names: tuple[str, str] = Field(("label", "prob"), alias="as")
    """Other names for `label` and `prob`."""

    @field_validator("names", mode="before", json_schema_input_type=tuple[str, str] | dict[str, str])
    @classmethod
    def _from_renames(cls, names: object) -> object:
        if isinstance(names, dict) and names.keys() <= {"label", "prob"}:
            return [names.get(name, name) for name in ("label", "prob")]
        return names

    def apply(self, array: Array, context: Context) -> dict[str, Array]:
        scores = as_float(array).reshape(len(array) if array.ndim > 1 else 1, -1)
        if self.top == 1:
            best = scores.argmax(1)[:, np.newaxis]
        else:
            best = np.argsort(-scores, axis=1, kind="stable")[:, : self.top]
        label, prob = self.names
        return {
            label: self.named(best),
            prob: scores[np.arange(len(scores))[:, np.newaxis], best],
        }

    def check(self, array: Array, context: Context) -> None:
        sample = array.shape[1:] or array.shape
        classes = max(sample)
        if sum(size > 1 for size in sample) > 1:
            raise ValueError(
                f"classify takes one score per class, and each row here has shape {list(sample)}"
            )
        self.check_count(classes)
        if self.top > classes:
            raise ValueError(f"top is {self.top}, and the model has {classes} classes")
        if self.names[0] == self.names[1]:
            raise ValueError("`as` needs two different names")

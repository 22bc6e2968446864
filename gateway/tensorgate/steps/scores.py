"""Steps that turn a model's scores into probabilities and labels."""

from __future__ import annotations

import numpy as np
from pydantic import Field, field_validator

from tensorgate.fields import Count, Number
from tensorgate.steps.arithmetic import as_float
from tensorgate.steps.base import Context, Parameter, Step
from tensorgate.steps.labels import Labelled
from tensorgate.steps.probabilities import ReportsProbabilities, is_distribution, sigmoid, softmax
from tensorgate.tensors.dtypes import Array


class Softmax(Step):
    """Turns scores into probabilities that sum to 1."""

    places = ("output",)
    shorthand = "axis"

    axis: int = -1
    """The axis of the classes."""

    def apply(self, array: Array, context: Context) -> Array:
        return softmax(as_float(array), self.axis)

    def check(self, array: Array, context: Context) -> None:
        if self.axis % array.ndim == 0 and array.ndim > 1:
            raise ValueError("a softmax over the batch axis would mix requests")
        if array.shape[self.axis] == 1:
            raise ValueError("a softmax over one score is always 1")
        if is_distribution(array, self.axis):
            raise ValueError(
                "this output is a softmax already, and a second one flattens it; remove the step"
            )


class Sigmoid(Step):
    """Turns each score into a probability of its own."""

    places = ("output",)

    def apply(self, array: Array, context: Context) -> Array:
        return sigmoid(as_float(array))


class Threshold(Step):
    """Turns each value into true or false."""

    places = ("output",)
    shorthand = "at"
    parameters = {"threshold": Parameter("at")}

    at: Number = 0.5
    """The least value that is true."""

    def apply(self, array: Array, context: Context) -> Array:
        values = as_float(array)
        return np.asarray(values >= values.dtype.type(self.at))


class Classify(Labelled, ReportsProbabilities):
    """Replaces scores with the best classes' `label` and `prob`."""

    places = ("output",)
    parameters = {"top": Parameter("top", 1, 2**31 - 1)}
    on_request = ("class_id",)

    top: Count = 1
    """How many classes for each row, or all if there are fewer."""
    names: tuple[str, str] = Field(("label", "prob"), alias="as")
    """Other names for `label` and `prob`."""
    ids: bool = False
    """Whether a request may also ask for `class_id`, each label's number."""

    @field_validator("names", mode="before", json_schema_input_type=tuple[str, str] | dict[str, str])
    @classmethod
    def _from_renames(cls, names: object) -> object:
        if isinstance(names, dict) and names.keys() <= {"label", "prob"}:
            return [names.get(name, name) for name in ("label", "prob")]
        return names

    def by_class(self, array: Array) -> Array:
        return as_float(array).reshape(len(array) if array.ndim > 1 else 1, -1)

    def apply(self, array: Array, context: Context) -> dict[str, Array]:
        scores = self.by_class(array)
        if self.top == 1:
            best = scores.argmax(1)[:, np.newaxis]
        else:
            best = np.argsort(-scores, axis=1, kind="stable")[:, : self.top]
        label, prob = self.names
        return {
            label: self.named(best),
            prob: self.probabilities(scores)[np.arange(len(scores))[:, np.newaxis], best],
            **({"class_id": best} if self.ids else {}),
        }

    def check(self, array: Array, context: Context) -> None:
        sample = array.shape[1:] or array.shape
        classes = max(sample)
        if sum(size > 1 for size in sample) > 1:
            raise ValueError(
                f"classify takes one score per class, and each row here has shape {list(sample)}"
            )
        self.check_count(classes)
        if self.names[0] == self.names[1]:
            raise ValueError("`as` needs two different names")

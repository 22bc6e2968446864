"""Steps that turn a model's vectors into an embedding."""

from __future__ import annotations

import numpy as np

from tensorgate.fields import Number
from tensorgate.steps.arithmetic import as_float
from tensorgate.steps.base import Context, Step
from tensorgate.tensors.dtypes import Array


class MeanPool(Step):
    """The mean over a text's tokens, without its padding."""

    places = ("output",)
    needs = ("@mask",)

    def apply(self, array: Array, context: Context) -> Array:
        vectors = as_float(array)
        mask = context.sides["@mask"][..., np.newaxis].astype(vectors.dtype)
        result: Array = (vectors * mask).sum(1) / np.maximum(mask.sum(1), 1)
        return result

    def check(self, array: Array, context: Context) -> None:
        if array.ndim != 3 or array.shape[:2] != context.sides["@mask"].shape:
            raise ValueError(
                f"it takes a vector for each token, and this output has shape {list(array.shape)}"
            )


class L2Norm(Step):
    """Scales each vector to length 1."""

    places = ("input", "output")

    epsilon: Number = 1e-12
    """The least length to divide by."""

    def apply(self, array: Array, context: Context) -> Array:
        vectors = as_float(array)
        result: Array = vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), self.epsilon)
        return result

    def check(self, array: Array, context: Context) -> None:
        if array.ndim < 2:
            raise ValueError("a norm over the batch axis would mix requests")

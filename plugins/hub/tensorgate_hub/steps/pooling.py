"""The step that makes one vector of a text's tokens."""

from __future__ import annotations

from typing import Annotated, Literal

import numpy as np
from pydantic import BeforeValidator

from tensorgate.runner import Array
from tensorgate.steps import Context, Step

Mode = Literal["cls", "lasttoken", "max", "mean", "mean_sqrt_len_tokens", "weightedmean"]
_listed = BeforeValidator(
    lambda value: [value] if isinstance(value, str) else value, json_schema_input_type=Mode | tuple[Mode, ...]
)


class Pool(Step):
    """Makes one vector of a text's tokens, without its padding, as sentence-transformers does."""

    places = ("output",)
    shorthand = "modes"
    needs = ("@mask",)

    modes: Annotated[tuple[Mode, ...], _listed] = ("mean",)
    """The vectors of several are joined."""

    def apply(self, array: Array, context: Context) -> Array:
        vectors, mask = array.astype(np.float32, copy=False), context.sides["@mask"]
        return np.concatenate([_pooled(mode, vectors, mask) for mode in self.modes], 1)

    def check(self, array: Array, context: Context) -> None:
        if array.ndim != 3 or array.shape[:2] != context.sides["@mask"].shape:
            raise ValueError(
                f"it takes a vector for each token, and this output has shape {list(array.shape)}"
            )


def _pooled(mode: Mode, vectors: Array, mask: Array) -> Array:
    places = mask * np.arange(1, mask.shape[1] + 1)
    if mode in ("cls", "lasttoken"):
        return np.asarray(vectors[np.arange(len(mask)), (mask if mode == "cls" else places).argmax(1)])
    if mode == "max":
        return np.asarray(vectors.max(1, where=mask[..., np.newaxis], initial=-1e9))
    weights = (places if mode == "weightedmean" else mask).astype(np.float32)
    total = np.maximum(weights.sum(1, keepdims=True), 1)
    summed = (weights[:, np.newaxis] @ vectors)[:, 0]
    return np.asarray(summed / (np.sqrt(total) if mode == "mean_sqrt_len_tokens" else total))

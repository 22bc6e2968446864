"""The step that gives a reranker's one number for each pair."""

from __future__ import annotations

import math

from tensorgate.runner import Array
from tensorgate.steps import Context, Step


class Score(Step):
    """Replaces a reranker's output with `score`, which is one number for each row."""

    places = ("output",)
    shorthand = "column"

    column: int | None = None
    """Which of a row's numbers it is, where the model gives several."""

    def apply(self, array: Array, context: Context) -> dict[str, Array]:
        return {"score": array.reshape(len(array), -1)[:, self.column or 0]}

    def check(self, array: Array, context: Context) -> None:
        if self.column is None and (count := math.prod(array.shape[1:])) != 1:
            raise ValueError(f"each row has {count} numbers; say which is the score, as in `score: 1`")

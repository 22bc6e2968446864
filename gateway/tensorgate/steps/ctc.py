"""Greedy CTC decoding."""

from __future__ import annotations

import re
from functools import cached_property
from pathlib import Path
from typing import Annotated, Literal

import numpy as np

from tensorgate.contract.textfiles import read_text
from tensorgate.fields import Location, lowercase
from tensorgate.steps.base import Context
from tensorgate.steps.probabilities import ReportsProbabilities
from tensorgate.tensors.dtypes import Array, objects


class Ctc(ReportsProbabilities):
    """`text` and `score`, by greedy CTC decoding."""

    places = ("output",)
    shorthand = "characters"

    characters: Location | tuple[str, ...]
    """A file with one on each line, or a list. If the model has one more class, that one is a space."""
    blank: Annotated[Literal["first", "last"], lowercase] = "first"
    """Which class is the blank."""

    @cached_property
    def _characters(self) -> list[str]:
        if isinstance(self.characters, tuple):
            return list(self.characters)
        lines = filter(None, re.split(r"[\r\n]", read_text(Path(self.characters))))
        return [line.strip(" \t") or " " for line in lines]

    def apply(self, array: Array, context: Context) -> dict[str, Array]:
        classes = array.shape[2]
        symbols = [*self._characters, " "][: classes - 1]
        blank = 0 if self.blank == "first" else classes - 1
        symbols.insert(blank, "")
        best = array.argmax(2)
        kept = best != blank
        kept[:, 1:] &= best[:, 1:] != best[:, :-1]
        scores = np.take_along_axis(self.probabilities(self.by_class(array)), best[..., np.newaxis], 2)[
            ..., 0
        ]
        texts = ["".join(map(symbols.__getitem__, row[keep])) for row, keep in zip(best, kept, strict=True)]
        means = (scores * kept).sum(1) / np.maximum(kept.sum(1), 1)
        return {"text": objects([text.encode() for text in texts]), "score": means.astype(np.float32)}

    def check(self, array: Array, context: Context) -> None:
        if array.ndim != 3:
            raise ValueError(f"it takes scores of shape [batch, steps, classes], not {list(array.shape)}")
        if context.rows and len(array) != context.rows:
            raise ValueError(
                f"it got {list(array.shape)} for {context.rows} row(s); name the output's axes, as in "
                "`shape: [time, batch, classes]`"
            )
        if array.shape[2] - len(self._characters) not in (1, 2):
            found = f"{len(self._characters)} characters and a blank"
            raise ValueError(f"there are {found}, and the model has {array.shape[2]} classes")

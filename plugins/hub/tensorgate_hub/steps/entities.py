"""The step that turns each token's tag into the entities of a text."""

from __future__ import annotations

from functools import cached_property
from typing import Literal

import numpy as np

from tensorgate.runner import Array, objects
from tensorgate.steps import Context, Labelled, Number, Parameter, ragged_results, softmax

_OUTSIDE = b"O"


class Entities(Labelled):
    """A text's entities: `label`, `score`, `word`, and its `start` and `end`, which count characters.

    Tokens are grouped as by the `simple` strategy of transformers. The labels are tags such as B-PER.
    """

    places = ("output",)
    needs = ("@text", "@offsets")
    parameters = {"threshold": Parameter("threshold", 0.0, 1.0)}

    threshold: Number = 0
    """Entities with a lower score are dropped."""
    tags: Literal["before", "after"] = "before"
    """Where a label has its B or I: as in B-PER, or as in PER-B."""

    @cached_property
    def _classes(self) -> tuple[Array, Array]:
        """Each class's entity, and whether it begins one."""
        assert self.class_names is not None
        cut = slice(2, None) if self.tags == "before" else slice(None, -2)
        marks = [name[:2] if self.tags == "before" else name[::-1][:2] for name in self.class_names]
        kinds = [
            n[cut] if mark in (b"B-", b"I-") else n for n, mark in zip(self.class_names, marks, strict=True)
        ]
        return objects(kinds), np.array([mark == b"B-" for mark in marks])

    def apply(self, array: Array, context: Context) -> dict[str, Array]:
        rows = zip(
            softmax(array.astype(np.float32)), context.sides["@text"], context.sides["@offsets"], strict=True
        )
        return ragged_results([self._read(scores, text.decode(), offsets) for scores, text, offsets in rows])

    def _read(self, scores: Array, text: str, offsets: Array) -> dict[str, Array]:
        scores, offsets = scores[offsets[:, 0] >= 0], offsets[offsets[:, 0] >= 0]
        kinds, begins = (values[scores.argmax(1)] for values in self._classes)
        begins[:1] = True
        begins[1:] |= kinds[1:] != kinds[:-1]
        bounds = np.append(np.flatnonzero(begins), len(begins))
        totals = np.append(0, np.cumsum(scores.max(1), dtype=np.float64))
        means = (np.diff(totals[bounds]) / np.diff(bounds)).astype(np.float32)
        kept = (kinds[bounds[:-1]] != _OUTSIDE) & (means >= self.threshold)
        first, last = bounds[:-1][kept], bounds[1:][kept] - 1
        start, end = offsets[first, 0].astype(np.int64), offsets[last, 1].astype(np.int64)
        words = objects([text[left:right].encode() for left, right in zip(start, end, strict=True)])
        return {"label": kinds[first], "score": means[kept], "word": words, "start": start, "end": end}

    def check(self, array: Array, context: Context) -> None:
        if self.class_names is None:
            raise ValueError("it needs `labels`, such as [O, B-PER, I-PER]")
        if array.ndim != 3 or array.shape[:2] != context.sides["@offsets"].shape[:2]:
            raise ValueError(f"it takes scores for each token, and this output has shape {list(array.shape)}")
        self.check_count(array.shape[2])
        for name in self.class_names:
            if name[:2] in (b"E-", b"S-", b"L-", b"U-") or (
                self.tags == "before" and name[-2:] in (b"-B", b"-I")
            ):
                raise ValueError(
                    f"the tag {name.decode()} is not read; tags are B and I, placed as `tags` says"
                )

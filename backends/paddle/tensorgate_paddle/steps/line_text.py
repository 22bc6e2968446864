"""The step that reads a text recognizer's scores."""

from __future__ import annotations

import re
from typing import Literal

from tensorgate.runner import Array, objects
from tensorgate.steps import Context, Ctc, Location

_LEFT_TO_RIGHT_RUN = re.compile(r"[a-zA-Z0-9 :*./%+-]+|.", re.DOTALL)


class LineText(Ctc):
    """`ctc`, which also puts a right-to-left script in the order that it is written in."""

    characters: Location | tuple[str, ...] = ()
    """A file with one on each line, or a list. If the model has one more class, that one is a space."""
    reorder: Literal["bidi", "reverse"] | None = None
    """By Unicode's rules, as in PaddleX; or backwards but for Latin words and numbers, as in PaddleOCR."""

    def apply(self, array: Array, context: Context) -> dict[str, Array]:
        results = super().apply(array, context)
        if self.reorder:
            results["text"] = objects([self._reordered(text.decode()).encode() for text in results["text"]])
        return results

    def _reordered(self, text: str) -> str:
        if self.reorder == "reverse":
            return "".join(reversed(_LEFT_TO_RIGHT_RUN.findall(text)))
        from bidi.algorithm import get_display

        return str(get_display(text))

    def check(self, array: Array, context: Context) -> None:
        if not self.characters:
            raise ValueError(
                "this model comes with no list of its characters; name that file with `characters`"
            )
        super().check(array, context)

"""The step that reads a table's structure from SLANet and its relatives."""

from __future__ import annotations

from typing import Literal

import numpy as np

from tensorgate.runner import Array, objects
from tensorgate.steps import Context, Number, Step

_CELLS = (b"<td>", b"<td", b"<td></td>")


class TableStructure(Step):
    """A table's HTML tags as `structure`, their mean `score`, and the `boxes` of its cells."""

    places = ("output",)
    needs = ("@frame",)

    tags: tuple[str, ...]
    """The model's classes, without the first and the last, which mark the start and the end."""
    cells: str | None = None
    """The tensor with a box for each tag."""
    relative_to: Literal["picture"] | Number = 1
    """The boxes are fractions of the picture, or of a square of this many times its longer side."""
    whole: bool = False
    """Whether they are cut to whole pixels."""

    @property
    def reads(self) -> tuple[str, ...]:
        return (self.cells,) if self.cells else ()

    def apply(self, array: Array, context: Context) -> dict[str, Array]:
        names, last = objects([tag.encode() for tag in ("", *self.tags, "")]), len(self.tags) + 1
        is_cell = np.array([name in _CELLS for name in names])
        structures, scores, boxes = [], [], []
        for row, (classes, frame) in enumerate(zip(array.argmax(2), context.frames, strict=True)):
            ends = np.flatnonzero(classes[1:] == last) + 1
            kept = np.flatnonzero(classes[: ends[0] if len(ends) else None] % last)
            tags = names[classes[kept]]
            structures.append(
                objects([b"<html>", b"<body>", b"<table>", *tags, b"</table>", b"</body>", b"</html>"])
            )
            scores.append(array[row, kept, classes[kept]].mean() if len(kept) else 0)
            if self.cells:
                fractions = context.outputs[self.cells][row, kept[is_cell[classes[kept]]]]
                sides = np.array((frame.width, frame.height))
                sides = (
                    sides if self.relative_to == "picture" else sides.max(keepdims=True) * self.relative_to
                )
                points = fractions.reshape(-1, fractions.shape[1] // 2, 2) * sides
                points = (np.trunc(points) if self.whole else points).astype(np.float32)
                boxes.append(points.reshape(-1, 4) if fractions.shape[1] == 4 else points)
        results = {"structure": objects(structures), "score": np.array(scores, np.float32)}
        return results | ({"boxes": objects(boxes)} if self.cells else {})

    def check(self, array: Array, context: Context) -> None:
        if array.ndim != 3 or array.shape[2] != len(self.tags) + 2:
            raise ValueError(
                f"{len(self.tags)} tags, a start and an end do not fit scores of {list(array.shape)}"
            )

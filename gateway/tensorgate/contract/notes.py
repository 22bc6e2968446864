"""What was done to an input on its way to the model."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from tensorgate.records import Record

NoteKind = Literal[
    "axis", "batch_axis", "cast", "color", "contiguous", "decode", "first_frame", "pages", "reshape",
    "text_to_numbers", "tokenize", "transparency", "transpose", "truncate", "upright",
]  # fmt: skip


@dataclass
class Note(Record):
    """One thing that was done. Clients see its text with `?explain`, and the metrics count its kinds."""

    text: str
    kinds: Sequence[NoteKind] = ()

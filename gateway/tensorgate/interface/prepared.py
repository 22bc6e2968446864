"""A request once it has been decoded into the model's tensors."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from tensorgate.contract.notes import Note
from tensorgate.records import Record
from tensorgate.tensors.dtypes import Tensors


@dataclass(eq=False)
class RequestMeta(Record):
    """All that is known of a decoded request but its values. Bodies that are decoded in bulk share one."""

    rows: int
    outputs: Sequence[str]
    notes: Mapping[str, list[Note]]
    extras: Any = None
    """JSON that the request's protocol needs again for the reply."""
    parse_seconds: float = 0
    steps_seconds: float = 0
    decoded_after_queue: bool = False


@dataclass
class Prepared(Record):
    """A request's tensors. Rows that cannot share a tensor, as pictures of two sizes, get a part each."""

    parts: list[Tensors]
    meta: RequestMeta

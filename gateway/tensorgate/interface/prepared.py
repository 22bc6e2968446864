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
    parameters: Mapping[str, Any] | None = None
    """What the request sets of its outputs' steps, or of a pipeline's stages."""
    runs_alone: bool = False
    """Its inputs do not all have the same rows, so it can be neither batched nor sliced."""
    output_axes: Mapping[str, int] | None = None
    """Where the reply has the batch axis, for the outputs in which that is not the first."""
    json_outputs: Sequence[str] = ()
    index_outputs: Sequence[str] = ()
    """A pipeline's outputs that say which of the request's rows each result belongs to."""


@dataclass
class PagedRequest(Record):
    """A request with a document of several pages. Each is decoded and run as a request of its own."""

    input: str
    files: list[bytes]
    pages: list[tuple[int, int | None, bool]]
    """For each row: its file, its place there or None for a plain picture, and whether that is a PDF."""
    others: Tensors
    """What the other inputs have made, by the model's own names."""
    parameters: Mapping[str, Any]


@dataclass
class Prepared(Record):
    """A request's tensors. Rows that cannot share a tensor, as pictures of two sizes, get a part each."""

    parts: list[Tensors]
    meta: RequestMeta
    paged: PagedRequest | None = None
    """If this is set, there are no parts."""


StepRuns = list[tuple[int, Mapping[str, Any]]]
"""For each stretch of a batch, its number of rows and the parameters that its outputs' steps get."""


def step_runs(metas: Sequence[RequestMeta]) -> StepRuns:
    """Returns one stretch for the whole batch, or one for each request where their parameters differ."""
    first = metas[0].parameters
    if all(meta.parameters == first for meta in metas):
        return [(0, first or {})]
    return [(meta.rows, meta.parameters or {}) for meta in metas]

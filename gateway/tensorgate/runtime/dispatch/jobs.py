"""The two kinds of job in a model's queue: tensors, and bodies that its worker will decode."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from tensorgate.interface.prepared import RequestMeta
from tensorgate.interface.reader import Reader
from tensorgate.runtime.requests import ReplyTo
from tensorgate.runtime.scheduling.queue import Job
from tensorgate.tensors.batches import ALONE
from tensorgate.tensors.dtypes import Array, Tensors, count_rows, row_shapes, tensor_bytes


@dataclass(slots=True, eq=False)
class TensorJob(Job):
    """A decoded request, or a part of one. Its group is the shape of its rows."""

    meta: RequestMeta
    values: Tensors
    index: int | None = None
    """If it is set, `values` holds many jobs that were decoded in bulk, and this is its place among them."""

    @classmethod
    def of(cls, reply_to: ReplyTo, tensors: Tensors, meta: RequestMeta) -> TensorJob:
        rows = count_rows(tensors)
        own = meta if rows == meta.rows else replace(meta, rows=rows)
        group = ALONE if meta.runs_alone else row_shapes(tensors)
        return cls(reply_to, group, rows or 1, tensor_bytes(tensors), own, tensors)

    @property
    def tensors(self) -> Tensors:
        index = self.index
        return self.values if index is None else {name: a[index] for name, a in self.values.items()}


@dataclass(slots=True, eq=False)
class BodyJob(Job):
    """A request that is not decoded yet. Its group is its reader's, and it counts as one row."""

    reader: Reader
    body: Any


def columns_of(jobs: Sequence[TensorJob]) -> dict[str, list[Array]]:
    """Returns the pieces of each of a batch's tensors. Jobs that lie side by side in bulk make one piece."""
    pieces: list[Tensors] = []
    at = 0
    while at < len(jobs):
        first, count = jobs[at], 1
        if (start := first.index) is not None:
            ((name, block),) = first.values.items()
            count = min(len(block) - start, len(jobs) - at)
            last = jobs[at + count - 1]
            count = count if last.values is first.values and last.index == start + count - 1 else 1
            pieces.append({name: block[start : start + count].reshape(count * first.rows, *block.shape[2:])})
        else:
            pieces.append(first.values)
        at += count
    return {name: [piece[name] for piece in pieces] for name in pieces[0]}

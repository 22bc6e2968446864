"""Running a document a few pages at a time, so that memory does not grow with their number."""

import os
import weakref
from dataclasses import dataclass, replace
from functools import lru_cache
from operator import attrgetter

from tensorgate import tuning
from tensorgate.contract.request import Page
from tensorgate.interface.pages import PageBody, read_page
from tensorgate.interface.prepared import PagedRequest, RequestMeta
from tensorgate.interface.reader import Reader
from tensorgate.limits import MAX_TENSOR_BYTES
from tensorgate.runtime.dispatch.split_request import SplitRequest
from tensorgate.runtime.processes.machine import usable_cores
from tensorgate.runtime.requests import BatchResult, ReplyTo, ReplyToWrapper, Target
from tensorgate.worker.channel import shared_memory

_PAGES = Reader(read_page, {}, lambda body: MAX_TENSOR_BYTES, attrgetter("size"))


def run_pages(paged: PagedRequest, meta: RequestMeta, target: Target, reply_to: ReplyTo) -> None:
    """Submits each page to `target`, and answers with their outputs in order."""
    count, at_once = len(paged.pages), min(usable_cores() + 1, tuning.PAGES_AT_ONCE)
    share = sum(map(len, paged.files)) // min(count, at_once)
    shared = lru_cache(maxsize=1)(lambda number: _SharedFile(paged.files[number]))

    def start(parts: dict[int, ReplyTo]) -> None:
        for row, own in parts.items():
            number, index, is_pdf = paged.pages[row]
            page: Page | bytes = paged.files[number]
            if index is not None:
                own = _KeepsFile(own, file := shared(number))
                page = Page(file.path, index, is_pdf)
            others = {
                name: a[row : row + 1] if a.shape[:1] == (count,) else a for name, a in paged.others.items()
            }
            target.submit(
                _PAGES, PageBody(paged.input, page, others, meta.outputs, paged.parameters, share), own
            )

    SplitRequest(_AsAsked(reply_to, meta), count, start, lambda: at_once).advance()


class _SharedFile:
    """A document that codec workers open by a path, so that it is not copied to them for every page."""

    def __init__(self, content: bytes) -> None:
        descriptor = shared_memory(0)
        weakref.finalize(self, os.close, descriptor)
        with open(descriptor, "wb", closefd=False) as file:
            file.write(content)
        self.path = f"/proc/{os.getpid()}/fd/{descriptor}"


@dataclass(slots=True, eq=False)
class _KeepsFile(ReplyToWrapper):
    """Keeps a document open for as long as a worker may be told its path."""

    file: _SharedFile


@dataclass(slots=True, eq=False)
class _AsAsked(ReplyToWrapper):
    """Answers as the whole request asked, and not as its last page did."""

    meta: RequestMeta

    def resolve(self, result: BatchResult, meta: RequestMeta, row: int) -> None:
        timed = replace(self.meta, parse_seconds=meta.parse_seconds, steps_seconds=meta.steps_seconds)
        self.reply_to.resolve(result, timed, row)

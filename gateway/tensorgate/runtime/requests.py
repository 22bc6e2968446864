"""What passes between a protocol and the core. Nothing here costs a task or a lock per request."""

import asyncio
import logging
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from tensorgate.errors import GatewayError, OutOfMemory
from tensorgate.interface.interface import Prepared
from tensorgate.interface.reader import Reader
from tensorgate.observe.spans import DecodeTimes, RunTimes, Span
from tensorgate.runtime.stats import kinds_of
from tensorgate.tensors.dtypes import Array, Tensors, count_rows, row_shapes, total_bytes

_UNREAD, _NO_RUN = DecodeTimes(), RunTimes()


@dataclass(slots=True, eq=False)
class RequestMeta:
    """Everything about a prepared request but its values. Requests that look alike share one."""

    names: tuple[str, ...]
    key: Hashable
    """Requests with equal keys can run together. For a body that is still unread, this is its `Reader`."""
    rows: int
    size: int
    outputs: Sequence[str]
    notes: Mapping[str, list[str]]
    extras: Any = None
    reading: DecodeTimes = _UNREAD
    _kinds: tuple[str, ...] | None = None

    @property
    def kinds(self) -> tuple[str, ...]:
        """Of the normalizations in its notes."""
        if self._kinds is None:
            self._kinds = kinds_of(self.notes)
        return self._kinds

    @classmethod
    def of(cls, tensors: Tensors, prepared: Prepared) -> RequestMeta:
        """`tensors` are one of the prepared parts, or a slice of one."""
        key, rows = row_shapes(tensors), count_rows(tensors)
        size, reading = (
            sum(map(total_bytes, tensors.values())),
            DecodeTimes(prepared.seconds[0], prepared.seconds[1]),
        )
        return cls(
            tuple(tensors), key, rows, size, prepared.outputs, prepared.notes, prepared.extras, reading
        )


@dataclass(slots=True, eq=False)
class BatchResult:
    """The outputs of one run, for every request that was in it."""

    model: str
    version: str
    tensors: Tensors
    requests: int = 1
    alike: bool = False
    """Several requests, each of one row and all of one form."""
    run: RunTimes = _NO_RUN
    memo: list[bytes] | tuple[()] | None = None
    """A protocol that encodes all the rows at once may keep them here."""

    def facts(self, form: RequestMeta) -> dict[str, Any]:
        return {"model": self.model, "version": self.version, "notes": form.notes, "extras": form.extras}

    def trace(self, span: Span, form: RequestMeta) -> None:
        span.facts |= {"model": self.model, "version": self.version, "batched_requests": self.requests}
        span.lay_out(form.reading, self.run)

    def select(self, form: RequestMeta, row: int) -> Tensors:
        if self.requests == 1:
            return {name: self.tensors[name] for name in form.outputs}
        return {name: self.tensors[name][row : row + form.rows] for name in form.outputs}


class ReplyTo(Protocol):
    """Gets exactly one of `resolve` and `reject`, unless it has gone."""

    @property
    def gone(self) -> bool: ...

    @property
    def client(self) -> str:
        """`SENDER:CONNECTION`, where the sender is a key or an address. Empty for the gateway's own calls."""

    @property
    def trace(self) -> Span | None: ...

    def resolve(self, answer: BatchResult, form: RequestMeta, row: int) -> None: ...

    def reject(self, error: GatewayError) -> None: ...


@dataclass(slots=True, eq=False)
class ReplyToWrapper:
    """A caller that stands in for another. A subclass changes what it is there to change."""

    reply_to: ReplyTo

    @property
    def gone(self) -> bool:
        return self.reply_to.gone

    @property
    def client(self) -> str:
        return self.reply_to.client

    @property
    def trace(self) -> Span | None:
        return self.reply_to.trace

    def resolve(self, answer: BatchResult, form: RequestMeta, row: int) -> None:
        self.reply_to.resolve(answer, form, row)

    def reject(self, error: GatewayError) -> None:
        self.reply_to.reject(error)


@dataclass(slots=True, eq=False)
class Job:
    reply_to: ReplyTo
    form: RequestMeta
    values: Any
    """A tensor for each of the form's names, or the unread body. With `place`, many jobs' tensors."""
    place: int | None = None

    @property
    def arrays(self) -> Sequence[Any]:
        return self.values if self.place is None else (self.values[self.place],)


def columns_of(jobs: list[Job]) -> list[Sequence[Array]]:
    """The parts of each of a batch's tensors. Jobs that lie side by side in a block make one part."""
    pieces: list[Sequence[Array]] = []
    at = 0
    while at < len(jobs):
        first, count = jobs[at], 1
        if first.place is not None:
            count = min(len(first.values) - first.place, len(jobs) - at)
            last = jobs[at + count - 1]
            count = count if last.values is first.values and last.place == first.place + count - 1 else 1
        if count > 1:
            assert first.place is not None
            block = first.values[first.place : first.place + count]
            pieces.append((block.reshape(count * block.shape[1], *block.shape[2:]),))
        else:
            pieces.append(first.arrays)
        at += count
    return list(zip(*pieces, strict=True))


class Target(Protocol):
    """Whatever takes requests."""

    def submit(self, reader: Reader, body: Any, reply_to: ReplyTo) -> None: ...


class Admission(NamedTuple):
    """The way in for requests with certain headers."""

    target: Target
    key_name: str | None
    """Stands for the key that they carry, and reveals nothing of it."""


class Endpoint(Target, Protocol):
    """Whatever answers under a name."""

    name: str

    @property
    def ready(self) -> bool: ...

    @property
    def backlogged(self) -> bool: ...

    def for_headers(self, headers: Mapping[str, str]) -> Target: ...

    def describe(self) -> dict[str, Any]: ...


class FutureReply:
    """A caller for code that would rather await its outputs."""

    client = ""
    trace = None

    def __init__(self) -> None:
        self.future: asyncio.Future[Tensors] = asyncio.get_running_loop().create_future()

    @property
    def gone(self) -> bool:
        return self.future.done()

    def resolve(self, answer: BatchResult, form: RequestMeta, row: int) -> None:
        if not self.gone:
            self.future.set_result(answer.select(form, row))

    def reject(self, error: GatewayError) -> None:
        if not self.gone:
            self.future.set_exception(error)


def as_gateway_error(error: Exception) -> GatewayError:
    if isinstance(error, GatewayError):
        return error
    if isinstance(error, MemoryError):
        return OutOfMemory()
    logging.getLogger(__name__).error("unexpected failure", exc_info=error)
    return GatewayError("the gateway failed on this request; its log has the details")

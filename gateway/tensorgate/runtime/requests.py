"""What passes between a protocol and the runtime. Nothing here costs a task or a lock for a request."""

import asyncio
import logging
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Protocol

from tensorgate.errors import GatewayError, OutOfMemory
from tensorgate.interface.prepared import RequestMeta
from tensorgate.interface.reader import Reader
from tensorgate.observe.spans import Span
from tensorgate.runtime.status import EndpointStatus
from tensorgate.tensors.batches import move_rows
from tensorgate.tensors.dtypes import Tensors


@dataclass(slots=True, eq=False)
class BatchResult:
    """The outputs of one run, for every request that was in it."""

    model: str
    version: str
    tensors: Tensors
    requests: int = 1
    is_uniform: bool = False
    """It has several requests, each of one row and all with one `RequestMeta`."""
    model_seconds: float = 0
    steps_seconds: float = 0
    encoded_rows: list[bytes] | None = None
    """Every request's reply, where a protocol has written them all at once. Empty if it could not."""

    def select(self, meta: RequestMeta, row: int) -> Tensors:
        """Returns the outputs of the request whose rows begin at `row`, as its client gets them."""
        outputs = self.rows_of(meta, row)
        if axes := meta.output_axes:
            return {name: move_rows(array, 0, axes.get(name, 0)) for name, array in outputs.items()}
        return outputs

    def rows_of(self, meta: RequestMeta, row: int) -> Tensors:
        if self.requests == 1:
            return {name: self.tensors[name] for name in meta.outputs}
        return {name: self.tensors[name][row : row + meta.rows] for name in meta.outputs}

    def trace(self, span: Span, meta: RequestMeta) -> None:
        span.attributes |= {"model": self.model, "version": self.version, "batched_requests": self.requests}
        decoding = [("parse", meta.parse_seconds), ("steps", meta.steps_seconds)]
        running = [("model", self.model_seconds), ("output-steps", self.steps_seconds)]
        running = [stage for stage in running if stage[1]]
        span.lay_out(*(([], decoding + running) if meta.decoded_after_queue else (decoding, running)))


class ReplyTo(Protocol):
    """Receives a request's outcome: exactly one call of `resolve` or `reject`."""

    @property
    def gone(self) -> bool:
        """Whether no one waits any more. Queued work is then rejected with `ClientLeft`, and not run."""

    @property
    def client(self) -> str:
        """Who sent it, as `KEY_OR_ADDRESS:CONNECTION`. It is empty for the gateway's own calls."""

    @property
    def trace(self) -> Span | None: ...

    def resolve(self, result: BatchResult, meta: RequestMeta, row: int) -> None: ...

    def reject(self, error: GatewayError) -> None: ...


@dataclass(slots=True, eq=False)
class ReplyToWrapper:
    """Passes everything on to another `ReplyTo`. Deadlines, fallbacks and the like override a part."""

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

    def resolve(self, result: BatchResult, meta: RequestMeta, row: int) -> None:
        self.reply_to.resolve(result, meta, row)

    def reject(self, error: GatewayError) -> None:
        self.reply_to.reject(error)


class FutureReply:
    """A `ReplyTo` for code that would rather await its outputs."""

    client = ""
    trace = None

    def __init__(self) -> None:
        self.future: asyncio.Future[Tensors] = asyncio.get_running_loop().create_future()

    @property
    def gone(self) -> bool:
        return self.future.done()

    def resolve(self, result: BatchResult, meta: RequestMeta, row: int) -> None:
        if not self.gone:
            self.future.set_result(result.select(meta, row))

    def reject(self, error: GatewayError) -> None:
        if not self.gone:
            self.future.set_exception(error)


class Target(Protocol):
    """Anything that takes requests."""

    def submit(self, reader: Reader, body: Any, reply_to: ReplyTo) -> None: ...


class Endpoint(Target, Protocol):
    """Anything that answers under a name: a model, one of its versions, a route or a pipeline."""

    name: str

    @property
    def ready(self) -> bool:
        """Whether a request would be answered, perhaps after a load."""

    @property
    def backlogged(self) -> bool:
        """Whether more than a batch is waiting."""

    def status(self) -> EndpointStatus: ...

    def for_headers(self, headers: Mapping[str, str]) -> Target:
        """Returns what takes the requests that have these headers."""
        return self


def as_gateway_error(error: Exception) -> GatewayError:
    """Returns what a client may be told of an exception. An unexpected one goes to the log."""
    if isinstance(error, GatewayError):
        return error
    if isinstance(error, MemoryError):
        return OutOfMemory()
    logging.getLogger(__name__).error("unexpected failure", exc_info=error)
    return GatewayError("the gateway failed on this request; its log has the details")

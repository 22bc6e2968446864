"""Turning a batch's result into one request's reply, for HTTP and gRPC alike."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from time import perf_counter
from typing import Any

from tensorgate import tuning
from tensorgate.errors import GatewayError
from tensorgate.interface.prepared import RequestMeta
from tensorgate.interface.reader import Reader
from tensorgate.observe.request_record import RequestRecord
from tensorgate.records import Record, import_string
from tensorgate.runtime.dispatch.placement import Place, place_of_reply
from tensorgate.runtime.processes.codec_pool import CodecPool
from tensorgate.runtime.requests import BatchResult, as_gateway_error
from tensorgate.tensors.dtypes import Tensors, tensor_bytes


@dataclass
class ReplyMeta(Record):
    """All that a reply is written from, but its tensors."""

    model: str
    version: str
    request: RequestMeta
    options: Mapping[str, Any]


@dataclass(frozen=True, slots=True)
class WireFormat:
    """How a request is read and answered, as its protocol and its headers say."""

    reader: Reader
    write: Callable[[ReplyMeta, Tensors], Any]
    """It is a module-level function, since a large reply is written in a codec worker."""
    options: Mapping[str, Any] = field(default_factory=dict)
    is_binary: Callable[[ReplyMeta], bool] = lambda meta: False
    write_rows: Callable[[BatchResult, RequestMeta], list[bytes]] | None = None
    """Writes the replies to every request of a uniform batch at once, or none if it cannot."""
    slowness: int = 1
    """How many times longer than JSON this format takes to write."""
    is_heavy: bool = False
    """Whether it is too slow for the event loop, however small the outputs are."""


class Responder(RequestRecord):
    """The `ReplyTo` of a client's request. A transport supplies the ways to send."""

    __slots__ = ("_codecs", "wire")
    wire: WireFormat

    def __init__(self, codecs: CodecPool) -> None:
        super().__init__()
        self._codecs = codecs

    @property
    def gone(self) -> bool:
        raise NotImplementedError

    def reject(self, error: GatewayError) -> None:
        raise NotImplementedError

    def send_written(self, reply: Any) -> None:
        """Sends what the wire format's `write` has made."""
        raise NotImplementedError

    def send_plain(self, reply: bytes) -> None:
        """Sends one of the replies that its `write_rows` has made."""
        raise NotImplementedError

    def resolve(self, result: BatchResult, meta: RequestMeta, row: int) -> None:
        if (write_rows := self.wire.write_rows) and result.is_uniform and not self.trace:
            if result.encoded_rows is None:
                started = perf_counter()
                is_quick = place_of_reply(tensor_bytes(result.tensors)) is Place.EVENT_LOOP
                result.encoded_rows = write_rows(result, meta) if is_quick else []
                self.count_encoding(result.model, result.version, started)
            if result.encoded_rows:
                self.send_plain(result.encoded_rows[row])
                return
        if not self.gone:
            self._write_alone(result, meta, row)

    def _write_alone(self, result: BatchResult, meta: RequestMeta, row: int) -> None:
        if self.trace is not None:
            result.trace(self.trace, meta)
        wire, tensors, started = self.wire, result.select(meta, row), perf_counter()
        reply = ReplyMeta(result.model, result.version, meta, wire.options)

        def done(written: Any) -> None:
            self.count_encoding(reply.model, reply.version, started)
            if isinstance(written, Exception):
                self.reject(as_gateway_error(written))
            else:
                self.send_written(written)

        cost = tensor_bytes(tensors) * wire.slowness
        if wire.is_heavy or place_of_reply(cost, wire.is_binary(reply)) is Place.CODEC_WORKER:
            kind = (reply.model, cost > tuning.LARGE_WORK_BYTES)
            self._codecs.submit(None, "run", (import_string(wire.write), reply, tensors), done, kind=kind)
            return
        try:
            written = wire.write(reply, tensors)
        except Exception as error:
            written = error
        done(written)

"""Turning an answer into a reply, for HTTP and gRPC alike."""

from collections.abc import Callable, Mapping
from time import perf_counter
from typing import Any, Protocol

from tensorgate.errors import GatewayError
from tensorgate.observe.request_record import RequestRecord
from tensorgate.runtime.processes.codec_pool import CodecPool
from tensorgate.runtime.requests import BatchResult, RequestMeta
from tensorgate.tensors.dtypes import Tensors

Facts = dict[str, Any]
"""The `model` and `version` that answered, the `notes` and `extras` of the request, and its options."""
WriteRows = Callable[[BatchResult, RequestMeta], list[bytes] | tuple[()]]
"""Writes the replies to every one-row request of a batch at once, if that is quick."""


class Writer(Protocol):
    """How one request's reply is to be written."""

    @property
    def write(self) -> Callable[[Facts, Tensors], Any]: ...

    @property
    def options(self) -> Mapping[str, Any]: ...

    @property
    def is_binary(self) -> Callable[[Facts], bool]: ...

    @property
    def write_rows(self) -> WriteRows | None: ...


class Responder(RequestRecord):
    __slots__ = ("_codecs", "writer")
    writer: Writer

    def __init__(self, codecs: CodecPool) -> None:
        super().__init__()
        self._codecs = codecs

    @property
    def gone(self) -> bool:
        raise NotImplementedError

    def reject(self, error: GatewayError) -> None:
        raise NotImplementedError

    def send_written(self, reply: Any) -> None:
        """What the writer's `write` has made."""
        raise NotImplementedError

    def send_plain(self, reply: bytes) -> None:
        """One of the replies of its `write_rows`."""
        raise NotImplementedError

    def resolve(self, answer: BatchResult, form: RequestMeta, row: int) -> None:
        write_rows = self.writer.write_rows
        if (
            write_rows
            and not self.trace
            and (written := answer.memo or self._write_all(write_rows, answer, form))
        ):
            self.send_plain(written[row])
        elif not self.gone:
            self._write_alone(answer, form, row)

    def _write_all(self, write: WriteRows, answer: BatchResult, form: RequestMeta) -> list[bytes] | tuple[()]:
        """The replies for a whole batch of alike requests. The others find them as its `memo`."""
        if answer.alike and answer.memo is None:
            started = perf_counter()
            answer.memo = write(answer, form)
            self.count_encoding(answer.model, answer.version, started)
        return answer.memo or ()

    def _write_alone(self, answer: BatchResult, form: RequestMeta, row: int) -> None:
        if self.trace is not None:
            answer.trace(self.trace, form)
        model, version, started = answer.model, answer.version, perf_counter()

        def done(reply: Any) -> None:
            self.count_encoding(model, version, started)
            if isinstance(reply, GatewayError):
                self.reject(reply)
            else:
                self.send_written(reply)

        writer = self.writer
        facts = {**answer.facts(form), **writer.options}
        self._codecs.write(writer.write, facts, answer.select(form, row), writer.is_binary(facts), done)

"""Reading a request's body: on the event loop if that is quick, and otherwise in a codec worker."""

from collections.abc import Callable
from typing import Any

from tensorgate.contract.request import Request
from tensorgate.errors import WorkerDied
from tensorgate.interface.interface import Interface, Prepared
from tensorgate.interface.reader import Reader, prepare_body
from tensorgate.runtime.processes.codec_pool import (
    INLINE_BYTES,
    LARGE_BYTES,
    CodecPool,
    InterfaceRef,
    import_string,
)
from tensorgate.runtime.requests import ReplyTo, as_gateway_error


class BodyDecoder:
    def __init__(self, interface: Interface, codecs: CodecPool) -> None:
        self.shared = InterfaceRef(interface)
        self.waiting = self.waiting_bytes = 0
        self._interface = interface
        self._codecs = codecs

    def is_heavy(self, reader: Reader, body: Any) -> bool:
        return self._interface.heavy_inputs or reader.cost(body) > INLINE_BYTES

    def read_here(self, reader: Reader, body: Any, reply_to: ReplyTo) -> tuple[Request, Prepared] | None:
        """None if the caller has been refused."""
        try:
            return prepare_body(reader.read, reader.options, body, self._interface)
        except Exception as error:
            reply_to.reject(as_gateway_error(error))
            return None

    def read_in_codec(
        self, reader: Reader, body: Any, reply_to: ReplyTo, start: Callable[[Prepared, ReplyTo], object]
    ) -> None:
        size = reader.size(body)

        def done(result: Any) -> None:
            self.waiting -= 1
            self.waiting_bytes -= size
            if isinstance(result, WorkerDied):
                reply_to.reject(WorkerDied("the worker that read the body died, perhaps for want of memory"))
            elif isinstance(result, Exception):
                reply_to.reject(as_gateway_error(result))
            elif result is not None:
                start(Prepared(*result), reply_to)

        self.waiting += 1
        self.waiting_bytes += size
        arguments = (import_string(reader.read), reader.options, body)
        self._codecs.submit(
            self.shared, "prepare", arguments, done, reply_to, reader.cost(body) > LARGE_BYTES
        )

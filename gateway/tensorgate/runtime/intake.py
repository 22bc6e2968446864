"""Reading a request's body: on the event loop if that is quick, and otherwise in a codec worker."""

from collections.abc import Callable
from typing import Any

from tensorgate.contract.request import Request
from tensorgate.errors import WorkerDied
from tensorgate.interface.interface import Interface, Prepared
from tensorgate.interface.reader import Reader, prepare_body
from tensorgate.runtime.calls import Caller, as_gateway_error
from tensorgate.runtime.codecs import INLINE_BYTES, LARGE_BYTES, Codecs, Shared, import_string


class Intake:
    def __init__(self, interface: Interface, codecs: Codecs) -> None:
        self.shared = Shared(interface)
        self.waiting = self.waiting_bytes = 0
        self._interface = interface
        self._codecs = codecs

    def is_heavy(self, reader: Reader, body: Any) -> bool:
        return self._interface.heavy_inputs or reader.cost(body) > INLINE_BYTES

    def read_here(self, reader: Reader, body: Any, caller: Caller) -> tuple[Request, Prepared] | None:
        """None if the caller has been refused."""
        try:
            return prepare_body(reader.read, reader.options, body, self._interface)
        except Exception as error:
            caller.reject(as_gateway_error(error))
            return None

    def read_in_codec(
        self, reader: Reader, body: Any, caller: Caller, start: Callable[[Prepared, Caller], object]
    ) -> None:
        size = reader.size(body)

        def done(result: Any) -> None:
            self.waiting -= 1
            self.waiting_bytes -= size
            if isinstance(result, WorkerDied):
                caller.reject(WorkerDied("the worker that read the body died, perhaps for want of memory"))
            elif isinstance(result, Exception):
                caller.reject(as_gateway_error(result))
            elif result is not None:
                start(Prepared(*result), caller)

        self.waiting += 1
        self.waiting_bytes += size
        arguments = (import_string(reader.read), reader.options, body)
        self._codecs.submit(self.shared, "prepare", arguments, done, caller, reader.cost(body) > LARGE_BYTES)

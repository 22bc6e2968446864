"""Decoding a request's body on the event loop, or in a codec worker."""

from collections.abc import Callable
from typing import Any

from tensorgate import tuning
from tensorgate.contract.request import Request
from tensorgate.errors import WorkerDied
from tensorgate.interface.interface import Interface
from tensorgate.interface.prepared import Prepared
from tensorgate.interface.reader import Reader, prepare_body
from tensorgate.limits import TooManyPixels, pixel_allowance
from tensorgate.records import import_string
from tensorgate.runtime.processes.codec_pool import CodecPool, InterfaceRef
from tensorgate.runtime.requests import ReplyTo, as_gateway_error


class BodyDecoder:
    """Decodes the bodies of one model or pipeline, and rejects those that do not fit."""

    def __init__(self, interface: Interface, codecs: CodecPool) -> None:
        self.ref = InterfaceRef(interface)
        self.waiting = self.waiting_bytes = 0
        """These count the bodies that the codec pool has."""
        self._codecs = codecs

    def decode_here(
        self, reader: Reader, body: Any, reply_to: ReplyTo, otherwise: Callable[[Prepared, ReplyTo], object]
    ) -> tuple[Request, Prepared] | None:
        """Returns None for a body that is refused, or that a codec worker decodes for `otherwise`."""
        allowance = pixel_allowance.set(0)  # a small file may hold a large picture
        try:
            return prepare_body(reader.read, reader.options, body, self.ref.interface)
        except TooManyPixels:
            self.decode_in_codec_worker(reader, body, reply_to, otherwise)
        except Exception as error:
            reply_to.reject(as_gateway_error(error))
        finally:
            pixel_allowance.reset(allowance)
        return None

    def decode_in_codec_worker(
        self, reader: Reader, body: Any, reply_to: ReplyTo, then: Callable[[Prepared, ReplyTo], object]
    ) -> None:
        size, is_large = reader.size(body), reader.cost(body) > tuning.LARGE_WORK_BYTES

        def done(result: Prepared | Exception) -> None:
            self.waiting -= 1
            self.waiting_bytes -= size
            if isinstance(result, WorkerDied):
                reply_to.reject(WorkerDied("the worker that read the body died, perhaps for want of memory"))
            elif isinstance(result, Exception):
                reply_to.reject(as_gateway_error(result))
            else:
                then(result, reply_to)

        self.waiting += 1
        self.waiting_bytes += size
        arguments = (import_string(reader.read), reader.options, body)
        self._codecs.submit(self.ref, "prepare", arguments, done, reply_to, is_large)

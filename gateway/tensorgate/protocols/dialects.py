"""Which dialect a predict URL speaks, and how its body is received."""

import io
from functools import lru_cache

from starlette.requests import Request as HttpRequest

from tensorgate.errors import BadRequest, OutOfMemory, TooLarge, quote
from tensorgate.formats.compressed import read_compressed
from tensorgate.interface.reader import Reader
from tensorgate.limits import MAX_TENSOR_BYTES
from tensorgate.protocols import v1
from tensorgate.protocols.http import Dialect, Headers
from tensorgate.protocols.paddle import pipeline
from tensorgate.protocols.responder import WireFormat
from tensorgate.protocols.rest import dialect as native
from tensorgate.protocols.v2 import rest as v2
from tensorgate.records import import_string
from tensorgate.runtime.gateway import Gateway

# Paddle Serving's /NAME/METHOD matches almost anything, so it comes last.
_DIALECTS = (native.DIALECT, v2.DIALECT, v1.DIALECT, pipeline.DIALECT)


def find_dialect(path: str) -> tuple[Dialect, str, str | None] | None:
    """Returns the dialect of a predict URL, with the name and the version that it asks for."""
    for dialect in _DIALECTS:
        if match := dialect.path.fullmatch(path):
            return dialect, match["name"], match.groupdict().get("version")
    return None


def reader_for(wire: WireFormat, headers: Headers, max_body: int) -> Reader:
    """Returns the wire format's reader, behind decompression if the headers ask for that."""
    encoding = headers.get("content-encoding", "identity").lower()
    if encoding in ("gzip", "deflate"):
        return _inflating(wire.reader, max_body)
    if encoding != "identity":
        raise BadRequest(f"the Content-Encoding {quote(encoding)} is not read; use gzip or deflate")
    return wire.reader


async def receive_body(gateway: Gateway, request: HttpRequest) -> bytes:
    body = io.BytesIO()
    try:
        async for chunk in request.stream():
            check_body_size(gateway, body.tell() + len(chunk))
            body.write(chunk)
    except MemoryError:
        raise OutOfMemory from None
    return body.getvalue()


def check_body_size(gateway: Gateway, size: int) -> None:
    if size > (limit := gateway.config.server.max_body):
        raise TooLarge(f"the body is larger than {limit.human_readable()}, the limit (`server.max_body`)")


@lru_cache(maxsize=256)
def _inflating(reader: Reader, limit: int) -> Reader:
    """Wraps a reader. A small body may inflate to a large one, so none is read on the event loop."""
    options = {**reader.options, "inner": import_string(reader.read), "limit": str(int(limit))}
    return Reader(read_compressed, options, lambda body: MAX_TENSOR_BYTES)

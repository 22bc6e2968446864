"""Which dialect a predict URL speaks, and the plan for a request in it."""

import io
from functools import lru_cache

from starlette.requests import Request as HttpRequest

from tensorgate.errors import BadRequest, OutOfMemory, TooLarge, quote
from tensorgate.formats.compressed import read_compressed
from tensorgate.interface.reader import Reader
from tensorgate.limits import MAX_TENSOR_BYTES
from tensorgate.protocols import v1
from tensorgate.protocols.http import Dialect, Headers, RequestPlan
from tensorgate.protocols.paddle import pipeline
from tensorgate.protocols.rest import dialect as native
from tensorgate.protocols.v2 import rest as v2
from tensorgate.runtime.gateway import Gateway
from tensorgate.runtime.processes.codec_pool import import_string
from tensorgate.runtime.requests import Admission

# Paddle Serving's /NAME/METHOD matches almost anything, so it comes last.
_DIALECTS = (native.DIALECT, v2.DIALECT, v1.DIALECT, pipeline.DIALECT)


def find_dialect(path: str) -> tuple[Dialect, str, str | None] | None:
    """With the name and the version that the path asks for."""
    for dialect in _DIALECTS:
        if match := dialect.path.fullmatch(path):
            return dialect, match["name"], match.groupdict().get("version")
    return None


def plan_request(
    gateway: Gateway, name: str, admission: Admission, dialect: Dialect, query: str, headers: Headers
) -> RequestPlan:
    check_body_size(gateway, int(headers.get("content-length", 0)))
    wire = dialect.negotiate(query, headers)
    reader, encoding = wire.reader, headers.get("content-encoding", "identity").lower()
    if encoding in ("gzip", "deflate"):
        reader = _inflating(reader, gateway.config.server.max_body)
    elif encoding != "identity":
        raise BadRequest(f"the Content-Encoding {quote(encoding)} is not read; use gzip or deflate")
    watch = gateway.observer.watch(name, dialect.name, headers)
    return RequestPlan(admission.target, reader, wire, dialect, watch, admission.key_name)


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
    """A small body may inflate to a large one, so none is read on the event loop."""
    options = {**reader.options, "inner": import_string(reader.read), "limit": str(int(limit))}
    return Reader(read_compressed, options, lambda body: MAX_TENSOR_BYTES)

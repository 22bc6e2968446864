"""A predict request over HTTP, in any dialect. The ASGI route and the fast path are transports onto this."""

import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any

from starlette.requests import Request
from starlette.responses import Response

from tensorgate.errors import GatewayError
from tensorgate.formats.json_values import dumps
from tensorgate.interface.reader import Reader
from tensorgate.observe.request_record import RecordingOptions
from tensorgate.protocols.responder import Responder, WireFormat
from tensorgate.runtime.processes.codec_pool import CodecPool
from tensorgate.runtime.requests import Endpoint, Target
from tensorgate.runtime.status import EndpointStatus

JSON = "application/json"
LIMITED_KEY = "tensorgate.limited_key"
"""This entry of an ASGI scope says whether the request's key is only for some models."""

Headers = Mapping[str, str]
Reply = tuple[Headers, bytes]

_ERROR_HEADERS = {401: {"www-authenticate": "Bearer"}, 429: {"retry-after": "1"}, 503: {"retry-after": "1"}}


def json_response(content: Any, ok: bool = True) -> Response:
    return Response(
        dumps(content), 200 if ok else 503, None if ok else {"retry-after": "1"}, "application/json"
    )


def status_for(request: Request, endpoint: Endpoint) -> EndpointStatus:
    """Returns an endpoint's status as this request's key may see it. A limited key learns no other names."""
    status = endpoint.status()
    if not request.scope.get(LIMITED_KEY):
        return status
    if status.kind == "model":
        return replace(status, reload_error=None)
    return EndpointStatus(status.name, status.kind, status.state, status.contract)


def write_error(error: GatewayError) -> tuple[int, Headers, bytes]:
    message = error.message
    while len(body := dumps({"error": message, "code": error.code})) >= 1000:  # escapes make text longer
        message = message[:-100]
    return error.status, {"content-type": JSON, **_ERROR_HEADERS.get(error.status, {})}, body


@dataclass(frozen=True)
class Dialect:
    """One HTTP protocol: its predict URL, and the wire format that a query and headers ask for."""

    name: str
    path: re.Pattern[str]
    """It has the groups `name` and `version`."""
    negotiate: Callable[[Mapping[str, str], Headers], WireFormat]
    write_error: Callable[[GatewayError], tuple[int, Headers, bytes]] = write_error
    query_keys: Collection[str] = ()
    """What it reads from a URL's query itself. Any other key there is a parameter for the model."""


@dataclass(frozen=True, slots=True)
class RequestPlan:
    """All that a request's head decides. It holds for every request with the same head."""

    target: Target
    reader: Reader
    wire: WireFormat
    dialect: Dialect
    recording: RecordingOptions
    key_name: str | None


class HttpResponder(Responder):
    """The responder of an HTTP request."""

    __slots__ = ("gone", "peer", "plan")
    plan: RequestPlan
    gone: bool

    def __init__(self, peer: tuple[str, int] | None, codecs: CodecPool) -> None:
        super().__init__(codecs)
        self.peer = peer or ("", 0)
        self.gone = False

    @property
    def client(self) -> str:
        return f"{self.plan.key_name or self.peer[0]}:{self.peer[1]}"

    def send_plain(self, body: bytes) -> None:
        self.send(200, {"content-type": JSON, **self.end()}, body)

    def send(self, status: int, headers: Headers, body: bytes) -> None:
        raise NotImplementedError

    def reject(self, error: GatewayError) -> None:
        status, headers, body = self.plan.dialect.write_error(error)
        self.send(status, {**headers, **self.end(error)}, body)

    def send_written(self, reply: Reply) -> None:
        if reply[0]:
            self.send(200, {**reply[0], **self.end()}, reply[1])
        else:
            self.send_plain(reply[1])

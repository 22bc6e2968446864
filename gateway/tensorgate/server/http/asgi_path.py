"""uvicorn's HTTP protocol, for the requests that the fast path does not take."""

from typing import Any, Protocol

import httptools
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol, RequestResponseCycle

from tensorgate.errors import BadRequest, GatewayError, HeadTooLarge
from tensorgate.limits import MAX_HEAD_BYTES


class Owner(Protocol):
    """The connection that holds the socket, and feeds this protocol."""

    def arrived(self) -> None: ...

    def reject_connection(self, error: GatewayError) -> None: ...

    def close_after_reply(self) -> bool: ...


def head_too_large() -> GatewayError:
    return HeadTooLarge(f"the URL and headers are larger than {MAX_HEAD_BYTES >> 10} KiB, the limit")


class AsgiPath(HttpToolsProtocol):
    owner: Owner

    def __init__(self, **uvicorn: Any) -> None:
        super().__init__(**uvicorn)
        self.in_message = self.in_head = False
        self.running: RequestResponseCycle | None = None
        """The request that the app has. `cycle` is the last that was parsed, and may wait behind it."""
        self._fault: GatewayError | None = None
        self._has_ended = False

    def data_received(self, data: bytes | memoryview) -> None:
        self._unset_keepalive_if_required()
        while data and not (self._fault or self._has_ended):
            try:
                self.parser.feed_data(data)
                return
            except httptools.HttpParserError:
                self._fault = self._fault or BadRequest("the request is not valid HTTP/1.1")
                self.end_input()
            except httptools.HttpParserUpgrade as upgrade:
                data = self._without_upgrade() + data[upgrade.args[0] :]

    def _without_upgrade(self) -> bytes:
        """Returns the head to parse again. After an offer of HTTP/2, httptools does not read the body."""
        line = b"%b %b HTTP/%b" % (
            self.parser.get_method(),
            self.url,
            self.parser.get_http_version().encode(),
        )
        fields = [b"%b: %b" % field for field in self.headers if field[0] != b"upgrade"]
        self.parser = httptools.HttpRequestParser(self)
        self.parser.set_dangerous_leniencies(lenient_data_after_close=True)  # as uvicorn's own has
        return b"\r\n".join([line, *fields, b"", b""])

    def on_message_begin(self) -> None:
        self.in_message = self.in_head = True
        super().on_message_begin()

    def on_headers_complete(self) -> None:
        hosts = sum(name == b"host" for name, _ in self.headers)
        if len(self.url) + sum(len(name) + len(value) + 4 for name, value in self.headers) > MAX_HEAD_BYTES:
            self._fault = head_too_large()
        elif hosts > 1 or (not hosts and self.parser.get_http_version() == "1.1"):
            self._fault = BadRequest("a request needs exactly one Host header")
        elif self.parser.get_method() == b"CONNECT":
            self._fault = BadRequest("the gateway is no proxy, and does not take CONNECT")
        if self._fault:
            raise self._fault  # it comes back as a parser error
        if not self.parser.should_upgrade():
            super().on_headers_complete()
            self.in_head = False

    def on_message_complete(self) -> None:
        if not self.in_head:
            self.in_message = False
            self.owner.arrived()
            super().on_message_complete()

    def _start_asgi_task(self, cycle: RequestResponseCycle, app: Any) -> None:
        self.running = cycle
        super()._start_asgi_task(cycle, app)

    def on_response_complete(self) -> None:
        super().on_response_complete()
        if self._has_ended and not self.is_answering:
            self._finish()

    @property
    def is_answering(self) -> bool:
        running = self.running
        return bool(self.pipeline) or not (
            running is None or running.response_complete or running.disconnected
        )

    def hand_back(self) -> bool:
        """Whether uvicorn is between requests. If so, it stops watching the connection."""
        if self.in_message or self._has_ended or self.is_answering:
            return False
        self._unset_keepalive_if_required()
        return True

    def end_input(self) -> None:
        """Notes that no further request can be read. The whole ones are answered before the close."""
        self._has_ended = True
        if self.in_message and not self.in_head:
            if self.pipeline:
                self.pipeline.popleft()
            else:
                self.disconnect()
        self.owner.arrived()
        if not self.is_answering:
            self._finish()

    def _finish(self) -> None:
        if self._fault:
            self.owner.reject_connection(self._fault)
        else:
            self.transport.close()

    def disconnect(self) -> None:
        """Keeps the app from writing any more."""
        self.pipeline.clear()
        if self.running is not None:
            self.running.disconnected = True
            self.running.message_event.set()

    def connection_lost(self, exc: Exception | None) -> None:
        self.disconnect()
        super().connection_lost(exc)

    def shutdown(self) -> None:
        if not self.owner.close_after_reply():
            super().shutdown()

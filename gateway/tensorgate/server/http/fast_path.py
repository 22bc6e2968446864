"""The fast path: predict requests go from the socket to the runtime with no ASGI task.

It takes only plain requests that are already admitted. Everything else, from a chunked body to a
refused key, goes to uvicorn's own parser and the ASGI app, on the same connection.
"""

import asyncio
from collections.abc import Mapping
from typing import Any, cast

import numpy as np
from uvicorn.protocols.http.httptools_impl import STATUS_LINE

from tensorgate.errors import ClientLeft, GatewayError, OutOfMemory
from tensorgate.limits import MAX_HEAD_BYTES
from tensorgate.observe.request_record import new_id
from tensorgate.protocols.http import HttpResponder, write_error
from tensorgate.server.http.asgi_path import AsgiPath, head_too_large
from tensorgate.server.http.connection_limits import ConnectionLimits
from tensorgate.server.http.half_close import HalfClosed
from tensorgate.server.http.request_head import HeadParser

_IDLE, _BODY, _ANSWERING, _STALLED, _ASGI, _LEAVING = range(6)
_OK_JSON = (
    b"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\nx-request-id: %b-%%d\r\n"
    b"date: %%b\r\ncontent-length: %%d\r\n\r\n%%b"
)
_MAX_BACKLOG_BYTES = 1 << 20
_MAX_COPIED_BYTES = 1 << 16
# Closing while a client still sends would reset the connection, and it would never read why.
_LINGER_SECONDS = 1


class FastPathProtocol(AsgiPath):
    """The protocol that uvicorn makes for a connection. It hands the socket to an `HttpConnection`."""

    def __init__(self, head_parser: HeadParser, limits: ConnectionLimits, **uvicorn: Any) -> None:
        super().__init__(**uvicorn)
        self._head_parser = head_parser
        self._limits = limits

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self.owner = connection = HttpConnection(self, self._head_parser, self._limits, transport)
        transport.set_protocol(connection)
        self._limits.enter(connection)


class HttpConnection(asyncio.Protocol, HttpResponder):
    """One client's connection. It receives the socket's bytes, and answers its one request in flight."""

    __slots__ = (
        *("_backlog", "_chunks", "_closing", "_has_ended", "_head_parser", "_known", "_missing", "_ok_json"),
        *("_replies", "_server", "_needs_slow_reply", "_state", "_unsent", "_uvicorn", "_write"),
        *("active", "limits", "transport"),
    )

    def __init__(
        self,
        uvicorn: FastPathProtocol,
        head_parser: HeadParser,
        limits: ConnectionLimits,
        transport: asyncio.Transport,
    ) -> None:
        HttpResponder.__init__(self, uvicorn.client, head_parser.admission.gateway.codecs)
        self.limits = limits
        self.transport = transport
        self.active = True
        self._uvicorn = uvicorn
        self._server = uvicorn.server_state
        """uvicorn's shared state, whose one default header is the Date."""
        self._head_parser = head_parser
        self._known = head_parser.known
        self._write = transport.write
        self._ok_json = _OK_JSON % new_id().encode()
        self._state = _IDLE
        self._chunks: list[bytes] = []
        self._missing = self._unsent = self._replies = 0
        self._backlog = bytearray()
        self._needs_slow_reply = False
        """Something other than waiting for the next request follows the current reply."""
        self._closing = False
        self._has_ended = False
        """The client will send no more."""

    def data_received(self, data: bytes) -> None:
        if self._state and not self._is_free_after(data):
            return
        head, separator, body = data.partition(b"\r\n\r\n")
        parsed = (self._known.get(head) or self._head_parser.parse(head)) if separator else None
        if parsed is None:
            self._state = _ASGI
            self._feed_uvicorn(data)
            return
        plan, size = parsed
        self.plan, self.wire = plan, plan.wire
        if len(body) == size:
            self._state = _ANSWERING
            self.begin(plan.recording)
            plan.target.submit(plan.reader, body, self)
        elif size - len(body) > _MAX_COPIED_BYTES:
            self._state = _BODY
            try:
                self.transport.set_protocol(_LargeBody(self, body, size))
                self.limits.arriving(self, len(body))
            except MemoryError:
                self.reject_connection(OutOfMemory())
        else:
            self._state, self._missing = _BODY, size
            self._add_to_body(body)

    def _is_free_after(self, data: bytes) -> bool:
        """Deals with data that arrives in the middle of something, unless that has just ended."""
        if self._state == _BODY:
            self._add_to_body(data)
        elif self._state == _LEAVING:
            pass
        elif self._state != _ASGI:
            self._keep_for_later(data)
        elif not self._uvicorn.hand_back() or self._uvicorn.flow.write_paused:
            self._feed_uvicorn(data)
        else:
            return True
        return False

    def _feed_uvicorn(self, data: bytes) -> None:
        uvicorn, self.active = self._uvicorn, True
        size = self.limits.arriving(self, len(data))
        began_in_head = uvicorn.in_head
        uvicorn.data_received(data)
        if not uvicorn.in_message:
            self.limits.arrived(self)
        elif self.limits.arriving(self, 0) == size > MAX_HEAD_BYTES and began_in_head and uvicorn.in_head:
            self.reject_connection(head_too_large())

    def _add_to_body(self, data: bytes) -> None:
        self.active = True
        if len(data) > self._missing:
            self._keep_for_later(data[self._missing :])
            data = data[: self._missing]
        self._chunks.append(data)
        self._missing -= len(data)
        if self._missing:
            self.limits.arriving(self, len(data))
        else:
            body = b"".join(self._chunks)
            self._chunks.clear()
            self.submit(body)

    def submit(self, body: bytes | memoryview) -> None:
        self._state = _ANSWERING
        self.limits.arrived(self)
        self.begin(self.plan.recording)
        try:
            self._head_parser.admission.access.check_again(self.plan.key_name)
        except GatewayError as error:
            self.reject(error)
        else:
            self.plan.target.submit(self.plan.reader, body, self)

    def arrived(self) -> None:
        self.limits.arrived(self)

    def _keep_for_later(self, data: bytes) -> None:
        self._needs_slow_reply = True
        self._backlog += data
        if len(self._backlog) > _MAX_BACKLOG_BYTES:
            self._uvicorn.flow.pause_reading()

    def send_plain(self, body: bytes) -> None:
        if self._needs_slow_reply or len(body) > _MAX_COPIED_BYTES or not self.recording.is_plain:
            super().send_plain(body)
        else:
            self._state = _IDLE
            self.active = True
            self.count_answer()
            self._replies += 1
            self._write(self._ok_json % (self._replies, self._server.default_headers[0][1], len(body), body))

    def send(self, status: int, headers: Mapping[str, str], body: bytes) -> None:
        if self.gone or self.transport.is_closing():
            return
        self._state = _STALLED
        self.active = True
        self._write_reply(status, headers, body)
        if self._closing:
            self.transport.close()
        else:
            self._uvicorn.loop.call_soon(self._go_on)

    def _write_reply(self, status: int, headers: Mapping[str, str], body: bytes) -> None:
        fields = {
            **headers,
            "date": self._server.default_headers[0][1].decode(),
            "content-length": len(body),
            **({"connection": "close"} if self._closing else {}),
        }
        head = "".join([f"{name}: {value}\r\n" for name, value in fields.items()]).encode()
        self.transport.writelines([STATUS_LINE[status] + head + b"\r\n", body])

    def _go_on(self) -> None:
        """Takes up pipelined requests, but only while the client reads its replies."""
        if self._state != _STALLED or self._uvicorn.flow.write_paused or self.transport.is_closing():
            return
        data = bytes(self._backlog)
        self._backlog.clear()
        self._state, self._needs_slow_reply = _IDLE, self._has_ended
        self._uvicorn.flow.resume_reading()
        if data:
            self.data_received(data)
        if self._has_ended:
            self._end_input()

    def close_after_reply(self) -> bool:
        self._closing = self._needs_slow_reply = True
        return self._state in (_BODY, _ANSWERING)

    @property
    def is_held_up(self) -> bool:
        return self._uvicorn.flow.read_paused

    def reject_connection(self, error: GatewayError) -> None:
        if self._state == _LEAVING or self.transport.is_closing():
            return
        self._state, self._closing = _LEAVING, True
        self._chunks.clear()
        self.limits.arrived(self)
        self.transport.set_protocol(self)
        status, headers, body = write_error(error)
        self._write_reply(
            status, {**headers, **self._head_parser.admission.refuse("http", "", {}, error)}, body
        )
        self._uvicorn.disconnect()  # the app must not answer after us
        self._uvicorn.flow.resume_reading()
        if self.transport.can_write_eof():
            self.transport.write_eof()
        self._uvicorn.loop.call_later(_LINGER_SECONDS, self.transport.abort)

    def close_if_idle(self) -> None:
        unsent = self.transport.get_write_buffer_size()
        waits_for_us = self._state == _ANSWERING or (self._state == _ASGI and self._uvicorn.is_answering)
        if not self.active and unsent == self._unsent and (unsent or not waits_for_us):
            self.transport.abort() if unsent else self.transport.close()
        self.active, self._unsent = False, unsent

    def pause_writing(self) -> None:
        self._uvicorn.pause_writing()
        self._needs_slow_reply = True
        if self._state == _IDLE:
            self._state = _STALLED

    def resume_writing(self) -> None:
        self._uvicorn.resume_writing()
        self._uvicorn.loop.call_soon(self._go_on)

    def eof_received(self) -> bool:
        """Returns whether the connection stays open, for replies that are still due."""
        if self._has_ended:
            return True
        self._has_ended = self._needs_slow_reply = True
        running = self._uvicorn.running if self._state == _ASGI else None
        # TLS has no half-close in asyncio.
        if not self.transport.can_write_eof() or not self._end_input():
            self.gone = True
            return False
        # With none in hand, the next reply may be either path's.
        has_begun = running.response_started if running else self._state != _ANSWERING
        self.transport = cast(asyncio.Transport, HalfClosed(self.transport, has_begun))
        if running is not None:
            running.transport = self.transport
        return True

    def _end_input(self) -> bool:
        """Closes the connection, unless a reply is due or may be. Returns whether one is."""
        if self._state == _ASGI:
            self._uvicorn.end_input()
        elif self._state != _ANSWERING and not (self._state == _STALLED and self._backlog):
            self.transport.close()
        return not self.transport.is_closing() and self._state != _LEAVING

    def connection_lost(self, exc: Exception | None) -> None:
        self.gone = self._needs_slow_reply = True
        self._chunks.clear()
        self.limits.leave(self)
        if self.started:
            self.end(ClientLeft())
        self._uvicorn.connection_lost(exc)


class _LargeBody(asyncio.BufferedProtocol):
    """Stands in for a connection while the kernel copies the rest of a body straight into its buffer."""

    def __init__(self, connection: HttpConnection, start: bytes, size: int) -> None:
        self._connection = connection
        self._body = np.empty(size, np.uint8).data  # takes no memory until the bytes really come
        self._body[: len(start)] = start
        self._filled = len(start)

    def get_buffer(self, sizehint: int) -> memoryview:
        return self._body[self._filled :]

    def buffer_updated(self, nbytes: int) -> None:
        connection = self._connection
        connection.active = True
        self._filled += nbytes
        if self._filled == len(self._body):
            connection.transport.set_protocol(connection)
            connection.submit(self._body)
        else:
            connection.limits.arriving(connection, nbytes)

    def pause_writing(self) -> None:
        self._connection.pause_writing()

    def resume_writing(self) -> None:
        self._connection.resume_writing()

    def connection_lost(self, exc: Exception | None) -> None:
        self._connection.connection_lost(exc)

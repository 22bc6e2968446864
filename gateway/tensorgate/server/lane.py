"""The short lane: predict requests go from the socket to the core with no ASGI task.

It takes only plain requests that are already admitted. Everything else, from a chunked body to a
refused key, goes to uvicorn's own parser and the ASGI app, on the same connection.
"""

from __future__ import annotations

import asyncio
from collections.abc import Mapping
from typing import Any

import numpy as np
from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol

from tensorgate.protocols.http import Exchange
from tensorgate.server.heads import Heads

_IDLE, _BODY, _ANSWERING, _STALLED, _ASGI = range(5)

_OK_JSON = b"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: %d\r\n\r\n%b"
_MAX_BACKLOG_BYTES = 1 << 20
_MAX_COPIED_BYTES = 1 << 16


class Lane(HttpToolsProtocol):
    def __init__(self, heads: Heads, **uvicorn: Any) -> None:
        super().__init__(**uvicorn)
        self._heads = heads
        self._in_message = False
        self._lane: _Connection

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._lane = _Connection(self, self._heads, transport)
        transport.set_protocol(self._lane)

    def on_message_begin(self) -> None:
        self._in_message = True
        super().on_message_begin()

    def on_message_complete(self) -> None:
        self._in_message = False
        super().on_message_complete()

    def hand_back(self) -> bool:
        """Whether uvicorn is between requests. If so, it stops watching the connection."""
        if self._in_message or self.pipeline or not (self.cycle is None or self.cycle.response_complete):
            return False
        self._unset_keepalive_if_required()
        return True

    def shutdown(self) -> None:
        if not self._lane.close_after_reply():
            super().shutdown()


class _Connection(asyncio.Protocol, Exchange):
    """The transport's protocol, and the caller for its one request in flight."""

    def __init__(self, uvicorn: Lane, heads: Heads, transport: asyncio.Transport) -> None:
        self.gone = False
        self._uvicorn = uvicorn
        self._heads = heads
        self._known = heads.known
        self.transport = transport
        self._write = transport.write
        self._state = _IDLE
        self._chunks: list[bytes] = []
        self._missing = 0
        self._backlog = bytearray()
        self._special = False
        """Something other than waiting for the next request follows the current reply."""
        self._closing = False
        self.active = True
        self._timer = uvicorn.loop.call_later(uvicorn.timeout_keep_alive, self._check_idle)

    def data_received(self, data: bytes) -> None:
        if self._state and not self._is_free_after(data):
            return
        head, separator, body = data.partition(b"\r\n\r\n")
        meaning = (self._known.get(head) or self._heads.read(head)) if separator else None
        if meaning is None:
            self._state = _ASGI
            self._uvicorn.data_received(data)
            return
        plan, size = meaning
        self.plan = plan
        if len(body) == size:
            self._state = _ANSWERING
            plan.target.submit(plan.reader, body, self)
        elif size - len(body) > _MAX_COPIED_BYTES:
            self._state = _BODY
            self.transport.set_protocol(_LargeBody(self, body, size))
        else:
            self._state, self._missing = _BODY, size
            self._add_to_body(body)

    def _is_free_after(self, data: bytes) -> bool:
        """Deals with data that arrives in the middle of something, unless that has just ended."""
        if self._state == _BODY:
            self._add_to_body(data)
        elif self._state != _ASGI:
            self._keep_for_later(data)
        elif not self._uvicorn.hand_back() or self._uvicorn.flow.write_paused:
            self._uvicorn.data_received(data)
        else:
            return True
        return False

    def _add_to_body(self, data: bytes) -> None:
        self.active = True
        if len(data) > self._missing:
            self._keep_for_later(data[self._missing :])
            data = data[: self._missing]
        self._chunks.append(data)
        self._missing -= len(data)
        if not self._missing:
            body = b"".join(self._chunks)
            self._chunks.clear()
            self.submit(body)

    def submit(self, body: bytes | memoryview) -> None:
        self._state = _ANSWERING
        self.plan.target.submit(self.plan.reader, body, self)

    def _keep_for_later(self, data: bytes) -> None:
        self._special = True
        self._backlog += data
        if len(self._backlog) > _MAX_BACKLOG_BYTES:
            self._uvicorn.flow.pause_reading()

    def send_json(self, body: bytes) -> None:
        if self._special or len(body) > _MAX_COPIED_BYTES:
            super().send_json(body)
        else:
            self._state = _IDLE
            self.active = True
            self._write(_OK_JSON % (len(body), body))

    def send(self, status: int, headers: Mapping[str, str], body: bytes) -> None:
        if self.gone or self.transport.is_closing():
            return
        fields = {
            **headers,
            "content-length": len(body),
            **({"connection": "close"} if self._closing else {}),
        }
        head = "".join(f"{name}: {value}\r\n" for name, value in fields.items()).encode()
        self._state = _STALLED
        self.active = True
        self.transport.writelines([STATUS_LINE[status] + head + b"\r\n", body])
        if self._closing:
            self.transport.close()
        else:
            self._uvicorn.loop.call_soon(self._go_on)

    def _go_on(self) -> None:
        """Takes up pipelined requests, but only while the client reads its replies."""
        if self._state != _STALLED or self._uvicorn.flow.write_paused or self.transport.is_closing():
            return
        data = bytes(self._backlog)
        self._backlog.clear()
        self._state, self._special = _IDLE, False
        self._uvicorn.flow.resume_reading()
        if data:
            self.data_received(data)

    def close_after_reply(self) -> bool:
        self._closing = self._special = True
        return self._state in (_BODY, _ANSWERING)

    def _check_idle(self) -> None:
        if not self.active and self._state in (_IDLE, _BODY):
            self.transport.close()
        self.active = False
        self._timer = self._uvicorn.loop.call_later(self._uvicorn.timeout_keep_alive, self._check_idle)

    def pause_writing(self) -> None:
        self._uvicorn.pause_writing()
        self._special = True
        if self._state == _IDLE:
            self._state = _STALLED

    def resume_writing(self) -> None:
        self._uvicorn.resume_writing()
        self._uvicorn.loop.call_soon(self._go_on)

    def eof_received(self) -> None:
        self.gone = self._special = True

    def connection_lost(self, exc: Exception | None) -> None:
        self.gone = self._special = True
        self._chunks.clear()
        self._timer.cancel()
        self._uvicorn.connection_lost(exc)


class _LargeBody(asyncio.BufferedProtocol):
    """Stands in for a connection while the kernel copies the rest of a body straight into its buffer."""

    def __init__(self, connection: _Connection, start: bytes, size: int) -> None:
        self._connection = connection
        self._body = np.empty(size, np.uint8).data  # takes no memory until the bytes really come
        self._body[: len(start)] = start
        self._filled = len(start)

    def get_buffer(self, sizehint: int) -> memoryview:
        return self._body[self._filled :]

    def buffer_updated(self, nbytes: int) -> None:
        self._connection.active = True
        self._filled += nbytes
        if self._filled == len(self._body):
            self._connection.transport.set_protocol(self._connection)
            self._connection.submit(self._body)

    def resume_writing(self) -> None:
        self._connection.resume_writing()

    def connection_lost(self, exc: Exception | None) -> None:
        self._connection.connection_lost(exc)

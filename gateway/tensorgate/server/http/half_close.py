"""Answering a client that has closed its sending side, and telling it from one that has left.

Both send the same FIN. Only a write tells them apart: a client that has left answers it with a reset. So the
bytes that every reply begins with are sent ahead.
"""

import asyncio
import socket
from typing import Any

_START = b"HTTP/1.1 "
_FIRST_LOOK_SECONDS = 0.001
_LATER_LOOKS_SECONDS = 0.25


class HalfClosed:
    """Stands in for the transport of a connection on which a reply is still due."""

    def __init__(self, transport: asyncio.Transport, has_begun_reply: bool) -> None:
        self._transport = transport
        self._sent_ahead = 0
        if not has_begun_reply:
            transport.write(_START)
            self._sent_ahead = len(_START)
        self._look(_FIRST_LOOK_SECONDS)

    def write(self, data: bytes) -> None:
        skipped, self._sent_ahead = self._sent_ahead, 0
        self._transport.write(data[skipped:])

    def writelines(self, pieces: list[bytes]) -> None:
        for piece in pieces:
            self.write(piece)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)

    def _look(self, pause: float) -> None:
        if self._transport.is_closing():
            return
        if self._transport.get_extra_info("socket").getsockopt(socket.SOL_SOCKET, socket.SO_ERROR):
            self._transport.abort()
        else:
            asyncio.get_running_loop().call_later(pause, self._look, min(2 * pause, _LATER_LOOKS_SECONDS))

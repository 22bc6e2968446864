"""The barest HTTP client, so that the cores go to the gateway and not to its load."""

import asyncio
from contextlib import closing
from typing import NamedTuple


class Reply(NamedTuple):
    status: int
    head: bytes
    body: bytes


class Pool:
    """Opens a connection whenever none is idle, so no request waits for another."""

    def __init__(self, port):
        self._port, self._idle = port, []

    async def post(self, path, body, headers=b""):
        reader, writer = await self._connection()
        start = b"POST %b HTTP/1.1\r\nhost: 127.0.0.1\r\n%bcontent-length: %d\r\n\r\n"
        writer.write(start % (path, headers, len(body)) + body)
        head = (await reader.readuntil(b"\r\n\r\n")).lower()
        length = int(head.partition(b"content-length:")[2].partition(b"\r")[0])
        reply = Reply(int(head[9:12]), head, await reader.readexactly(length))
        if b"connection: close" in head:
            writer.close()
        else:
            self._idle.append((reader, writer, asyncio.get_running_loop().time()))
        return reply

    async def _connection(self):
        while self._idle:
            reader, writer, since = self._idle.pop()
            if asyncio.get_running_loop().time() - since < 1:  # the server may be closing an older one
                return reader, writer
            writer.close()
        return await asyncio.open_connection("127.0.0.1", self._port)

    def close(self):
        for _, writer, _ in self._idle:
            writer.close()


def pool_for(gateway):
    return closing(Pool(gateway.port))

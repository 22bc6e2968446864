"""The least that a Python HTTP server can do: read a request with httptools, and write a fixed reply."""

import asyncio
import sys

import httptools
import uvloop


class Echo(asyncio.Protocol):
    def connection_made(self, transport):
        self.write = transport.write
        self.feed = httptools.HttpRequestParser(self).feed_data

    def data_received(self, data):
        self.feed(data)

    def on_message_complete(self):
        self.write(b"HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\n{}")


async def main():
    server = await asyncio.get_running_loop().create_server(Echo, "127.0.0.1", int(sys.argv[-1]))
    await server.serve_forever()


uvloop.run(main())

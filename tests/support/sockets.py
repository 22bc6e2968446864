"""HTTP as it is on the socket."""

import json
import socket
from http.client import HTTPResponse

HEAD = b"POST /models/echo/predict HTTP/1.1\r\nHost: localhost\r\n"


def post(value, headers=b""):
    body = value if isinstance(value, bytes) else b'{"inputs": [%d]}' % value
    return HEAD + headers + b"Content-Length: %d\r\n\r\n%b" % (len(body), body)


def chunked(value):
    chunks = b"".join(b"%x\r\n%b\r\n" % (len(part), part) for part in (b'{"inputs":', b"[%d]}" % value, b""))
    return HEAD + b"Transfer-Encoding: chunked\r\n\r\n" + chunks


class Connection:
    def __init__(self, port):
        self.socket = socket.create_connection(("127.0.0.1", port), timeout=30)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.send = self.socket.sendall
        self.file = self.socket.makefile("rb")

    def makefile(self, mode):
        return self.file

    def reply(self):
        response = HTTPResponse(self)
        response._close_conn = lambda: setattr(response, "fp", None)  # the next reply is in the same file
        response.begin()
        self.headers = response.headers
        return response.status, response.read()

    def value(self):
        status, body = self.reply()
        return json.loads(body)["outputs"]["y"][0][0] if status == 200 else status

    def close(self):
        self.file.close()
        self.socket.close()

"""HTTP/1.1 for the client, with no I/O of its own.

The general libraries spend 0.3 to 1 ms on a call, which is several times what the gateway does.
"""

import random
import ssl
from collections.abc import Mapping
from contextlib import suppress
from urllib.parse import quote, urlsplit

import httptools
import orjson

from tensorgate.errors import GatewayError, Unavailable

_MAX_RETRY_SECONDS = 30


class Unreachable(Unavailable):
    """No reply came: nothing listens at the URL, or the connection broke."""

    code = "unreachable"


class Address:
    def __init__(
        self, url: str, key: str | None, headers: Mapping[str, str], tls: ssl.SSLContext | None
    ) -> None:
        parts = urlsplit(url if "://" in url else f"http://{url}")
        if parts.scheme not in ("http", "https") or not parts.hostname:
            raise ValueError(f"{url!r} is not an http or https URL")
        self.url, self.host = url, parts.hostname
        self.port = parts.port or (443 if parts.scheme == "https" else 80)
        self.tls = (tls or ssl.create_default_context()) if parts.scheme == "https" else None
        fields = {"host": parts.netloc, **({"authorization": f"Bearer {key}"} if key else {}), **headers}
        if not all(f"{name}{value}".isprintable() for name, value in fields.items()):
            raise ValueError("a key or a header holds a line break")
        self._prefix = parts.path.rstrip("/")
        self._fields = "".join(f"{name}: {value}\r\n" for name, value in fields.items())

    def head(self, method: str, *path: str, **fields: int) -> bytes:
        target = self._prefix + "".join(f"/{quote(part, safe='')}" for part in path)
        added = "".join(f"{name.replace('_', '-')}: {value}\r\n" for name, value in fields.items())
        return f"{method} {target} HTTP/1.1\r\n{self._fields}{added}\r\n".encode()


class Reply:
    def __init__(self) -> None:
        self.headers: dict[bytes, bytes] = {}
        self.body = bytearray()
        self.complete = self.reusable = False
        self.status = 0
        self.on_body = self.body.extend
        self._parser = httptools.HttpResponseParser(self)

    def feed(self, data: bytes) -> None:
        try:
            if not data:
                raise ConnectionResetError("the connection closed before the reply was whole")
            self._parser.feed_data(data)
        except httptools.HttpParserError:
            raise ConnectionError("the reply is not HTTP") from None
        if self.complete:
            del self._parser

    def on_header(self, name: bytes, value: bytes) -> None:
        self.headers[name.lower()] = value

    def on_message_complete(self) -> None:
        self.complete, self.reusable = True, self._parser.should_keep_alive()
        self.status = self._parser.get_status_code()

    def error(self) -> GatewayError:
        with suppress(ValueError, KeyError, TypeError):
            fields = orjson.loads(self.body)
            return GatewayError.from_code(fields["code"], fields["error"])
        kind = Unavailable if self.status in (502, 503) else GatewayError
        return kind(f"HTTP {self.status}: {self.body[:200].decode(errors='replace')}")


def retry_delay(reply: Reply | None, attempt: int) -> float | None:
    """Returns how long to wait before trying again, or None where that cannot help."""
    if reply is not None and reply.status not in (429, 502, 503):
        return None
    stated = reply.headers.get(b"retry-after", b"") if reply else b""
    seconds = int(stated) if stated.isdigit() else 0.1 * (2**attempt - 1)
    return float(seconds * random.uniform(1, 1.2)) if seconds <= _MAX_RETRY_SECONDS else None

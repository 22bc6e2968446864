"""Which request heads the short lane may take, and what they mean."""

from contextlib import suppress

import httptools

from tensorgate.errors import GatewayError
from tensorgate.observe.request_record import refuse
from tensorgate.protocols.dialects import find_dialect, plan_request
from tensorgate.protocols.http import Headers, RequestPlan, write_error
from tensorgate.runtime.gateway import Gateway
from tensorgate.server.access import Access
from tensorgate.server.header_cache import HeaderCache
from tensorgate.server.http.predict_route import PADDLE_CPP_PATH

_MAX_HEAD_BYTES = 8192
_FOR_UVICORN = {"transfer-encoding", "expect", "origin"}


class HeadParser:
    """A head's meaning depends on its bytes alone."""

    def __init__(self, gateway: Gateway, access: Access) -> None:
        self.known = HeaderCache[tuple[RequestPlan, int]](gateway)
        self._gateway = gateway
        self.access = access
        self.codecs = gateway.codecs

    def read(self, head: bytes) -> tuple[RequestPlan, int] | None:
        """The plan and body size of a plain, admitted predict request. All else is for the ASGI app."""
        if len(head) > _MAX_HEAD_BYTES or not head.startswith(b"POST /"):
            return None
        request = _Head()
        parser = httptools.HttpRequestParser(request)
        request.parser = parser
        try:
            with suppress(httptools.HttpParserUpgrade):  # an offer of HTTP/2, which is simply not taken up
                parser.feed_data(head + b"\r\n\r\n")
            url = httptools.parse_url(request.url)
            path, query = url.path.decode("ascii"), (url.query or b"").decode("latin-1")
            match = None if path == PADDLE_CPP_PATH or "%" in path else find_dialect(path)
            headers = request.headers
            if not (match and request.plain and "content-length" in headers) or headers.keys() & _FOR_UVICORN:
                return None
            admission = self.access.admit(match[1], match[2], headers)
            plan = plan_request(self._gateway, match[1], admission, match[0], query, headers)
        except httptools.HttpParserError, UnicodeDecodeError, GatewayError:
            return None
        finally:
            del request.parser
        return self.known.keep(head, headers, (plan, int(headers["content-length"])))

    def refuse(self, error: GatewayError) -> tuple[int, Headers, bytes]:
        """The reply to a connection whose request never became whole."""
        status, headers, body = write_error(error)
        return status, {**headers, **refuse(self._gateway.observer.watch("", "http", {}), error)}, body


class _Head:
    parser: httptools.HttpRequestParser

    def __init__(self) -> None:
        self.url = b""
        self.headers: dict[str, str] = {}
        self.plain = False
        self._hosts = 0

    def on_url(self, url: bytes) -> None:
        self.url += url

    def on_header(self, name: bytes, value: bytes) -> None:
        self.headers.setdefault(name.decode("latin-1").lower(), value.decode("latin-1").strip(" \t"))
        self._hosts += name.lower() == b"host"

    def on_headers_complete(self) -> None:
        parser = self.parser
        self.plain = parser.get_http_version() == "1.1" and parser.should_keep_alive() and self._hosts == 1

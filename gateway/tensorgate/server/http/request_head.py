"""Which requests the fast path may take, judged by their line and headers."""

from contextlib import suppress

import httptools

from tensorgate.errors import GatewayError
from tensorgate.protocols.dialects import find_dialect
from tensorgate.protocols.http import RequestPlan
from tensorgate.server.admission import Admission
from tensorgate.server.header_cache import HeaderCache
from tensorgate.server.http.predict_route import PADDLE_CPP_PATH

_MAX_HEAD_BYTES = 8192
_FOR_UVICORN = {"transfer-encoding", "expect", "origin"}


class HeadParser:
    """Parses and admits request heads for the fast path. A head's plan depends on its bytes alone."""

    def __init__(self, admission: Admission) -> None:
        self.admission = admission
        self.known = HeaderCache[tuple[RequestPlan, int]](admission.gateway)

    def parse(self, head: bytes) -> tuple[RequestPlan, int] | None:
        """Returns the plan and body size of a plain, admitted predict request, and None for all else."""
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
            plan = self.admission.admit_http(*match, query, headers)
        except httptools.HttpParserError, UnicodeDecodeError, GatewayError:
            return None
        finally:
            del request.parser
        return self.known.keep(head, headers, (plan, int(headers["content-length"])))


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

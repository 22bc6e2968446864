"""A body in any format, compressed with gzip or deflate."""

from __future__ import annotations

import zlib
from collections.abc import Mapping

from tensorgate.contract.request import Request
from tensorgate.errors import BadRequest, TooLarge
from tensorgate.interface.interface import Interface
from tensorgate.interface.reader import read_request

_GZIP_OR_ZLIB = 32 + zlib.MAX_WBITS


def read_compressed(body: bytes, options: Mapping[str, str], interface: Interface) -> Request:
    inflater, limit = zlib.decompressobj(_GZIP_OR_ZLIB), int(options["limit"])
    try:
        plain = inflater.decompress(body, limit + 1)
    except zlib.error:
        raise BadRequest("the body is not in the compression that its Content-Encoding names") from None
    if len(plain) > limit:
        raise TooLarge(f"the body inflates to more than {limit} bytes, the limit (`server.max_body`)")
    if not inflater.eof or inflater.unused_data:
        raise BadRequest("the compressed body is cut short, or has data after its end")
    return read_request(options["inner"], options, plain, interface)

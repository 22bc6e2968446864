"""A body in any format, compressed with gzip or deflate."""

from __future__ import annotations

import io
import zlib
from collections.abc import Mapping

from tensorgate.contract.request import Request
from tensorgate.errors import BadRequest, TooLarge
from tensorgate.interface.interface import Interface
from tensorgate.interface.reader import read_request

_GZIP_OR_ZLIB = 32 + zlib.MAX_WBITS
_PIECE_BYTES = 1 << 20
_SMALL_BYTES = 128 << 10


def read_compressed(body: bytes, options: Mapping[str, str], interface: Interface) -> Request:
    return read_request(options["inner"], options, inflate(body, int(options["limit"])), interface)


def inflate(body: bytes, limit: int) -> bytes:
    """Decompresses a body a piece at a time, since one call would hold its result twice."""
    inflater, plain = zlib.decompressobj(_GZIP_OR_ZLIB), io.BytesIO()
    for start in range(0, len(body), _PIECE_BYTES):
        rest = body[start : start + _PIECE_BYTES]
        try:
            while piece := inflater.decompress(rest, min(_PIECE_BYTES, limit + 1)):
                if plain.tell() + len(piece) > limit:
                    raise TooLarge(
                        f"the body inflates to more than {limit} bytes, the limit (`server.max_body`)"
                    )
                plain.write(piece)
                rest = inflater.unconsumed_tail
        except zlib.error:
            raise BadRequest("the body is not in the compression that its Content-Encoding names") from None
        if inflater.unused_data:
            break
    if not inflater.eof or inflater.unused_data:
        raise BadRequest("the compressed body is cut short, or has data after its end")
    return plain.getvalue()


def inflate_small(body: bytes, limit: int) -> bytes | None:
    """Decompresses a body, or returns None if it inflates to more than is quick to make."""
    try:
        return inflate(body, min(limit, _SMALL_BYTES)) if len(body) <= _SMALL_BYTES else None
    except TooLarge:
        return None

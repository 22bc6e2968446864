"""What a native predict request's query and headers ask for."""

import re
from collections.abc import Mapping
from functools import lru_cache

from python_multipart.multipart import parse_options_header

from tensorgate.formats.json_values import VALUE_OPTIONS
from tensorgate.formats.native import read_body, reading_cost
from tensorgate.interface.reader import Reader
from tensorgate.protocols.http import JSON, Dialect, Headers
from tensorgate.protocols.responder import WireFormat
from tensorgate.protocols.rest.replies import MEDIA_TYPES, NPZ, write_reply, write_rows

_QUERY_KEYS = ("explain", "outputs", *VALUE_OPTIONS)


def _negotiate(query: Mapping[str, str], headers: Headers) -> WireFormat:
    parameters = dict(query)
    explain = parameters.pop("explain", "false").lower() not in ("false", "0")
    media = _best_media(headers.get("accept", ""))
    return WireFormat(
        body_reader(headers.get("content-type", ""), tuple(parameters.items())),
        write_reply,
        {"media": media, "explain": explain},
        lambda meta: media != JSON,
        write_rows if media == JSON and not explain else None,
    )


@lru_cache(maxsize=256)
def body_reader(content_type: str, parameters: tuple[tuple[str, str], ...]) -> Reader:
    media, _ = parse_options_header(content_type)
    kinds = {JSON: "json", NPZ: "npz", "multipart/form-data": "multipart", "application/octet-stream": "file"}
    content = kinds.get(media.decode("latin-1").lower(), "unknown")
    if content != "multipart":
        return Reader(read_body, {**dict(parameters), "content": content}, reading_cost)
    return _multipart_reader(parameters)


@lru_cache(maxsize=256)
def _multipart_reader(parameters: tuple[tuple[str, str], ...]) -> Reader:
    """Returns one reader for all boundaries, which a body's first line gives, so that they share batches."""
    return Reader(read_body, {**dict(parameters), "content": "multipart"}, reading_cost)


@lru_cache(maxsize=256)
def _best_media(accept: str) -> str:
    best, best_quality = JSON, 0.0
    for offer in accept.lower().split(","):
        media = offer.partition(";")[0].strip()
        stated = re.search(r";\s*q=(\d(?:\.\d*)?)", offer)
        if media in MEDIA_TYPES and (quality := float(stated[1]) if stated else 1.0) > best_quality:
            best, best_quality = media, quality
    return best


DIALECT = Dialect(
    "rest",
    re.compile(r"/models/(?P<name>[^/]+)(?:/versions/(?P<version>[^/]+))?/predict"),
    _negotiate,
    query_keys=_QUERY_KEYS,
)

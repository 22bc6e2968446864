"""The pipeline service's request and reply, and its HTTP form."""

import re
from typing import Any

from tensorgate.config.schema import RESERVED_NAMES
from tensorgate.errors import BadInput, GatewayError, NotFound, TimedOut, TooLarge
from tensorgate.formats.json_values import dumps
from tensorgate.formats.paddle import read_json
from tensorgate.formats.paddle_values import write_values
from tensorgate.interface.reader import Reader
from tensorgate.protocols import http
from tensorgate.protocols.responder import ReplyMeta, WireFormat
from tensorgate.tensors.dtypes import Tensors

_ERROR_NUMBERS = ((NotFound, 3002), (BadInput | TooLarge, 5000), (TimedOut, 6000), (GatewayError, 9000))


def reply_fields(tensors: Tensors) -> dict[str, Any]:
    return {"err_no": 0, "err_msg": "", "key": list(tensors), "value": write_values(tensors), "tensors": []}


def error_fields(error: GatewayError) -> dict[str, Any]:
    number = next(number for kind, number in _ERROR_NUMBERS if isinstance(error, kind))
    prefix = "Failed to inference: Service name error. " * isinstance(error, NotFound)
    return {"err_no": number, "err_msg": prefix + error.message, "key": [], "value": [], "tensors": []}


def write_json(meta: ReplyMeta, tensors: Tensors) -> http.Reply:
    return {}, dumps(reply_fields(tensors))


def _write_error(error: GatewayError) -> tuple[int, http.Headers, bytes]:
    """Writes an error as a 200 with `err_no`. Bad JSON, and what a proxy must see, keeps its status."""
    keeps_status = error.message.startswith("invalid JSON") or error.status in (401, 403, 413, 429, 503)
    status, headers, _ = http.write_error(error)
    return status if keeps_status else 200, headers, dumps(error_fields(error))


_WIRE = WireFormat(Reader(read_json, {}, lambda body: 4 * len(body)), write_json, slowness=100)
_PATH = re.compile(rf"/(?!(?:{'|'.join(map(re.escape, RESERVED_NAMES))})/)(?P<name>[^/]+)/[^/]+")
DIALECT = http.Dialect("paddle", _PATH, lambda query, headers: _WIRE, _write_error)

"""The pipeline service's request and reply, and its HTTP form."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from tensorgate.config.schema import RESERVED_NAMES
from tensorgate.contract.dtypes import Tensors
from tensorgate.contract.jsontext import parse_json
from tensorgate.contract.request import Request, Value
from tensorgate.errors import BadInput, BadRequest, GatewayError, NotFound, TimedOut, TooLarge, quote
from tensorgate.interface.interface import Interface
from tensorgate.interface.reader import Reader
from tensorgate.protocols import http
from tensorgate.protocols.jsonvalues import dumps
from tensorgate.protocols.paddle.values import read_numbers, read_tensor, write_values

_ERROR_NUMBERS = ((NotFound, 3002), (BadInput | TooLarge, 5000), (TimedOut, 6000), (GatewayError, 9000))


def read_message(message: Mapping[str, Any], interface: Interface) -> Request:
    keys, texts, tensors = (message.get(field, []) for field in ("key", "value", "tensors"))
    if not all(
        isinstance(side, list) and all(isinstance(item, str) for item in side) for side in (keys, texts)
    ):
        raise BadRequest("`key` and `value` must be lists of strings")
    if len(keys) != len(texts):
        raise BadRequest(f"there are {len(keys)} keys and {len(texts)} values")
    if not isinstance(tensors, list) or not all(isinstance(tensor, dict) for tensor in tensors):
        raise BadRequest("`tensors` must be a list of objects")
    grouped: dict[str, list[Value]] = {}
    for key, sent in [*zip(keys, texts, strict=True), *((str(t.get("name", "")), t) for t in tensors)]:
        # Its examples send each picture or sentence under a key of the client's own choosing.
        only = next(iter(interface.inputs))
        name = (
            only
            if len(interface.inputs) == 1 and not (interface.accepts(key) or interface.takes_numbers(only))
            else key
        )
        try:
            value = Value(sent) if isinstance(sent, str) else read_tensor(sent)
            is_printed = isinstance(value.data, str) and value.data.lstrip().startswith(("array(", "["))
            if is_printed and not interface.takes_bytes(name):
                value = read_numbers(value.data, interface.takes_integers)
        except GatewayError as error:
            raise error.within(f"input {quote(name)}") from None
        grouped.setdefault(name, []).append(value)
    return Request({name: _joined(values, interface.takes_numbers(name)) for name, values in grouped.items()})


def _joined(values: list[Value], numeric: bool) -> Value:
    items = [value.data for value in values]
    if len(items) == 1:
        return values[0]
    return Value(";".join(items) if numeric and all(isinstance(item, str) for item in items) else items)


def reply_fields(tensors: Tensors) -> dict[str, Any]:
    return {"err_no": 0, "err_msg": "", "key": list(tensors), "value": write_values(tensors), "tensors": []}


def error_fields(error: GatewayError) -> dict[str, Any]:
    number = next(number for kind, number in _ERROR_NUMBERS if isinstance(error, kind))
    prefix = "Failed to inference: Service name error. " * isinstance(error, NotFound)
    return {"err_no": number, "err_msg": prefix + error.message, "key": [], "value": [], "tensors": []}


def read_json(body: bytes, options: Mapping[str, str], interface: Interface) -> Request:
    document = parse_json(body, exact=True)
    if not isinstance(document, dict):
        raise BadRequest('the body must be a JSON object such as {"key": ["x"], "value": ["1, 2"]}')
    if isinstance(tensors := document.get("tensors"), list):  # protobuf's JSON also allows elemType
        document["tensors"] = [
            {_snake(k): v for k, v in t.items()} if isinstance(t, dict) else t for t in tensors
        ]
    return read_message(document, interface)


def _snake(name: str) -> str:
    return re.sub("[A-Z]", lambda letter: f"_{letter[0].lower()}", name)


def write_json(facts: http.Facts, tensors: Tensors) -> http.Reply:
    return {}, dumps(reply_fields(tensors))


def _write_error(error: GatewayError) -> tuple[int, http.Headers, bytes]:
    """Its clients read `err_no` from a 200. Bad JSON, and what a proxy must see, keeps its status."""
    keeps_status = error.message.startswith("invalid JSON") or error.status in (401, 403, 413, 429, 503)
    status, headers, _ = http.write_error(error)
    return status if keeps_status else 200, headers, dumps(error_fields(error))


_WIRE = http.Wire(Reader(read_json, {}, lambda body: 4 * len(body)), write_json, {"weight": 100})
_PATH = re.compile(rf"/(?!(?:{'|'.join(map(re.escape, RESERVED_NAMES))})/)(?P<name>[^/]+)/[^/]+")
DIALECT = http.Dialect("paddle", _PATH, lambda query, headers: _WIRE, _write_error)

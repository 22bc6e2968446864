"""Reading a predict body: JSON, multipart, or one file."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from tensorgate.contract import npy
from tensorgate.contract.request import Request, Value
from tensorgate.errors import BadRequest, GatewayError, quote
from tensorgate.formats.columns import are_records, read_columns, read_records
from tensorgate.formats.containers import read_multipart, read_npz
from tensorgate.formats.json_values import (
    VALUE_OPTIONS,
    is_lone_object,
    only_array,
    parameters_in,
    read_value,
)
from tensorgate.interface.interface import Interface
from tensorgate.limits import MAX_TENSOR_BYTES
from tensorgate.tuning import BINARY_DISCOUNT

_JSON_OBJECT = re.compile(rb"(\xef\xbb\xbf|\xff\xfe|\xfe\xff)?[\s\0]*\{")
_JSON_LIST = re.compile(rb"(\xef\xbb\xbf)?\s*\[")
# Plain text that is neither JSON nor multipart. A byte of it takes this many times as long as one of JSON.
_CSV = re.compile(rb"(?!\s{0,64}(?:[{\[]|--))[^\0-\x08]{256}")
_CSV_SURCHARGE = 16
_SHAPE_OF_BODY = 'the body must be a JSON object such as {"inputs": {"x": [1, 2]}}'


def read_body(body: bytes, options: Mapping[str, str], interface: Interface) -> Request:
    """Reads a native body. Its own first bytes decide what it is, as curl labels everything a form."""
    stated: dict[str, Any] = {key: options[key] for key in VALUE_OPTIONS if key in options}
    declared = options["content"]
    if not body:
        raise BadRequest("the body is empty")
    if declared == "multipart":
        request = _from_parts(read_multipart(body), stated, interface)
    elif declared == "json" or (_JSON_OBJECT.match(body) and not _takes_it_whole(declared, interface)):
        request = _read_json(body, stated, interface)
    elif body.startswith(b"PK\3\4") and (declared == "npz" or not _takes_bytes(interface)):
        request = _from_parts(read_npz(body), stated, interface)
    elif len(interface.required) > 1:
        request = Request(read_columns(body, interface))
    else:
        name = interface.only_input()
        request = Request({name: _read_file(name, body, stated, interface)})
    if "outputs" in options:
        request.outputs = options["outputs"].split(",")
    return request


def reading_cost(body: bytes | memoryview) -> int:
    if body[: len(npy.MAGIC)] == npy.MAGIC:
        return len(body) // BINARY_DISCOUNT
    if body[:4] == b"PK\3\4":
        return MAX_TENSOR_BYTES
    return len(body) * _CSV_SURCHARGE if _CSV.match(body) else len(body)


def _takes_bytes(interface: Interface) -> bool:
    return any(map(interface.takes_bytes, interface.required or interface.inputs))


def _takes_it_whole(declared: str, interface: Interface) -> bool:
    return declared == "file" and _takes_bytes(interface)


def _read_file(name: str, body: bytes, stated: dict[str, Any], interface: Interface) -> Value:
    if _JSON_LIST.match(body) and not _takes_bytes(interface):
        raise BadRequest(_SHAPE_OF_BODY)
    try:
        return read_value({**stated, "data": npy.read_npy(body) if body.startswith(npy.MAGIC) else body})
    except GatewayError as error:
        raise error.within(f"input '{name}'") from None


def _read_json(body: bytes, stated: dict[str, Any], interface: Interface) -> Request:
    document = interface.parse_json(body)
    if not isinstance(document, dict):
        raise BadRequest(_SHAPE_OF_BODY)
    for key in document.keys() - {"inputs", "outputs", "parameters"}:
        raise BadRequest(f"unknown key {quote(key)}; {_SHAPE_OF_BODY}")
    if "inputs" not in document:
        raise BadRequest(_SHAPE_OF_BODY)
    inputs, outputs = document["inputs"], document.get("outputs")
    if outputs is not None and not (isinstance(outputs, list) and all(isinstance(x, str) for x in outputs)):
        raise BadRequest("`outputs` must be a list of names")
    if are_records(inputs, interface):
        return Request(read_records(inputs, interface), outputs, parameters=parameters_in(document))
    if (
        not isinstance(inputs, dict)
        or any(key in inputs and not interface.accepts(key) for key in ("data", "b64"))
        or is_lone_object(inputs, interface)
    ):
        inputs = {interface.only_input(): inputs}
    values = {}
    for name, sent in inputs.items():
        if name in interface.json_inputs:
            values[name] = Value(sent)
            continue
        try:
            values[name] = read_value({**stated, **(sent if isinstance(sent, dict) else {"data": sent})})
        except GatewayError as error:
            raise error.within(f"input {quote(name)}") from None
    return Request(values, outputs, only_array(body, values), parameters=parameters_in(document))


def _from_parts(parts: list[tuple[str, bytes]], stated: dict[str, Any], interface: Interface) -> Request:
    grouped: dict[str, list[Any]] = {}
    parameters = {}
    for name, content in parts:
        if name in interface.parameters and not interface.accepts(name):
            parameters[name] = content.decode(errors="replace")
            continue
        if (
            not interface.accepts(name)
            and len(interface.required) == 1
            and name in ("file", "files", "arr_0")
        ):
            name = interface.only_input()
        grouped.setdefault(name, []).append(content)
    values = {}
    for name, items in grouped.items():
        try:
            if not interface.takes_bytes(name):
                items = [interface.parse_json(x) if _JSON_LIST.match(x) else x for x in items]
            elif items[0].startswith(npy.MAGIC) and len(items) == 1:
                items = [npy.read_npy(items[0])]
            values[name] = read_value({**stated, "data": items[0] if len(items) == 1 else items})
        except GatewayError as error:
            raise error.within(f"input {quote(name)}") from None
    return Request(values, parameters=parameters)

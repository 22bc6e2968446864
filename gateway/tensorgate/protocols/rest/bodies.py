"""Reading a predict body: JSON, multipart, or one file."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from tensorgate.contract import npy
from tensorgate.contract.base64text import decode_base64
from tensorgate.contract.dtypes import DTYPES
from tensorgate.contract.jsontext import parse_json
from tensorgate.contract.request import Request, Value
from tensorgate.contract.tables import read_tables
from tensorgate.errors import BadRequest, BadShape, GatewayError, quote, suggest
from tensorgate.interface.interface import Interface
from tensorgate.interface.reader import BINARY_DISCOUNT
from tensorgate.limits import MAX_AXES, MAX_TENSOR_BYTES
from tensorgate.protocols.rest.containers import read_multipart, read_npz

VALUE_OPTIONS = ("layout", "color", "raw")

_VALUE_KEYS = ("data", "b64", "shape", "dtype", *VALUE_OPTIONS)
_JSON_OBJECT = re.compile(rb"(\xef\xbb\xbf|\xff\xfe|\xfe\xff)?[\s\0]*\{")
_JSON_LIST = re.compile(rb"(\xef\xbb\xbf)?\s*\[")
_SHAPE_OF_BODY = 'the body must be a JSON object such as {"inputs": {"x": [1, 2]}}'


def read_body(body: bytes, options: Mapping[str, str], interface: Interface) -> Request:
    """The body's own first bytes decide what it is, because curl labels everything a form."""
    stated: dict[str, Any] = {key: options[key] for key in VALUE_OPTIONS if key in options}
    declared = options["content"]
    if declared == "multipart":
        request = Request(_from_parts(read_multipart(body, options["boundary"]), stated, interface))
    elif declared == "json" or (_JSON_OBJECT.match(body) and not _takes_it_whole(declared, interface)):
        request = _read_json(body, stated, interface)
    elif body.startswith(b"PK\3\4") and (declared == "npz" or not _takes_bytes(interface)):
        request = Request(_from_parts(read_npz(body), stated, interface))
    elif len(interface.inputs) > 1 and body and all(map(interface.takes_numbers, interface.inputs)):
        request = Request(_by_column(body, interface))
    else:
        request = Request({_only_input(interface): _read_file(body, stated, interface)})
    if "outputs" in options:
        request.outputs = options["outputs"].split(",")
    return request


def reading_cost(body: bytes | memoryview) -> int:
    if body[: len(npy.MAGIC)] == npy.MAGIC:
        return len(body) // BINARY_DISCOUNT
    return MAX_TENSOR_BYTES if body[:4] == b"PK\3\4" else len(body)


def _takes_bytes(interface: Interface) -> bool:
    return any(map(interface.takes_bytes, interface.inputs))


def _takes_it_whole(declared: str, interface: Interface) -> bool:
    return declared == "file" and _takes_bytes(interface)


def _only_input(interface: Interface) -> str:
    if len(interface.inputs) > 1:
        raise BadRequest(f"the model has several inputs, so name each one: {', '.join(interface.inputs)}")
    return next(iter(interface.inputs))


def _by_column(body: bytes, interface: Interface) -> dict[str, Value]:
    """A CSV file whose header names the inputs. An input of several values has its name over each."""
    table = None if body.startswith(npy.MAGIC) or _JSON_LIST.match(body) else read_tables(body)[0]
    if table is None or table.header is None:
        raise BadRequest(f"the model has several inputs, so name each one: {', '.join(interface.inputs)}")
    names = {name.lower(): name for name in interface.inputs}
    columns: dict[str, list[int]] = {}
    for index, title in enumerate(table.header):
        columns.setdefault(names.get(title.lower(), title), []).append(index)
    rows = table.rows if isinstance(table.rows, np.ndarray) else np.array(table.rows, object)
    values = {}
    for name, indices in columns.items():
        flat = name in interface.inputs and len(interface.inputs[name].tensors[0].shape) == len(indices) == 1
        picked = rows[:, indices[0] if flat else indices]
        values[name] = Value(picked.tolist() if picked.dtype.kind == "O" else picked)
    return values


def _read_file(body: bytes, stated: dict[str, Any], interface: Interface) -> Value:
    if not body:
        raise BadRequest("the body is empty")
    if _JSON_LIST.match(body) and not _takes_bytes(interface):
        raise BadRequest(_SHAPE_OF_BODY)
    return _value({**stated, "data": npy.read_npy(body) if body.startswith(npy.MAGIC) else body})


def _read_json(body: bytes, stated: dict[str, Any], interface: Interface) -> Request:
    document = parse_json(body, interface.takes_integers)
    if not isinstance(document, dict):
        raise BadRequest(_SHAPE_OF_BODY)
    for key in document.keys() - {"inputs", "outputs"}:
        raise BadRequest(f"unknown key {quote(key)}; {_SHAPE_OF_BODY}")
    if "inputs" not in document:
        raise BadRequest(_SHAPE_OF_BODY)
    inputs, outputs = document["inputs"], document.get("outputs")
    if not isinstance(inputs, dict) or any(
        key in inputs and not interface.accepts(key) for key in ("data", "b64")
    ):
        inputs = {_only_input(interface): inputs}
    if outputs is not None and not (isinstance(outputs, list) and all(isinstance(x, str) for x in outputs)):
        raise BadRequest("`outputs` must be a list of names")
    values = {}
    for name, sent in inputs.items():
        try:
            values[name] = _value({**stated, **(sent if isinstance(sent, dict) else {"data": sent})})
        except GatewayError as error:
            raise error.within(f"input {quote(name)}") from None
    return Request(values, outputs, _only_array(body, values))


def _only_array(body: bytes, values: dict[str, Value]) -> tuple[int, int] | None:
    """With no strings between the first bracket and the last, they enclose one array: the input's data."""
    start, stop = body.find(b"["), body.rfind(b"]") + 1
    if len(values) != 1 or start < 0 or body.find(b'"', start, stop) >= 0:
        return None
    return (start, stop) if next(iter(values.values())).shape is None else None


def _value(fields: dict[str, Any]) -> Value:
    for key in fields.keys() - _VALUE_KEYS:
        raise BadRequest(f"unknown key {quote(key)}; {suggest(key, _VALUE_KEYS)}")
    if ("data" in fields) == ("b64" in fields):
        raise BadRequest("a value has either `data` or `b64`")
    data = _with_bytes(fields["data"] if "data" in fields else {"b64": fields["b64"]})
    if len(fields) == 1:
        return Value(data)
    layout = fields.get("layout")
    if layout is not None and not (isinstance(layout, str) and len(layout) <= MAX_AXES):
        raise BadRequest("`layout` must be a string such as NHWC")
    raw = (
        fields.get("raw")
        if isinstance(fields.get("raw"), bool)
        else _choice(fields, "raw", ("true", "false"))
    )
    dtype, color = _choice(fields, "dtype", DTYPES), _choice(fields, "color", ("rgb", "bgr", "gray"))
    return Value(data, _shape(fields.get("shape")), dtype, layout, color, raw in (True, "true"))


def _choice(fields: dict[str, Any], key: str, choices: tuple[str, ...]) -> str | None:
    word = fields.get(key)
    if word is not None and not (isinstance(word, str) and word.lower() in choices):
        raise BadRequest(f"unknown {key} {quote(word)}; {suggest(word, choices)}")
    return word and word.lower()


def _shape(shape: Any) -> tuple[int, ...] | None:
    if shape is None:
        return None
    sizes = shape.tolist() if isinstance(shape, np.ndarray) else shape
    if not isinstance(sizes, list) or len(sizes) > MAX_AXES:
        raise BadShape(f"`shape` must be a list of at most {MAX_AXES} sizes")
    if not all(type(size) in (int, float) and 0 <= size < 2**62 and size % 1 == 0 for size in sizes):
        raise BadShape("each size in `shape` must be a whole number, and not negative")
    return tuple(map(int, sizes))


def _with_bytes(data: Any) -> Any:
    if isinstance(data, dict) and data.keys() == {"b64"}:
        if not isinstance(data["b64"], str):
            raise BadRequest("`b64` must be a string")
        return decode_base64(data["b64"])
    if isinstance(data, list) and {list, dict} & set(map(type, data)):
        return list(map(_with_bytes, data))
    return data


def _from_parts(
    parts: list[tuple[str, bytes]], stated: dict[str, Any], interface: Interface
) -> dict[str, Value]:
    grouped: dict[str, list[Any]] = {}
    for name, content in parts:
        if not interface.accepts(name) and len(interface.inputs) == 1 and name in ("file", "files", "arr_0"):
            name = _only_input(interface)
        grouped.setdefault(name, []).append(content)
    values = {}
    for name, items in grouped.items():
        try:
            if not interface.takes_bytes(name):
                items = [parse_json(x, interface.takes_integers) if _JSON_LIST.match(x) else x for x in items]
            elif items[0].startswith(npy.MAGIC) and len(items) == 1:
                items = [npy.read_npy(items[0])]
            values[name] = _value({**stated, "data": items[0] if len(items) == 1 else items})
        except GatewayError as error:
            raise error.within(f"input {quote(name)}") from None
    return values

"""The request of Paddle Serving's pipeline service, and its JSON form."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from tensorgate.contract.jsontext import parse_json
from tensorgate.contract.request import Request, Value
from tensorgate.errors import BadRequest, GatewayError, quote
from tensorgate.formats.paddle_values import read_numbers, read_tensor
from tensorgate.interface.interface import Interface

# `PipelineClient.predict(profile=True)` adds this key, to ask for timings that it can do without.
_PROFILE = "pipeline.profile"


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
    parameters = {}
    for key, sent in [*zip(keys, texts, strict=True), *((str(t.get("name", "")), t) for t in tensors)]:
        if key == _PROFILE:
            continue
        if isinstance(sent, str) and key in interface.parameters and not interface.accepts(key):
            parameters[key] = sent
            continue
        # Its examples send each picture or sentence under a key of the client's own choosing.
        only = next(iter(interface.required), "")
        name = (
            only
            if len(interface.required) == 1 and not (interface.accepts(key) or interface.takes_numbers(only))
            else key
        )
        try:
            value = Value(sent) if isinstance(sent, str) else read_tensor(sent)
            is_printed = isinstance(value.data, str) and value.data.lstrip().startswith(("array(", "["))
            if is_printed and not interface.takes_bytes(name):
                value = read_numbers(value.data, interface.parse_json)
        except GatewayError as error:
            raise error.within(f"input {quote(name)}") from None
        grouped.setdefault(name, []).append(value)
    inputs = {name: _joined(values, interface.takes_numbers(name)) for name, values in grouped.items()}
    return Request(inputs, parameters=parameters)


def _joined(values: list[Value], numeric: bool) -> Value:
    items = [value.data for value in values]
    if len(items) == 1:
        return values[0]
    return Value(";".join(items) if numeric and all(isinstance(item, str) for item in items) else items)


def read_json(body: bytes, options: Mapping[str, str], interface: Interface) -> Request:
    document = parse_json(body, exact=True)
    if not isinstance(document, dict):
        raise BadRequest('the body must be a JSON object such as {"key": ["x"], "value": ["1, 2"]}')
    if isinstance(tensors := document.get("tensors"), list):  # protobuf's JSON also allows elemType
        document["tensors"] = [
            {snake_case(k): v for k, v in t.items()} if isinstance(t, dict) else t for t in tensors
        ]
    return read_message(document, interface)


def snake_case(name: str) -> str:
    return re.sub("[A-Z]", lambda letter: f"_{letter[0].lower()}", name)

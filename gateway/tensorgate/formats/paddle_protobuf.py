"""Paddle Serving's protobuf requests: the pipeline service's, and its C++ server's."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from google.protobuf import json_format

from tensorgate.contract.jsontext import parse_json
from tensorgate.contract.request import Request, Value
from tensorgate.errors import BadRequest
from tensorgate.formats.large_protobuf import numbers_of
from tensorgate.formats.paddle import read_message, snake_case
from tensorgate.formats.paddle_values import read_tensor
from tensorgate.formats.protobuf import Package
from tensorgate.formats.v2 import named_values
from tensorgate.interface.interface import Interface
from tensorgate.limits import MAX_AXES
from tensorgate.tensors.dtypes import Array

PIPELINE_MESSAGES = Package("paddle_pipeline.proto")
GENERAL_MESSAGES = Package("paddle_general.proto")


def _set_fields(message: Any) -> dict[str, Any]:
    """Returns a message's fields by name, with lists of numbers as arrays."""
    fields = {}
    for field, value in message.ListFields():
        if field.is_repeated:
            value = (
                list(value)
                if field.type in (field.TYPE_STRING, field.TYPE_MESSAGE)
                else numbers_of(field, value)
            )
        fields[field.name] = value
    return fields


def read_pipeline(body: bytes, options: Mapping[str, str], interface: Interface) -> Request:
    fields = _set_fields(PIPELINE_MESSAGES.parse("Request", body))
    return read_message({**fields, "tensors": list(map(_set_fields, fields.get("tensors", ())))}, interface)


def read_general(body: bytes, options: Mapping[str, str], interface: Interface) -> Request:
    message, arrays = (GENERAL_MESSAGES.parse("Request", body), []) if options["proto"] else _from_json(body)
    tensors = list(map(_set_fields, message.tensor))
    for fields, numbers in zip(tensors, arrays, strict=False):
        fields |= numbers

    def read(fields: dict[str, Any]) -> Value:
        return Value(fields["data"]) if "data" in fields else read_tensor(fields)

    values = named_values(((t.get("alias_name") or t.get("name", ""), t) for t in tensors), interface, read)
    # It has no parameters of its own, so one is a tensor with a single value.
    named = [name for name in values if name in interface.parameters and not interface.accepts(name)]
    parameters = {
        name: data[0] if len(data := np.ravel(values.pop(name).data).tolist()) == 1 else data
        for name in named
    }
    return Request(values, list(message.fetch_var_names), extras=message.log_id, parameters=parameters)


def _from_json(body: bytes) -> tuple[Any, list[dict[str, Array]]]:
    """Returns the message, and apart from it each tensor's long lists of numbers, as arrays."""
    document = parse_json(body, exact=True)
    tensors = document.get("tensor") if isinstance(document, dict) else None
    arrays = [
        {snake_case(key): tensor.pop(key) for key, value in list(tensor.items()) if _is_long(value)}
        for tensor in (tensors if isinstance(tensors, list) else ())
        if isinstance(tensor, dict)
    ]
    try:
        return json_format.ParseDict(_with_lists(document), GENERAL_MESSAGES.new("Request"), True), arrays
    except (json_format.ParseError, ValueError, TypeError, OverflowError) as error:
        raise BadRequest(f"invalid JSON for this endpoint: {str(error)[:200]}") from None


def _is_long(value: Any) -> bool:
    return isinstance(value, np.ndarray) and max(value.size, len(value)) > MAX_AXES


def _with_lists(node: Any) -> Any:
    if _is_long(node):
        raise ValueError("only a tensor holds a long list of numbers")
    if isinstance(node, dict):
        return {key: _with_lists(value) for key, value in node.items()}
    if isinstance(node, list):
        return list(map(_with_lists, node))
    return node.tolist() if isinstance(node, np.ndarray) else node

"""The predict body of KServe v1 and TensorFlow Serving."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from tensorgate.contract.request import Request, Value
from tensorgate.errors import BadRequest, quote, suggest
from tensorgate.formats.columns import are_records, read_records
from tensorgate.formats.json_values import is_lone_object, only_array, parameters_in, with_bytes
from tensorgate.interface.interface import Interface

_KEYS = ("instances", "inputs", "parameters", "signature_name")
_SIGNATURES = (None, "", "serving_default")


def read_predict(body: bytes, options: Mapping[str, str], interface: Interface) -> Request:
    document = interface.parse_json(body, by_column="instances")
    if not isinstance(document, dict) or ("instances" in document) == ("inputs" in document):
        raise BadRequest("the body must be a JSON object with either `instances` or `inputs`")
    for key in document.keys() - _KEYS:
        raise BadRequest(f"unknown key {quote(key)}; {suggest(key, _KEYS)}")
    if not isinstance(asked := document.get("signature_name"), str | None) or asked not in _SIGNATURES:
        raise BadRequest("a model has one signature here, which is named serving_default")
    by_row = "instances" in document
    sent = document["instances" if by_row else "inputs"]
    if are_records(sent, interface):
        return Request(read_records(sent, interface), None, None, by_row, parameters_in(document))
    if by_row and isinstance(sent, list) and sent and _is_named(sent[0], interface):
        if not all(isinstance(row, dict) and row.keys() == sent[0].keys() for row in sent):
            raise BadRequest("every instance must name the same inputs")
        sent = {name: [row[name] for row in sent] for name in sent[0]}
    named = sent if _is_named(sent, interface) else {interface.only_input(): sent}
    values = {
        name: Value(data if name in interface.json_inputs else with_bytes(data), by_row=by_row)
        for name, data in named.items()
    }
    return Request(values, None, only_array(body, values), by_row, parameters_in(document))


def _is_named(value: Any, interface: Interface) -> bool:
    return isinstance(value, dict) and value.keys() != {"b64"} and not is_lone_object(value, interface)

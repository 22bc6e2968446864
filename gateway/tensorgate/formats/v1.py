"""The predict body of KServe v1 and TensorFlow Serving."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from tensorgate.contract.request import Request, Value
from tensorgate.errors import BadRequest
from tensorgate.formats.json_values import only_array, with_bytes
from tensorgate.interface.interface import Interface


def read_predict(body: bytes, options: Mapping[str, str], interface: Interface) -> Request:
    document = interface.parse_json(body, by_column="instances")
    if not isinstance(document, dict) or ("instances" in document) == ("inputs" in document):
        raise BadRequest("the body must be a JSON object with either `instances` or `inputs`")
    by_row = "instances" in document
    sent = document["instances" if by_row else "inputs"]
    if by_row and isinstance(sent, list) and sent and _is_named(sent[0]):
        if not all(isinstance(row, dict) and row.keys() == sent[0].keys() for row in sent):
            raise BadRequest("every instance must name the same inputs")
        sent = {name: [row[name] for row in sent] for name in sent[0]}
    named = sent if _is_named(sent) else {interface.only_input(): sent}
    values = {name: Value(with_bytes(data)) for name, data in named.items()}
    return Request(values, numbers_at=only_array(body, values), extras=by_row)


def _is_named(value: Any) -> bool:
    return isinstance(value, dict) and value.keys() != {"b64"}

"""An endpoint's contract as the JSON Schemas of its request and its reply."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tensorgate.limits import MAX_AXES
from tensorgate.tensors.dtypes import DTYPES, FLOATS
from tensorgate.tensors.spec import Dim, show_shape

Schema = dict[str, Any]
Facts = Mapping[str, Any]
"""What `describe()` says of an endpoint, or of one of its inputs or outputs."""


def named(name: str, section: str = "schemas") -> Schema:
    return {"$ref": f"#/components/{section}/{name}"}


def record(properties: Mapping[str, Schema], required: Sequence[str] | None = None, **more: Any) -> Schema:
    required = list(properties) if required is None else required
    return {"type": "object", "properties": properties, "required": required, **more}


_TEXT = {"type": "string"}
_CLOSED: Schema = {"additionalProperties": False}

VALUE_OPTIONS: dict[str, Schema] = {
    "layout": {**_TEXT, "description": "The order of the data's axes, such as NHWC"},
    "color": {**_TEXT, "enum": ["rgb", "bgr", "gray"], "description": "The order of the pixels' channels"},
    "raw": {"type": "boolean", "description": "This is the model's finished tensor: skip the input's steps"},
}
_STATED: dict[str, Schema] = {
    "shape": {"type": "array", "items": {"type": "integer", "minimum": 0}, "maxItems": MAX_AXES},
    "dtype": {**_TEXT, "enum": DTYPES},
    **VALUE_OPTIONS,
}
SHARED: dict[str, Schema] = {
    "NotFinite": {**_TEXT, "enum": ["NaN", "Infinity", "-Infinity"]},
    "Tensor": record(
        {"data": {"description": "Flat or nested values"}, **_STATED},
        ["data"],
        description="Values, with what the client knows about them",
        **_CLOSED,
    ),
    "File": record(
        {"b64": {**_TEXT, "contentEncoding": "base64"}, **_STATED},
        ["b64"],
        description="A picture, .npy or CSV file, or any bytes",
        **_CLOSED,
    ),
    "Error": record({"error": _TEXT, "code": _TEXT}),
    "Endpoint": record(
        {
            "name": _TEXT,
            "kind": {**_TEXT, "enum": ["model", "route", "pipeline"]},
            "state": _TEXT,
            "inputs": {"type": "object"},
            "outputs": {"type": "object"},
            "example": {"type": ["object", "null"]},
        },
        ["name", "kind", "state"],
    ),
}


def request(facts: Facts) -> Schema:
    """Before a model's first load its contract is not known, and the schema leaves it open."""
    inputs: Schema = {}
    if "inputs" in facts:
        values = {name: _value(entry) for name, entry in facts["inputs"].items()}
        inputs = record(values, _required(facts))
        if len(values) == 1:
            inputs = {"anyOf": [inputs, *values.values()]}
    names = {**_TEXT, "enum": list(facts["outputs"])} if "outputs" in facts else _TEXT
    return record({"inputs": inputs, "outputs": {"type": "array", "items": names}}, ["inputs"], **_CLOSED)


def form(facts: Facts) -> Schema:
    files = {"type": "array", "items": {**_TEXT, "format": "binary"}, "minItems": 1}
    return record(dict.fromkeys(facts["inputs"], files), _required(facts))


def reply(facts: Facts) -> Schema:
    outputs = {
        name: {**_nested(_element(tensor), tensor["shape"]), "description": _in_words(tensor)}
        for name, tensor in facts.get("outputs", {}).items()
    }
    notes = {"type": "object", "additionalProperties": {"type": "array", "items": _TEXT}}
    members = {"model": _TEXT, "version": _TEXT, "outputs": record(outputs, []), "normalized": notes}
    return record(members, ["model", "version", "outputs"])


def _required(facts: Facts) -> list[str]:
    return [name for name, entry in facts["inputs"].items() if not entry.get("optional")]


def _value(entry: Facts) -> Schema:
    """The exact form comes first, since that is the one that tools show."""
    if entry["kind"] == "image":
        picture = {"anyOf": [named("File"), {**_TEXT, "contentEncoding": "base64"}]}
        pixels = {"type": "array", "items": {"type": "array"}, "description": "Pixels in HW, HWC or NHWC"}
        forms = [*picture["anyOf"], _nested(picture, ["batch"]), pixels, named("Tensor")]
        return {"description": f"A picture or several, read as {entry['color']}", "anyOf": forms}
    if entry["kind"] == "text":
        sample = [2] * entry["pairs"]
        forms = [_nested(_TEXT, sample), _nested(_TEXT, ["batch", *sample]), named("File"), named("Tensor")]
        return {"description": f"Text, cut to {entry['max_length']} tokens", "anyOf": forms}
    element, shape = _element(entry), entry["shape"]
    forms = [_nested(element, shape)]
    if shape and isinstance(shape[0], str):
        forms.append({**_nested(element, shape[1:]), "description": "One sample"})
    if entry["dtype"] != "bytes":
        forms.append({**_TEXT, "description": "Numbers, with `,` between values and `;` between rows"})
    return {"description": _in_words(entry), "anyOf": [*forms, named("Tensor"), named("File")]}


def _element(tensor: Facts) -> Schema:
    dtype, bounds = tensor["dtype"], tensor.get("range")
    if dtype == "bool":
        return {"type": "boolean"}
    if dtype == "bytes":
        return {"anyOf": [_TEXT, named("File")]}
    if not bounds:
        if dtype in FLOATS:
            return {"anyOf": [{"type": "number"}, named("NotFinite")]}
        bounds = int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)
    return {"type": "number" if dtype in FLOATS else "integer", "minimum": bounds[0], "maximum": bounds[1]}


def _nested(schema: Schema, shape: Sequence[Dim]) -> Schema:
    for dim in reversed(shape):
        size = {"minItems": dim, "maxItems": dim} if isinstance(dim, int) else {}
        schema = {"type": "array", "items": schema, **size}
    return schema


def _in_words(tensor: Facts) -> str:
    layout = f" in {tensor['layout']}" if "layout" in tensor else ""
    return f"{tensor['dtype']} {show_shape(tensor['shape'])}{layout}" + ", ragged" * ("ragged" in tensor)

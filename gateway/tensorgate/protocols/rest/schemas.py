"""An endpoint's contract as the JSON Schemas of its request and its reply."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tensorgate.interface.description import Contract, InputDescription
from tensorgate.limits import MAX_AXES
from tensorgate.tensors.dtypes import DTYPES, FLOATS
from tensorgate.tensors.spec import ANY_RANK, Dim, TensorSpec, show_shape

Schema = dict[str, Any]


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


def request(contract: Contract | None) -> Schema:
    """Returns a request's schema. Before a model's first load it is open, as the contract is not known."""
    inputs: Schema = {}
    if contract:
        values = {name: _value(entry) for name, entry in contract.inputs.items()}
        inputs = record(values, _required(contract))
        if len(only := _required(contract) or list(values)) == 1:
            inputs = {"anyOf": [inputs, values[only[0]]]}
    names = {**_TEXT, "enum": list(contract.outputs)} if contract else _TEXT
    given = record(parameters(contract), [], **_CLOSED) if contract else {"type": "object"}
    members = {"inputs": inputs, "outputs": {"type": "array", "items": names}, "parameters": given}
    return record(members, ["inputs"], **_CLOSED)


def parameters(contract: Contract) -> dict[str, Schema]:
    def schema(spec: TensorSpec) -> Schema:
        plain = (
            _TEXT
            if spec.dtype == "bytes"
            else {"type": "number"}
            if spec.dtype in FLOATS and not spec.range
            else None
        )
        return (plain or _element(spec)) | ({} if spec.default is None else {"default": spec.default})

    return {name: schema(spec) for name, spec in contract.parameters.items()}


def form(contract: Contract) -> Schema:
    files = {"type": "array", "items": {**_TEXT, "format": "binary"}, "minItems": 1}
    return record(dict.fromkeys(contract.inputs, files), _required(contract))


def reply(contract: Contract | None) -> Schema:
    outputs = {
        name: {**_nested(_element(spec), _as_replied(spec, contract)), "description": _in_words(spec)}
        for name, spec in (contract.outputs.items() if contract else ())
    }
    notes = {"type": "object", "additionalProperties": {"type": "array", "items": _TEXT}}
    members = {"model": _TEXT, "version": _TEXT, "outputs": record(outputs, []), "normalized": notes}
    return record(members, ["model", "version", "outputs"])


def _as_replied(spec: TensorSpec, contract: Contract | None) -> Sequence[Dim]:
    """Returns an output's shape, in which `top` may change the last axis."""
    has_top = contract is not None and "top" in contract.parameters and len(spec.shape) == 2
    return (spec.shape[0], "top") if has_top else spec.shape


def _required(contract: Contract) -> list[str]:
    return [name for name, entry in contract.inputs.items() if not entry.optional]


def _value(entry: InputDescription) -> Schema:
    """Returns the forms in which an input may be sent. The exact one is first, since tools show that."""
    if entry.kind == "image":
        picture = {"anyOf": [named("File"), {**_TEXT, "contentEncoding": "base64"}]}
        pixels = {"type": "array", "items": {"type": "array"}, "description": "Pixels in HW, HWC or NHWC"}
        forms = [*picture["anyOf"], _nested(picture, ["batch"]), pixels, named("Tensor")]
        return {"description": f"A picture or several, read as {entry.color}", "anyOf": forms}
    if entry.kind == "text":
        sample = [2] * entry.pairs
        forms = [_nested(_TEXT, sample), _nested(_TEXT, ["batch", *sample]), named("File"), named("Tensor")]
        return {"description": f"Text, cut to {entry.max_length} tokens", "anyOf": forms}
    if entry.tensor.is_json:
        return {"description": "A JSON object, or one for each row", "type": ["object", "array"]}
    element, shape = _element(entry.tensor), entry.tensor.shape
    forms = [_nested(element, shape)]
    if entry.tensor.batched:
        forms.append({**_nested(element, shape[1:]), "description": "One sample"})
    if entry.tensor.dtype != "bytes":
        forms.append({**_TEXT, "description": "Numbers, with `,` between values and `;` between rows"})
    return {"description": _in_words(entry.tensor), "anyOf": [*forms, named("Tensor"), named("File")]}


def _element(tensor: TensorSpec) -> Schema:
    dtype, bounds = tensor.dtype, tensor.range
    if tensor.is_json:
        return {}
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
    if shape == ANY_RANK:
        return {"anyOf": [schema, {"type": "array"}]}
    for dim in reversed(shape):
        size = {"minItems": dim, "maxItems": dim} if isinstance(dim, int) else {}
        schema = {"type": "array", "items": schema, **size}
    return schema


def _in_words(spec: TensorSpec) -> str:
    layout = f" in {spec.layout}" if spec.layout else ""
    return f"{'json' if spec.is_json else spec.dtype} {show_shape(spec.shape)}{layout}" + ", ragged" * bool(
        spec.ragged
    )

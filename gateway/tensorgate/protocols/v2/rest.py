"""Version 2 over HTTP, with JSON and binary tensors."""

from __future__ import annotations

import re
import zlib
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any

import numpy as np
from starlette.requests import Request as HttpRequest
from starlette.responses import Response
from starlette.routing import Route

from tensorgate.contract.dtypes import Tensors, is_ragged, numpy_dtype
from tensorgate.contract.jsontext import parse_json
from tensorgate.contract.request import Request, Value
from tensorgate.errors import BadRequest
from tensorgate.interface.interface import Interface
from tensorgate.interface.reader import BINARY_DISCOUNT, Reader
from tensorgate.protocols.http import JSON, Dialect, Facts, Headers, Reply, Wire
from tensorgate.protocols.jsonvalues import (
    VALUE_OPTIONS,
    dumps,
    json_response,
    jsonable,
    read_shape,
    read_value,
)
from tensorgate.protocols.v2 import metadata
from tensorgate.protocols.v2.infer import class_count, for_the_wire, named_values
from tensorgate.protocols.v2.tensors import HEADER_LENGTH, datatype_of, dtype_of, from_raw, row_shapes, to_raw
from tensorgate.runtime.gateway import Gateway

_WINDOW_BITS = {"gzip": 16 + zlib.MAX_WBITS, "deflate": zlib.MAX_WBITS}


def read_infer(body: bytes, options: Mapping[str, str], interface: Interface) -> Request:
    length = int(options.get("length", len(body)))
    if length == 0 and "length" in options:
        return _sole_input(body, interface)
    document = parse_json(body[:length], interface.takes_integers)
    rest = memoryview(body)[length:]

    def read(tensor: dict[str, Any]) -> Value:
        nonlocal rest
        parameters = _parameters(tensor)
        fields = {key: parameters[key] for key in VALUE_OPTIONS if key in parameters}
        dtype = dtype_of(tensor["datatype"]) if "datatype" in tensor else None
        if (size := parameters.get("binary_data_size")) is None:
            return read_value(
                {**fields, "data": _data(tensor, dtype), "dtype": dtype, "shape": tensor.get("shape")}
            )
        shape = read_shape(tensor.get("shape"))
        if type(size) is not int or not 0 <= size <= len(rest) or dtype is None or shape is None:
            raise BadRequest("binary data needs a datatype, a shape, and a size that the body holds")
        raw, rest = rest[:size], rest[size:]
        return read_value({**fields, "data": from_raw(raw, dtype, shape)})

    values = named_values(_tensors(document, "inputs"), interface, read)
    if len(rest):
        raise BadRequest(f"the body has {len(rest)} bytes that belong to no input")
    common = _parameters(document)
    binary = common.get("binary_data_output") is True
    asked = {name: _parameters(tensor) for name, tensor in _tensors(document, "outputs")}
    forms = {name: [bool(wish.get("binary_data", binary)), class_count(wish)] for name, wish in asked.items()}
    identifier = document.get("id") if isinstance(document.get("id"), str) else None
    return Request(values, list(asked), extras=[identifier, binary, forms, common.get("row_shapes") is True])


def _tensors(document: Any, side: str) -> list[tuple[str, dict[str, Any]]]:
    listed = (
        (document.get(side) or [])
        if isinstance(document, dict) and not isinstance(document.get(side), np.ndarray)
        else None
    )
    if not isinstance(listed, list) or not all(
        isinstance(t, dict) and isinstance(t.get("name"), str) for t in listed
    ):
        raise BadRequest(f"the body must be a JSON object whose `{side}` is a list of named tensors")
    return [(tensor["name"], tensor) for tensor in listed]


def _parameters(holder: dict[str, Any]) -> dict[str, Any]:
    return parameters if isinstance(parameters := holder.get("parameters"), dict) else {}


def _data(tensor: dict[str, Any], dtype: str | None) -> Any:
    if "data" not in tensor:
        raise BadRequest("has neither `data` nor `binary_data_size`")
    data = tensor["data"]
    if isinstance(data, list) and dtype and "float" in dtype:
        return ["NaN" if item is None else item for item in data]  # as the kserve client writes it
    return data


def _sole_input(body: bytes, interface: Interface) -> Request:
    name = interface.only_input()
    if not interface.takes_numbers(name):
        return Request({name: Value(body)}, extras=[None, True, {}, False])
    spec = interface.inputs[name].tensors[0]
    values = from_raw(body, spec.dtype, [len(body) // numpy_dtype(spec.dtype).itemsize])
    try:
        values = values.reshape([dim if isinstance(dim, int) else -1 for dim in spec.shape])
    except ValueError:
        raise BadRequest(f"input '{name}': {len(body)} bytes with no header do not give one shape") from None
    return Request({name: Value(values)}, extras=[None, True, {}, False])


def write_infer(facts: Facts, tensors: Tensors) -> Reply:
    identifier, binary_by_default, forms, takes_ragged = facts["extras"]
    outputs, raws = [], []
    for name, array in tensors.items():
        binary, classes = forms.get(name, (binary_by_default, 0))
        ragged = {"row_shapes": row_shapes(array)} if takes_ragged and binary and is_ragged(array) else {}
        array = array if ragged else for_the_wire(name, array, classes)
        tensor: dict[str, Any] = {"name": name, "datatype": datatype_of(array), "shape": array.shape}
        if binary:
            raws.append(to_raw(array))
            tensor["parameters"] = {"binary_data_size": len(raws[-1]), **ragged}
        else:
            tensor["data"] = jsonable(array.ravel(), lambda encoded: encoded)
        outputs.append(tensor)
    named = {"model_name": facts["model"], "model_version": facts["version"]}
    head = dumps({**named, **({} if identifier is None else {"id": identifier}), "outputs": outputs})
    headers = {"content-type": "application/octet-stream", HEADER_LENGTH: str(len(head))} if raws else {}
    body = b"".join([head, *raws])
    if encoding := facts["encoding"]:
        deflater = zlib.compressobj(1, wbits=_WINDOW_BITS[encoding])
        headers, body = (
            {"content-type": JSON, **headers, "content-encoding": encoding},
            deflater.compress(body) + deflater.flush(),
        )
    return headers, body


def _is_binary(facts: Facts) -> bool:
    _, by_default, forms, _ = facts["extras"]
    return not facts["encoding"] and (
        all(form == [True, 0] for form in forms.values()) if forms else by_default
    )


@lru_cache(maxsize=1024)
def _wire(length: str | None, accepted: str | None) -> Wire:
    reader = Reader(read_infer, {})
    if length is not None:
        if not (length.isascii() and length.isdigit() and len(length) < 19):
            raise BadRequest("Inference-Header-Content-Length must be a count of bytes")
        reader = Reader(
            read_infer, {"length": length}, lambda body: int(length) + len(body) // BINARY_DISCOUNT
        )
    # Most HTTP libraries offer a list of encodings unasked, and compressing tensors rarely pays.
    return Wire(reader, write_infer, {"encoding": accepted if accepted in _WINDOW_BITS else None}, _is_binary)


def _negotiate(query: str, headers: Headers) -> Wire:
    return _wire(headers.get(HEADER_LENGTH), headers.get("accept-encoding"))


def routes(gateway: Gateway) -> list[Route]:
    def route(path: str, answer: Callable[..., Any], ok: str | None = None, method: str = "GET") -> Route:
        async def respond(request: HttpRequest) -> Response:
            body = answer(gateway, **request.path_params)
            return json_response(body, ok is None or body[ok])

        return Route(path, respond, methods=[method])

    found = [
        route("/v2", metadata.server),
        route("/v2/health/live", metadata.health, "live"),
        route("/v2/health/ready", metadata.health, "ready"),
        route("/v2/models/stats", metadata.statistics),
        route("/v2/repository/index", metadata.index, method="POST"),
    ]
    for model in ("/v2/models/{name}", "/v2/models/{name}/versions/{version}"):
        found += [route(model, metadata.model), route(f"{model}/ready", metadata.readiness, "ready")]
        found += [route(f"{model}/config", metadata.config), route(f"{model}/stats", metadata.statistics)]
    return found


DIALECT = Dialect(
    "v2", re.compile(r"/v2/models/(?P<name>[^/]+)(?:/versions/(?P<version>[^/]+))?/infer"), _negotiate
)

"""KServe v1 and TensorFlow Serving's REST API."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

import pybase64
from starlette.requests import Request as HttpRequest
from starlette.responses import Response
from starlette.routing import Route

from tensorgate.contract.dtypes import Array, Tensors
from tensorgate.contract.jsontext import parse_json
from tensorgate.contract.request import Request, Value
from tensorgate.errors import BadRequest
from tensorgate.interface.interface import Interface
from tensorgate.interface.reader import Reader
from tensorgate.protocols.http import Dialect, Facts, Reply, Wire
from tensorgate.protocols.jsonvalues import dumps, json_response, jsonable, only_array, with_bytes
from tensorgate.runtime.gateway import Gateway


def read_predict(body: bytes, options: Mapping[str, str], interface: Interface) -> Request:
    document = parse_json(body, interface.takes_integers)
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


def write_predictions(facts: Facts, tensors: Tensors) -> Reply:
    def written(name: str, array: Array) -> Any:
        return _as_b64(array) if name.endswith("_bytes") and array.dtype.kind == "O" else jsonable(array)

    key = "predictions" if facts["extras"] else "outputs"
    lengths = {array.shape[:1] for array in tensors.values()}
    if len(tensors) == 1:
        return {}, dumps({key: written(*next(iter(tensors.items())))})
    if not facts["extras"]:
        return {}, dumps({key: {name: written(name, array) for name, array in tensors.items()}})
    if len(lengths) > 1 or lengths == {()}:
        raise BadRequest("the outputs do not have a row for each instance; send `inputs` instead")
    rows = range(lengths.pop()[0])
    return {}, dumps(
        {key: [{name: written(name, a[row, ...]) for name, a in tensors.items()} for row in rows]}
    )


def _as_b64(value: Any) -> Any:
    if isinstance(value, bytes):
        return {"b64": pybase64.b64encode_as_string(value)}
    return list(map(_as_b64, value)) if value.ndim else _as_b64(value.item())


def routes(gateway: Gateway) -> list[Route]:
    async def alive(request: HttpRequest) -> Response:
        return json_response({"status": "alive"})

    async def models(request: HttpRequest) -> Response:
        return json_response({"models": list(gateway.endpoints)})

    async def status(request: HttpRequest) -> Response:
        endpoint = gateway.find(**request.path_params)
        facts = endpoint.describe()
        state = "AVAILABLE" if endpoint.ready else "END" if "error" in facts else "LOADING"
        outcome = {
            "error_code": "UNKNOWN" if "error" in facts else "OK",
            "error_message": facts.get("error", ""),
        }
        versions = [{"version": facts.get("version", "1"), "state": state, "status": outcome}]
        body = {"name": endpoint.name, "ready": endpoint.ready, "model_version_status": versions}
        return json_response(body, endpoint.ready)

    statuses = [Route(f"/v1/models/{{name}}{version}", status) for version in ("", "/versions/{version}")]
    return [Route("/", alive), Route("/v1/models", models), *statuses]


_WIRE = Wire(Reader(read_predict, {}), write_predictions, {})
_PATH = re.compile(r"/v1/models/(?P<name>[^/]+?)(?:/(?:versions|labels)/(?P<version>[^/]+))?:predict")
DIALECT = Dialect("v1", _PATH, lambda query, headers: _WIRE)

"""KServe v1 and TensorFlow Serving's REST API."""

import re
from typing import Any

import pybase64
from starlette.requests import Request as HttpRequest
from starlette.responses import Response
from starlette.routing import Route

from tensorgate.errors import BadRequest
from tensorgate.formats.json_values import dumps, jsonable
from tensorgate.formats.v1 import read_predict
from tensorgate.interface.reader import Reader
from tensorgate.protocols.http import Dialect, Reply, json_response, status_for
from tensorgate.protocols.responder import ReplyMeta, WireFormat
from tensorgate.runtime.gateway import Gateway
from tensorgate.tensors.dtypes import Array, Tensors


def write_predictions(meta: ReplyMeta, tensors: Tensors) -> Reply:
    def written(name: str, array: Array) -> Any:
        return _as_b64(array) if name.endswith("_bytes") and array.dtype.kind == "O" else jsonable(array)

    key = "predictions" if meta.request.extras else "outputs"
    lengths = {array.shape[:1] for array in tensors.values()}
    if len(tensors) == 1:
        return {}, dumps({key: written(*next(iter(tensors.items())))})
    if not meta.request.extras:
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
        found = status_for(request, endpoint)
        state = "AVAILABLE" if endpoint.ready else "END" if found.error else "LOADING"
        outcome = {"error_code": "UNKNOWN" if found.error else "OK", "error_message": found.error or ""}
        versions = [{"version": found.version or "1", "state": state, "status": outcome}]
        body = {"name": endpoint.name, "ready": endpoint.ready, "model_version_status": versions}
        return json_response(body, endpoint.ready)

    statuses = [Route(f"/v1/models/{{name}}{version}", status) for version in ("", "/versions/{version}")]
    return [Route("/", alive), Route("/v1/models", models), *statuses]


_WIRE = WireFormat(Reader(read_predict, {}), write_predictions, {})
_PATH = re.compile(r"/v1/models/(?P<name>[^/]+?)(?:/(?:versions|labels)/(?P<version>[^/]+))?:predict")
DIALECT = Dialect("v1", _PATH, lambda query, headers: _WIRE)

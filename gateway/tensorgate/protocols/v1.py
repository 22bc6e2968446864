"""KServe v1 and TensorFlow Serving's REST API."""

import re
from typing import Any

import pybase64
from starlette.requests import Request as HttpRequest
from starlette.responses import Response
from starlette.routing import Route

from tensorgate.errors import BadRequest, Unavailable
from tensorgate.formats.json_values import dumps, reply_value
from tensorgate.formats.v1 import read_predict
from tensorgate.interface.reader import Reader
from tensorgate.protocols.http import Dialect, Reply, json_response, status_for
from tensorgate.protocols.responder import ReplyMeta, WireFormat
from tensorgate.runtime.gateway import Gateway
from tensorgate.tensors.dtypes import Array, Tensors
from tensorgate.tensors.spec import ANY_RANK, BATCH, TensorSpec

_DTYPES = {"float16": "half", "float32": "float", "float64": "double", "bytes": "string"}


def write_predictions(meta: ReplyMeta, tensors: Tensors) -> Reply:
    def written(name: str, array: Array) -> Any:
        if name.endswith("_bytes") and array.dtype.kind == "O":
            return _as_b64(array)
        value = reply_value(name, array, meta.request)
        return value[0] if name in meta.request.json_outputs and not array.ndim else value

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
        """Lists the names as KServe does and, under other keys, as OpenAI does."""
        names = list(gateway.endpoints)
        data = [{"id": name, "object": "model", "created": 0, "owned_by": "tensorgate"} for name in names]
        return json_response({"models": names, "object": "list", "data": data})

    async def status(request: HttpRequest) -> Response:
        endpoint = gateway.find(**request.path_params)
        found = status_for(request, endpoint)
        state = "AVAILABLE" if endpoint.ready else "END" if found.error else "LOADING"
        outcome = {"error_code": "UNKNOWN" if found.error else "OK", "error_message": found.error or ""}
        versions = [{"version": found.version or "1", "state": state, "status": outcome}]
        body = {"name": endpoint.name, "ready": endpoint.ready, "model_version_status": versions}
        return json_response(body, endpoint.ready)

    async def metadata(request: HttpRequest) -> Response:
        found = status_for(request, gateway.find(**request.path_params))
        if found.contract is None:
            raise Unavailable(f"model '{found.name}' is {found.state}, so its tensors are not known")
        inputs = {
            name: _tensor_info(
                name,
                entry.tensor
                if entry.kind == "tensor"
                else TensorSpec(name, "bytes", (BATCH, *[2] * entry.pairs)),
            )
            for name, entry in found.contract.inputs.items()
        }
        outputs = {name: _tensor_info(name, spec) for name, spec in found.contract.outputs.items()}
        signature = {"inputs": inputs, "outputs": outputs, "method_name": "tensorflow/serving/predict"}
        model = {"name": found.name, "signature_name": "", "version": found.version or "1"}
        signatures = {"signature_def": {"signature_def": {"serving_default": signature}}}
        return json_response({"model_spec": model, "metadata": signatures})

    listed = [Route("/", alive), Route("/v1/models", models)]
    for model in ("/v1/models/{name}", "/v1/models/{name}/versions/{version}"):
        listed += [Route(model, status), Route(f"{model}/metadata", metadata)]
    return listed


def _tensor_info(name: str, spec: TensorSpec) -> dict[str, Any]:
    """Writes TensorFlow's TensorInfo as protobuf's JSON has it, with 64-bit integers as text."""
    is_open = spec.shape == ANY_RANK
    dims = [{"size": str(dim if isinstance(dim, int) else -1), "name": ""} for dim in spec.shape]
    dtype = f"DT_{_DTYPES.get(spec.dtype, spec.dtype).upper()}"
    return {
        "dtype": dtype,
        "tensor_shape": {"dim": [] if is_open else dims, "unknown_rank": is_open},
        "name": name,
    }


_WIRE = WireFormat(Reader(read_predict, {}), write_predictions, {})
_PATH = re.compile(r"/v1/models/(?P<name>[^/]+?)(?:/(?:versions|labels)/(?P<version>[^/]+))?:predict")
DIALECT = Dialect("v1", _PATH, lambda query, headers: _WIRE)

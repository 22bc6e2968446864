"""Version 2 over HTTP, with JSON and binary tensors."""

import re
import zlib
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any

from starlette.requests import Request as HttpRequest
from starlette.responses import Response
from starlette.routing import Route

from tensorgate.contract.jsontext import parse_json
from tensorgate.errors import BadRequest, TooLarge
from tensorgate.formats.json_values import dumps, jsonable
from tensorgate.formats.v2 import read_infer
from tensorgate.formats.v2_tensors import HEADER_LENGTH, datatype_of, row_shapes, to_raw
from tensorgate.interface.reader import Reader
from tensorgate.limits import MAX_HEAD_BYTES
from tensorgate.protocols.http import JSON, Dialect, Headers, Reply, json_response
from tensorgate.protocols.responder import ReplyMeta, WireFormat
from tensorgate.protocols.v2 import metadata
from tensorgate.protocols.v2.outputs import for_the_wire
from tensorgate.runtime.gateway import Gateway
from tensorgate.tensors.dtypes import Tensors, is_ragged
from tensorgate.tuning import BINARY_DISCOUNT

_WINDOW_BITS = {"gzip": 16 + zlib.MAX_WBITS, "deflate": zlib.MAX_WBITS}


def write_infer(meta: ReplyMeta, tensors: Tensors) -> Reply:
    identifier, binary_by_default, forms, takes_ragged = meta.request.extras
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
        if name in meta.request.json_outputs:
            tensor["parameters"] = {**tensor.get("parameters", {}), "content_type": "json"}
        outputs.append(tensor)
    named = {"model_name": meta.model, "model_version": meta.version}
    head = dumps({**named, **({} if identifier is None else {"id": identifier}), "outputs": outputs})
    headers = {"content-type": "application/octet-stream", HEADER_LENGTH: str(len(head))} if raws else {}
    body = b"".join([head, *raws])
    if encoding := meta.options["encoding"]:
        deflater = zlib.compressobj(1, wbits=_WINDOW_BITS[encoding])
        headers, body = (
            {"content-type": JSON, **headers, "content-encoding": encoding},
            deflater.compress(body) + deflater.flush(),
        )
    return headers, body


def _is_binary(meta: ReplyMeta) -> bool:
    _, by_default, forms, _ = meta.request.extras
    return not meta.options["encoding"] and (
        all(form == [True, 0] for form in forms.values()) if forms else by_default
    )


@lru_cache(maxsize=1024)
def _wire(length: str | None, accepted: str | None) -> WireFormat:
    reader = Reader(read_infer, {})
    if length is not None:
        if not (length.isascii() and length.isdigit() and len(length) < 19):
            raise BadRequest("Inference-Header-Content-Length must be a count of bytes")
        reader = Reader(
            read_infer, {"length": length}, lambda body: int(length) + len(body) // BINARY_DISCOUNT
        )
    # Most HTTP libraries offer a list of encodings unasked, and compressing tensors rarely pays.
    return WireFormat(
        reader, write_infer, {"encoding": accepted if accepted in _WINDOW_BITS else None}, _is_binary
    )


def _negotiate(query: Mapping[str, str], headers: Headers) -> WireFormat:
    return _wire(headers.get(HEADER_LENGTH), headers.get("accept-encoding"))


def routes(gateway: Gateway) -> list[Route]:
    def route(path: str, answer: Callable[..., Any], ok: str | None = None) -> Route:
        async def respond(request: HttpRequest) -> Response:
            body = answer(gateway, **request.path_params)
            return json_response(body, ok is None or body[ok])

        return Route(path, respond, methods=["GET"])

    async def index(request: HttpRequest) -> Response:
        body = b""
        async for chunk in request.stream():
            if len(body := body + chunk) > MAX_HEAD_BYTES:
                raise TooLarge('the body is too large for this request, which takes only {"ready": true}')
        asked = parse_json(body or b"{}", exact=False)
        if (
            not isinstance(asked, dict)
            or asked.keys() - {"ready"}
            or not isinstance(asked.get("ready", False), bool)
        ):
            raise BadRequest('the body must be empty, or {"ready": true} for only the models that are ready')
        return json_response(metadata.index(gateway, asked.get("ready", False)))

    found = [
        route("/v2", metadata.server),
        route("/v2/health/live", metadata.health, "live"),
        route("/v2/health/ready", metadata.health, "ready"),
        route("/v2/models/stats", metadata.statistics),
        Route("/v2/repository/index", index, methods=["POST"]),
    ]
    for model in ("/v2/models/{name}", "/v2/models/{name}/versions/{version}"):
        found += [route(model, metadata.model), route(f"{model}/ready", metadata.readiness, "ready")]
        found += [route(f"{model}/config", metadata.config), route(f"{model}/stats", metadata.statistics)]
    return found


DIALECT = Dialect(
    "v2", re.compile(r"/v2/models/(?P<name>[^/]+)(?:/versions/(?P<version>[^/]+))?/infer"), _negotiate
)

"""Version 2 over gRPC."""

from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any

from google.protobuf.json_format import ParseDict

from tensorgate.errors import GatewayError
from tensorgate.formats.v2_grpc import MESSAGES, read_infer
from tensorgate.formats.v2_tensors import datatype_of, to_raw
from tensorgate.interface.prepared import RequestMeta
from tensorgate.interface.reader import Reader
from tensorgate.protocols.grpc import Call, Service
from tensorgate.protocols.responder import ReplyMeta, WireFormat
from tensorgate.protocols.v2 import metadata
from tensorgate.protocols.v2.outputs import for_the_wire
from tensorgate.runtime.requests import BatchResult
from tensorgate.tensors.dtypes import Tensors
from tensorgate.tuning import BINARY_DISCOUNT

_PROTOCOL = "v2-grpc"
_KEYLESS = ("ServerLive", "ServerReady")


def write_infer(meta: ReplyMeta, tensors: Tensors) -> bytes:
    identifier, classes = meta.request.extras
    reply = MESSAGES.new(
        "ModelInferResponse", model_name=meta.model, model_version=meta.version, id=identifier
    )
    for name, array in tensors.items():
        array = for_the_wire(name, array, classes.get(name, 0))
        reply.outputs.add(name=name, datatype=datatype_of(array), shape=array.shape)
        reply.raw_output_contents.append(to_raw(array))
    written: bytes = reply.SerializeToString()
    return written


def write_rows(result: BatchResult, meta: RequestMeta) -> list[bytes]:
    """Writes what all the rows' replies share only once, since protobuf merges messages that are joined."""
    arrays = {name: result.tensors[name] for name in meta.outputs}
    if any(meta.extras[1].values()) or any(array.dtype.kind == "O" for array in arrays.values()):
        return []
    shared = MESSAGES.parse(
        "ModelInferResponse",
        write_infer(ReplyMeta(result.model, result.version, meta, {}), result.select(meta, 0)),
    )
    shared.ClearField("raw_output_contents")
    replies = [shared.SerializeToString()] * result.requests
    for array in arrays.values():
        raw, size = to_raw(array), array.nbytes // len(array)
        field = MESSAGES.new("ModelInferResponse", raw_output_contents=[raw[:size]]).SerializeToString()
        key = field[: len(field) - size]
        replies = [reply + key + raw[row * size : (row + 1) * size] for row, reply in enumerate(replies)]
    return replies


def _wire(cost: Callable[[bytes], int]) -> WireFormat:
    reader = Reader(read_infer, {}, cost, trickles=True)
    return WireFormat(reader, write_infer, {}, lambda meta: True, write_rows)


_RAW, _TYPED = _wire(lambda body: len(body) // BINARY_DISCOUNT), _wire(len)


def _infer(call: Call, body: bytes) -> Awaitable[bytes]:
    message = MESSAGES.parse("ModelInferRequest", body)
    wire = _RAW if len(message.raw_input_contents) == len(message.inputs) else _TYPED
    return call.predict(message.model_name, message.model_version or None, _PROTOCOL, wire, body)


async def _stream(call: Call, bodies: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    async for body in bodies:
        reply = MESSAGES.new("ModelStreamInferResponse")
        try:
            reply.infer_response.ParseFromString(await _infer(call, body))
        except GatewayError as error:
            reply.error_message = error.message
            reply.infer_response.id = MESSAGES.parse("ModelInferRequest", body).id
        yield reply.SerializeToString()


def _plain(method: str, answer: Callable[..., Any], wrapper: str | None = None) -> Any:
    async def handle(call: Call, body: bytes) -> Any:
        request = MESSAGES.parse(f"{method}Request", body)
        named = {"name": request.name, "version": request.version or None} if hasattr(request, "name") else {}
        if method not in _KEYLESS:
            call.admit(named.get("name") or (None if method == "ServerMetadata" else "*"))
        found = answer(
            call.gateway, **named, **({"only_ready": request.ready} if method == "RepositoryIndex" else {})
        )
        reply = ParseDict({wrapper: found} if wrapper else found, MESSAGES.new(f"{method}Response"), True)
        return reply.SerializeToString()

    return handle


def _managing(action: str) -> Any:
    async def handle(call: Call, body: bytes) -> bytes:
        request = MESSAGES.parse("RepositoryModelLoadRequest", body)
        # KServe's field 1 is the model, where Triton has a repository.
        await call.manage(action, request.model_name or request.repository_name, list(request.parameters))
        return b""

    return handle


SERVICE = Service(
    MESSAGES,
    "GRPCInferenceService",
    {
        "ModelInfer": _infer,
        "ModelStreamInfer": _stream,
        "ServerLive": _plain("ServerLive", metadata.health),
        "ServerReady": _plain("ServerReady", metadata.health),
        "ServerMetadata": _plain("ServerMetadata", metadata.server),
        "ModelReady": _plain("ModelReady", metadata.readiness),
        "ModelMetadata": _plain("ModelMetadata", metadata.model),
        "ModelConfig": _plain("ModelConfig", metadata.config, "config"),
        "ModelStatistics": _plain("ModelStatistics", metadata.statistics),
        "RepositoryIndex": _plain("RepositoryIndex", metadata.index, "models"),
        "RepositoryModelLoad": _managing("load"),
        "RepositoryModelUnload": _managing("unload"),
    },
    predicting=dict.fromkeys(("ModelInfer", "ModelStreamInfer"), _PROTOCOL),
    keyless=_KEYLESS,
)

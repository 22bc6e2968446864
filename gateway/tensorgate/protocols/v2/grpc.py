"""Version 2 over gRPC."""

from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any

from google.protobuf.json_format import ParseDict

from tensorgate.errors import GatewayError
from tensorgate.formats.v2_grpc import MESSAGES, read_infer
from tensorgate.formats.v2_tensors import datatype_of, to_raw
from tensorgate.interface.reader import BINARY_DISCOUNT, Reader
from tensorgate.protocols.grpc import Call, Method, Service
from tensorgate.protocols.v2 import metadata
from tensorgate.protocols.v2.outputs import for_the_wire
from tensorgate.runtime.processes.codec_pool import INLINE_REPLY_BYTES
from tensorgate.runtime.requests import BatchResult, RequestMeta
from tensorgate.tensors.dtypes import Tensors

_KEYLESS = ("ServerLive", "ServerReady")


def write_infer(facts: dict[str, Any], tensors: Tensors) -> bytes:
    identifier, classes = facts["extras"]
    reply = MESSAGES.new(
        "ModelInferResponse", model_name=facts["model"], model_version=facts["version"], id=identifier
    )
    for name, array in tensors.items():
        array = for_the_wire(name, array, classes.get(name, 0))
        reply.outputs.add(name=name, datatype=datatype_of(array), shape=array.shape)
        reply.raw_output_contents.append(to_raw(array))
    written: bytes = reply.SerializeToString()
    return written


def write_rows(answer: BatchResult, form: RequestMeta) -> list[bytes] | tuple[()]:
    """Messages that are joined are merged, so what all the rows share is written once."""
    arrays = {name: answer.tensors[name] for name in form.outputs}
    if any(form.extras[1].values()) or any(array.dtype.kind == "O" for array in arrays.values()):
        return ()
    if sum(array.nbytes for array in arrays.values()) > INLINE_REPLY_BYTES:
        return ()
    shared = MESSAGES.parse("ModelInferResponse", write_infer(answer.facts(form), answer.select(form, 0)))
    shared.ClearField("raw_output_contents")
    replies = [shared.SerializeToString()] * answer.requests
    for array in arrays.values():
        raw, size = to_raw(array), array.nbytes // len(array)
        field = MESSAGES.new("ModelInferResponse", raw_output_contents=[raw[:size]]).SerializeToString()
        key = field[: len(field) - size]
        replies = [reply + key + raw[row * size : (row + 1) * size] for row, reply in enumerate(replies)]
    return replies


def _method(cost: Callable[[bytes], int]) -> Method:
    reader = Reader(read_infer, {}, cost, trickles=True)
    return Method("v2-grpc", reader, write_infer, {}, lambda facts: True, write_rows)


_RAW, _TYPED = _method(lambda body: len(body) // BINARY_DISCOUNT), _method(len)


def _infer(call: Call, body: bytes) -> Awaitable[bytes]:
    message = MESSAGES.parse("ModelInferRequest", body)
    method = _RAW if len(message.raw_input_contents) == len(message.inputs) else _TYPED
    return call.predict(message.model_name, message.model_version or None, method, body)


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
        found = answer(call.gateway, **named)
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
    predicting=dict.fromkeys(("ModelInfer", "ModelStreamInfer"), "v2-grpc"),
    keyless=_KEYLESS,
)

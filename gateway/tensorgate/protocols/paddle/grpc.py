"""The pipeline service over gRPC."""

from typing import Any

from tensorgate.errors import Forbidden, GatewayError, Unauthorized
from tensorgate.formats.paddle_protobuf import PIPELINE_MESSAGES, read_pipeline
from tensorgate.interface.reader import Reader
from tensorgate.protocols.grpc import Call, Service
from tensorgate.protocols.paddle.pipeline import error_fields, reply_fields
from tensorgate.protocols.responder import ReplyMeta, WireFormat
from tensorgate.tensors.dtypes import Tensors


def write_reply(meta: ReplyMeta, tensors: Tensors) -> Any:
    return PIPELINE_MESSAGES.new("Response", **reply_fields(tensors)).SerializeToString()


_READER = Reader(read_pipeline, {}, lambda body: 4 * len(body), trickles=True)
_PROTOCOL, _WIRE = "paddle-grpc", WireFormat(_READER, write_reply, slowness=100)


async def _inference(call: Call, body: bytes) -> Any:
    try:
        name = call.gateway.service_name(PIPELINE_MESSAGES.parse("Request", body).name or call.service)
        return await call.predict(name, None, _PROTOCOL, _WIRE, body)
    except Unauthorized, Forbidden:
        raise
    except GatewayError as error:
        return PIPELINE_MESSAGES.new("Response", **error_fields(error)).SerializeToString()


SERVICE = Service(PIPELINE_MESSAGES, "PipelineService", {"inference": _inference}, {"inference": _PROTOCOL})

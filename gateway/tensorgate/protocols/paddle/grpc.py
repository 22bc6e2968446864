"""The pipeline service over gRPC."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from tensorgate.contract.dtypes import Tensors
from tensorgate.contract.request import Request
from tensorgate.errors import Forbidden, GatewayError, Unauthorized
from tensorgate.interface.interface import Interface
from tensorgate.interface.reader import Reader
from tensorgate.protocols.paddle.pipeline import error_fields, read_message, reply_fields
from tensorgate.protocols.protobuf import Call, Method, Package, Service

NUMBER_FIELDS = """int64[] int64_data 1, float[] float_data 2, int32[] int_data 3, double[] float64_data 4,
    uint32[] uint32_data 5, bool[] bool_data 6"""

MESSAGES = Package(
    "baidu.paddle_serving.pipeline_serving",
    {
        "Tensor": f"""{NUMBER_FIELDS}, string[] str_data 9, bytes byte_data 10, int32 elem_type 20,
            int32[] shape 21, int32[] lod 22, string name 23""",
        "Request": """string[] key 1, string[] value 2, Tensor[] tensors 3, string name 4, string method 5,
            int64 logid 6, string clientip 7""",
        "Response": "int32 err_no 1, string err_msg 2, string[] key 3, string[] value 4, Tensor[] tensors 5",
    },
    services={"PipelineService": {"inference": ("Request", "Response")}},
)


def set_fields(message: Any) -> dict[str, Any]:
    fields = {field.name: value for field, value in message.ListFields()}
    for name, value in fields.items():
        if not isinstance(value, str | bytes | int):
            fields[name] = np.array(value) if name.startswith("float") else list(value)
    return fields


def read_request(body: bytes, options: Mapping[str, str], interface: Interface) -> Request:
    fields = set_fields(MESSAGES.parse("Request", body))
    return read_message({**fields, "tensors": list(map(set_fields, fields.get("tensors", ())))}, interface)


def write_reply(facts: dict[str, Any], tensors: Tensors) -> Any:
    return MESSAGES.new("Response", **reply_fields(tensors)).SerializeToString()


_READER = Reader(read_request, {}, lambda body: 4 * len(body), trickles=True)
_METHOD = Method("paddle-grpc", _READER, write_reply, {"weight": 100}, lambda facts: False)


async def _inference(call: Call, body: bytes) -> Any:
    try:
        name = call.gateway.service_name(MESSAGES.parse("Request", body).name or call.service)
        return await call.predict(name, None, _METHOD, body)
    except (Unauthorized, Forbidden):
        raise
    except GatewayError as error:
        return MESSAGES.new("Response", **error_fields(error)).SerializeToString()


SERVICE = Service(MESSAGES, "PipelineService", {"inference": _inference})

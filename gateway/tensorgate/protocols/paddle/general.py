"""The HTTP endpoint of Paddle Serving's C++ server, which takes protobuf or its JSON form."""

from __future__ import annotations

import re
from collections.abc import Mapping
from functools import cache
from typing import Any

from google.protobuf import json_format

from tensorgate.contract.dtypes import Tensors
from tensorgate.contract.request import Request, Value
from tensorgate.errors import BadRequest
from tensorgate.interface.interface import Interface
from tensorgate.interface.reader import Reader
from tensorgate.protocols.http import Dialect, Facts, Reply, Wire
from tensorgate.protocols.jsonvalues import dumps
from tensorgate.protocols.paddle.grpc import NUMBER_FIELDS, set_fields
from tensorgate.protocols.paddle.values import read_tensor, write_tensor
from tensorgate.protocols.protobuf import Package
from tensorgate.protocols.v2.infer import named_values

_PROTO = "application/proto"

MESSAGES = Package(
    "baidu.paddle_serving.predictor.general_model",
    {
        "Tensor": f"""{NUMBER_FIELDS}, string[] data 9, int32 elem_type 10, int32[] shape 11, int32[] lod 12,
            string name 13, string alias_name 14""",
        "Request": "Tensor[] tensor 1, string[] fetch_var_names 2, bool profile_server 3, uint64 log_id 4",
        "ModelOutput": "Tensor[] tensor 1, string engine_name 2",
        "Response": "ModelOutput[] outputs 1, uint64 log_id 4, int32 err_no 5, string err_msg 6",
    },
)


def read_request(body: bytes, options: Mapping[str, str], interface: Interface) -> Request:
    try:
        message = (
            MESSAGES.parse("Request", body)
            if options["proto"]
            else json_format.Parse(body, MESSAGES.new("Request"), True)
        )
    except (json_format.ParseError, ValueError) as error:
        raise BadRequest(f"invalid JSON for this endpoint: {str(error)[:200]}") from None

    def read(tensor: Any) -> Value:
        return Value(list(tensor.data)) if tensor.data else read_tensor(set_fields(tensor))

    values = named_values(((t.alias_name or t.name, t) for t in message.tensor), interface, read)
    return Request(values, list(message.fetch_var_names), extras=message.log_id)


def write_reply(facts: Facts, tensors: Tensors) -> Reply:
    outputs = [
        {"tensor": [write_tensor(*entry) for entry in tensors.items()], "engine_name": "general_infer_0"}
    ]
    reply = MESSAGES.new("Response", outputs=outputs, log_id=facts["extras"])
    if facts["proto"]:
        return {"content-type": _PROTO}, reply.SerializeToString()
    for fields in (field for output in outputs for field in output["tensor"] if isinstance(field, dict)):
        if "float_data" in fields:  # JSON has no NaN
            fields["float_data"] = json_format.MessageToDict(
                MESSAGES.new("Tensor", float_data=fields["float_data"])
            ).get("floatData", [])
    return {}, dumps({"outputs": outputs, "log_id": facts["extras"], "err_no": 0, "err_msg": ""})


@cache
def _wire(proto: bool) -> Wire:
    reader = Reader(read_request, {"proto": "yes" * proto}, lambda body: 16 * len(body))
    return Wire(reader, write_reply, {"proto": proto, "weight": 20})


DIALECT = Dialect(
    "paddle-c++", re.compile(""), lambda query, headers: _wire(headers.get("content-type") == _PROTO)
)

"""The HTTP endpoint of Paddle Serving's C++ server, which takes protobuf or its JSON form."""

import re
from functools import cache

from google.protobuf import json_format

from tensorgate.formats.json_values import dumps
from tensorgate.formats.paddle_protobuf import GENERAL_MESSAGES, read_general
from tensorgate.formats.paddle_values import write_tensor
from tensorgate.interface.reader import Reader
from tensorgate.protocols.http import Dialect, Reply
from tensorgate.protocols.responder import ReplyMeta, WireFormat
from tensorgate.tensors.dtypes import Tensors

_PROTO = "application/proto"


def write_reply(meta: ReplyMeta, tensors: Tensors) -> Reply:
    outputs = [
        {"tensor": [write_tensor(*entry) for entry in tensors.items()], "engine_name": "general_infer_0"}
    ]
    reply = GENERAL_MESSAGES.new("Response", outputs=outputs, log_id=meta.request.extras)
    if meta.options["proto"]:
        return {"content-type": _PROTO}, reply.SerializeToString()
    for fields in (field for output in outputs for field in output["tensor"] if isinstance(field, dict)):
        if "float_data" in fields:  # JSON has no NaN
            fields["float_data"] = json_format.MessageToDict(
                GENERAL_MESSAGES.new("Tensor", float_data=fields["float_data"])
            ).get("floatData", [])
    return {}, dumps({"outputs": outputs, "log_id": meta.request.extras, "err_no": 0, "err_msg": ""})


@cache
def _wire(proto: bool) -> WireFormat:
    reader = Reader(read_general, {"proto": "yes" * proto}, lambda body: 16 * len(body))
    return WireFormat(reader, write_reply, {"proto": proto}, slowness=20)


DIALECT = Dialect(
    "paddle-c++", re.compile(""), lambda query, headers: _wire(headers.get("content-type") == _PROTO)
)

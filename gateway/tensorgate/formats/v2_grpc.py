"""The messages of protocol version 2 over gRPC, and its infer request."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from tensorgate.contract.request import Request, Value
from tensorgate.errors import BadRequest
from tensorgate.formats.json_values import VALUE_OPTIONS, read_shape, read_value
from tensorgate.formats.large_protobuf import numbers_of
from tensorgate.formats.protobuf import Package
from tensorgate.formats.v2 import (
    OF_AN_INPUT,
    OF_AN_OUTPUT,
    class_count,
    for_the_model,
    named_values,
    only_known,
    read_raw,
)
from tensorgate.formats.v2_tensors import dtype_of
from tensorgate.interface.interface import Interface
from tensorgate.limits import MAX_AXES

MESSAGES = Package("inference.proto")


def read_infer(body: bytes, options: Mapping[str, str], interface: Interface) -> Request:
    message = MESSAGES.parse("ModelInferRequest", body)
    raws = list(message.raw_input_contents)

    def read(tensor: Any) -> Value:
        dtype, shape = dtype_of(tensor.datatype), read_shape(list(tensor.shape[: MAX_AXES + 1])) or ()
        fields = {
            key: value
            for key, value in only_known(_parameters(tensor), OF_AN_INPUT).items()
            if key in VALUE_OPTIONS
        }
        if contents := tensor.contents.ListFields():
            field, values = contents[0]
            data = list(map(bytes, values)) if field.name == "bytes_contents" else numbers_of(field, values)
            return read_value({**fields, "data": data, "dtype": dtype, "shape": list(shape)})
        return read_value({**fields, "data": read_raw(raws.pop(0) if raws else b"", dtype, shape)})

    values = named_values(((tensor.name, tensor) for tensor in message.inputs), interface, read)
    if raws:
        raise BadRequest("`raw_input_contents` has more entries than there are inputs without `contents`")
    classes = {
        tensor.name: class_count(only_known(_parameters(tensor), OF_AN_OUTPUT)) for tensor in message.outputs
    }
    return Request(
        values, list(classes), extras=[message.id, classes], parameters=for_the_model(_parameters(message))
    )


def _parameters(holder: Any) -> dict[str, Any]:
    return {key: value for key, entry in holder.parameters.items() for _, value in entry.ListFields()}

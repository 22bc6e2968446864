"""The infer body of protocol version 2 over HTTP, and what it shares with gRPC."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from tensorgate.contract.request import Request, Value
from tensorgate.contract.shapes import check_empty
from tensorgate.errors import BadRequest, GatewayError, quote, suggest
from tensorgate.formats.json_values import VALUE_OPTIONS, parameters_in, read_shape, read_value
from tensorgate.formats.v2_tensors import dtype_of, from_raw
from tensorgate.interface.interface import Interface
from tensorgate.limits import MAX_STRINGS, check_count
from tensorgate.tensors.dtypes import Array, numpy_dtype

# The protocol's own parameters of a request, and MLServer's hint of how its client made the tensors.
_OF_THE_PROTOCOL = ("binary_data_output", "row_shapes", "triton_enable_empty_final_response", "content_type")
# Triton's clients may send these unset. Set, they ask for what is not served.
_ONLY_IF_UNSET = ("sequence_id", "sequence_start", "sequence_end", "priority", "timeout")
OF_AN_INPUT = ("binary_data_size", "content_type", *VALUE_OPTIONS)
OF_AN_OUTPUT = ("binary_data", "classification", "content_type")


def read_infer(body: bytes, options: Mapping[str, str], interface: Interface) -> Request:
    length = int(options.get("length", len(body)))
    if length == 0 and "length" in options:
        return _sole_input(body, interface)
    document = interface.parse_json(body[:length])
    rest = memoryview(body)[length:]

    def read(tensor: dict[str, Any]) -> Value:
        nonlocal rest
        parameters = only_known(parameters_in(tensor), OF_AN_INPUT)
        fields = {key: parameters[key] for key in VALUE_OPTIONS if key in parameters}
        dtype = dtype_of(tensor["datatype"]) if "datatype" in tensor else None
        if (size := parameters.get("binary_data_size")) is None:
            return read_value(
                {**fields, "data": _data(tensor, dtype), "dtype": dtype, "shape": tensor.get("shape")}
            )
        shape = read_shape(tensor.get("shape"))
        if type(size) is not int or not 0 <= size <= len(rest) or dtype is None or shape is None:
            raise BadRequest("binary data needs a datatype, a shape, and a size that the body holds")
        raw, rest = rest[:size], rest[size:]
        return read_value({**fields, "data": read_raw(raw, dtype, shape)})

    values = named_values(_tensors(document, "inputs"), interface, read)
    if len(rest):
        raise BadRequest(f"the body has {len(rest)} bytes that belong to no input")
    common = parameters_in(document)
    binary = common.get("binary_data_output") is True
    asked = {
        name: only_known(parameters_in(tensor), OF_AN_OUTPUT)
        for name, tensor in _tensors(document, "outputs")
    }
    forms = {name: [bool(wish.get("binary_data", binary)), class_count(wish)] for name, wish in asked.items()}
    identifier = document.get("id") if isinstance(document.get("id"), str) else None
    extras = [identifier, binary, forms, common.get("row_shapes") is True]
    return Request(values, list(asked), extras=extras, parameters=for_the_model(common))


def for_the_model(parameters: Mapping[str, Any]) -> dict[str, Any]:
    """Returns a request's parameters without those of the protocol itself."""
    return {
        name: value
        for name, value in parameters.items()
        if name not in _OF_THE_PROTOCOL
        and not (name in _ONLY_IF_UNSET and type(value) in (int, bool, str) and not value)
    }


def only_known(parameters: dict[str, Any], known: Sequence[str]) -> dict[str, Any]:
    for name in parameters.keys() - known:
        raise BadRequest(f"unknown parameter {quote(name)} of a tensor; {suggest(name, known)}")
    return parameters


def named_values(sent: Iterable[tuple[str, Any]], interface: Interface, read: Any) -> dict[str, Value]:
    """Reads each tensor with `read`, under its name. An empty name means a model's only input."""
    values = {}
    for name, tensor in sent:
        name = name or interface.only_input()
        if name in values:
            raise BadRequest(f"input {quote(name)} was sent twice")
        try:
            value = values[name] = read(tensor)
            check_empty(getattr(value.data, "shape", ()))
        except GatewayError as error:
            raise error.within(f"input {quote(name)}") from None
        if (
            isinstance(value.data, np.ndarray)
            and value.data.dtype.kind == "O"
            and interface.takes_numbers(name)
        ):
            value.data = list(value.data.flat)  # CSV or .npy files
    return values


def read_raw(raw: bytes | memoryview, dtype: str, shape: Sequence[int]) -> Array:
    if dtype == "bytes":
        check_count(min(math.prod(shape), len(raw) // 4), "strings", MAX_STRINGS)
    return from_raw(raw, dtype, shape)


def class_count(parameters: Mapping[str, Any]) -> int:
    count = parameters.get("classification", 0)
    if type(count) is not int or count < 0:
        raise BadRequest("`classification` must be a count of classes")
    return count


def _tensors(document: Any, side: str) -> list[tuple[str, dict[str, Any]]]:
    listed = (
        (document.get(side) or [])
        if isinstance(document, dict) and not isinstance(document.get(side), np.ndarray)
        else None
    )
    if not isinstance(listed, list) or not all(
        isinstance(t, dict) and isinstance(t.get("name"), str) for t in listed
    ):
        raise BadRequest(f"the body must be a JSON object whose `{side}` is a list of named tensors")
    return [(tensor["name"], tensor) for tensor in listed]


def _data(tensor: dict[str, Any], dtype: str | None) -> Any:
    if "data" not in tensor:
        raise BadRequest("has neither `data` nor `binary_data_size`")
    data = tensor["data"]
    if isinstance(data, list) and dtype and "float" in dtype:
        return ["NaN" if item is None else item for item in data]  # as the kserve client writes it
    return data


def _sole_input(body: bytes, interface: Interface) -> Request:
    name = interface.only_input()
    if not interface.takes_numbers(name):
        return Request({name: Value(body)}, extras=[None, True, {}, False])
    spec = interface.inputs[name].tensors[0].as_sent()
    values = from_raw(body, spec.dtype, [len(body) // numpy_dtype(spec.dtype).itemsize])
    try:
        values = values.reshape([dim if isinstance(dim, int) else -1 for dim in spec.shape])
    except ValueError:
        raise BadRequest(f"input '{name}': {len(body)} bytes with no header do not give one shape") from None
    return Request({name: Value(values)}, extras=[None, True, {}, False])

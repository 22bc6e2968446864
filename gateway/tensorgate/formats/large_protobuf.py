"""Reading a large protobuf message a field at a time. Parsed whole, it may take fifty times its size."""

from __future__ import annotations

import re
from array import array
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from google.protobuf import message_factory
from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.message import DecodeError

from tensorgate.errors import BadRequest
from tensorgate.limits import MAX_PARTS, MAX_STRINGS, check_count
from tensorgate.tensors.dtypes import Array

LARGE_BYTES = 256 << 10

_VARINT, _FIXED64, _DELIMITED, _FIXED32 = 0, 1, 2, 5
_A_VARINT = rb"[\x80-\xff]{0,9}[\0-\x7f]"
# Fields of one tag in a row, by their wire type.
_RUNS = {
    kind: re.compile(rb"(%b)%b(?:\1%b){0,32768}" % (_A_VARINT, value, value), re.DOTALL)
    for kind, value in ((_VARINT, _A_VARINT), (_FIXED64, b".{8}"), (_FIXED32, b".{4}"))
}
_DTYPES = {
    FieldDescriptor.TYPE_BOOL: "bool",
    FieldDescriptor.TYPE_DOUBLE: "float64",
    FieldDescriptor.TYPE_FLOAT: "float32",
    **{
        getattr(FieldDescriptor, f"TYPE_{name.upper()}"): name
        for name in ("int32", "int64", "uint32", "uint64")
    },
}
# The outermost message is gone through on the event loop, to find the model's name.
_MAX_OUTER_FIELDS = 65_536
_FEW_BYTES = 4096


def numbers_of(field: Any, values: Any) -> Array:
    """Returns a repeated field of a message, large or not."""
    return values if isinstance(values, np.ndarray) else np.fromiter(values, _DTYPES[field.type], len(values))


@dataclass
class _Counts:
    """The counts of all that one request holds, for its limits."""

    fields: int = 0
    messages: int = 0
    parameter_bytes: int = 0


class LargeMessage:
    """A message that is read like the library's own, but decodes a field only when it is asked for.

    Many numbers come as an array, and a long item of a list of bytes as a view.
    """

    def __init__(self, descriptor: Any, data: memoryview, counts: _Counts | None = None) -> None:
        self._descriptor = descriptor
        self._data = data
        self._counts = counts or _Counts()
        self._spans: dict[int, array[int]] = {}
        """Where each occurrence of a field starts, where its value does, and where it ends."""
        self._decoded: dict[str, Any] = {}
        try:
            self._find_fields(_MAX_OUTER_FIELDS if counts is None else _MAX_OUTER_FIELDS + MAX_STRINGS)
        except (IndexError, KeyError):
            raise self._fault() from None

    def ListFields(self) -> list[tuple[Any, Any]]:
        fields = (self._descriptor.fields_by_number[number] for number in sorted(self._spans))
        return [(field, getattr(self, field.name)) for field in fields]

    def __getattr__(self, name: str) -> Any:
        if name not in self._descriptor.fields_by_name:
            raise AttributeError(name)
        if name not in self._decoded:
            try:
                self._decoded[name] = self._decode(self._descriptor.fields_by_name[name])
            except (DecodeError, ValueError):
                raise self._fault() from None
        return self._decoded[name]

    def _find_fields(self, most: int) -> None:
        data, counts, at = self._data, self._counts, 0
        while (start := at) < len(data):
            counts.fields += 1
            check_count(counts.fields, "protobuf fields", most)
            tag, at = _read_varint(data, at)
            if tag & 7 == _DELIMITED:
                size, at = _read_varint(data, at)
                end = at + size
            else:  # proto2 clients send each number of a list as a field of its own
                run = _RUNS[tag & 7].match(data, start)
                at, end = start, run.end() if run else len(data) + 1
            if end > len(data) or tag < 8:
                raise IndexError
            if tag >> 3 in self._descriptor.fields_by_number:
                self._spans.setdefault(tag >> 3, array("Q")).extend((start, at, end))
            at = end

    def _decode(self, field: Any) -> Any:
        flat, data = self._spans.get(field.number, ()), self._data
        spans: Iterator[tuple[int, int, int]] = zip(*[iter(flat)] * 3, strict=True)
        size = sum(flat[2::3]) - sum(flat[::3])
        if field.type in _DTYPES and field.is_repeated and size > _FEW_BYTES:
            return self._numbers(field, list(spans), size)
        if flat and field.type in (field.TYPE_BYTES, field.TYPE_STRING):
            items = (data[at:end] for start, at, end in spans if at > start)
            if field.type == field.TYPE_STRING:
                values: list[Any] = [str(item, "utf-8") for item in items]
            else:
                values = [
                    item if field.is_repeated and len(item) > _FEW_BYTES else bytes(item) for item in items
                ]
            return values if field.is_repeated else values[-1] if values else field.default_value
        if flat and field.type == field.TYPE_MESSAGE and not field.message_type.GetOptions().map_entry:
            self._counts.messages += len(flat) // 3
            check_count(self._counts.messages, "protobuf messages", 2 * MAX_PARTS)
            parts = [data[at:end] for start, at, end in spans if at > start]
            if field.is_repeated:
                return [LargeMessage(field.message_type, part, self._counts) for part in parts]
            whole = parts[0] if len(parts) == 1 else memoryview(b"".join(parts))
            return LargeMessage(field.message_type, whole, self._counts)
        self._counts.parameter_bytes += size
        check_count(self._counts.parameter_bytes, "bytes of names, shapes and parameters", 4 * LARGE_BYTES)
        return self._by_library(field, b"".join(data[start:end] for start, _, end in spans))

    def _numbers(self, field: Any, spans: list[tuple[int, int, int]], size: int) -> Array:
        dtype = np.dtype(_DTYPES[field.type])
        if dtype.kind == "f" and len(spans) == 1 and spans[0][1] > spans[0][0]:
            return np.frombuffer(self._data[spans[0][1] : spans[0][2]], dtype)
        # Room for the most that so many bytes can hold. What is not filled takes no memory.
        numbers, count = np.empty(size // dtype.itemsize if dtype.kind == "f" else size, dtype), 0
        for start, at, end in spans:
            for piece in self._packed_pieces(field, at, end) if at > start else [self._data[start:end]]:
                values = numbers_of(field, self._by_library(field, bytes(piece)))
                numbers[count : count + len(values)] = values
                count += len(values)
        return numbers[:count]

    def _packed_pieces(self, field: Any, at: int, end: int) -> Iterator[bytes]:
        """Splits a long packed list into several shorter ones."""
        while at < end:
            stop = min(at + LARGE_BYTES, end)
            if "float" not in _DTYPES[field.type]:
                stop = next(
                    (x for x in range(stop, min(stop + 10, end)) if self._data[x - 1] < 0x80),
                    min(stop + 10, end),
                )
            yield _varint(field.number << 3 | _DELIMITED) + _varint(stop - at) + self._data[at:stop]
            at = stop

    def _by_library(self, field: Any, wire: bytes) -> Any:
        return getattr(message_factory.GetMessageClass(self._descriptor).FromString(wire), field.name)

    def _fault(self) -> BadRequest:
        return BadRequest(f"the body is not a {self._descriptor.name} message")


def _read_varint(data: memoryview, at: int) -> tuple[int, int]:
    value = 0
    for shift in range(0, 70, 7):
        value |= (data[at] & 0x7F) << shift
        at += 1
        if data[at - 1] < 0x80:
            return value, at
    raise IndexError


def _varint(value: int) -> bytes:
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + _varint(value >> 7)

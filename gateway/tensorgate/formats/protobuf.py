"""Protobuf messages and services from short tables.

They live in a pool of our own: the published stubs of Triton and KServe define the same names, and would
clash with ours in any process that imports one of them.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError

from tensorgate.errors import BadRequest
from tensorgate.formats.large_protobuf import LARGE_BYTES, LargeMessage

POOL = descriptor_pool.DescriptorPool()

_Field = descriptor_pb2.FieldDescriptorProto


class Package:
    """A message is written `type name number, ...`. After a type, [] repeats, {} maps and ? is a oneof."""

    def __init__(
        self,
        name: str,
        messages: Mapping[str, str],
        enums: Mapping[str, Sequence[str]] = {},
        services: Mapping[str, Mapping[str, tuple[str, str]]] = {},
    ) -> None:
        self.name = name
        file = descriptor_pb2.FileDescriptorProto(name=f"{name}.proto", package=name, syntax="proto3")
        for title, values in enums.items():
            file.enum_type.add(
                name=title, value=[{"name": value, "number": n} for n, value in enumerate(values)]
            )
        for title, fields in messages.items():
            _add_fields(file.message_type.add(name=title), fields)
        for title, methods in services.items():
            service = file.service.add(name=title)
            for method, sides in methods.items():
                types = [side.removeprefix("stream ") for side in sides]
                streams = [side.startswith("stream ") for side in sides]
                service.method.add(
                    name=method,
                    input_type=types[0],
                    output_type=types[1],
                    client_streaming=streams[0],
                    server_streaming=streams[1],
                )
        described = POOL.AddSerializedFile(file.SerializeToString()).message_types_by_name
        self._classes = {title: message_factory.GetMessageClass(described[title]) for title in messages}

    def new(self, title: str, /, **fields: Any) -> Any:
        return self._classes[title](**fields)

    def parse(self, title: str, data: bytes) -> Any:
        if len(data) > LARGE_BYTES:
            return LargeMessage(self._classes[title].DESCRIPTOR, memoryview(data))
        try:
            return self._classes[title].FromString(data)
        except DecodeError:
            raise BadRequest(f"the body is not a {title} message") from None


def _add_fields(message: Any, fields: str) -> None:
    for written, name, number in map(str.split, filter(None, fields.split(","))):
        kind = written.rstrip("[]{}?")
        field = message.field.add(name=name, number=int(number), label=_Field.LABEL_OPTIONAL)
        if written.endswith("{}"):
            entry = message.nested_type.add(name=f"{name.title()}Entry", options={"map_entry": True})
            _add_fields(entry, f"string key 1, {kind} value 2")
            kind = entry.name
        if written.endswith(("[]", "{}")):
            field.label = _Field.LABEL_REPEATED
        if written.endswith("?"):
            message.oneof_decl or message.oneof_decl.add(name="choice")
            field.oneof_index = 0
        if kind.islower():
            field.type = getattr(_Field, f"TYPE_{kind.upper()}")
        else:
            field.type_name = kind

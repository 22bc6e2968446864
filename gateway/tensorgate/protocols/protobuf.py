"""Protobuf messages and services from short tables.

They live in a pool of our own: the published stubs of Triton and KServe define the same names, and would
clash with ours in any process that imports one of them.
"""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError

from tensorgate.contract.dtypes import Tensors
from tensorgate.errors import BadRequest
from tensorgate.interface.reader import Reader
from tensorgate.protocols.replier import Facts, WriteRows
from tensorgate.runtime.gateway import Gateway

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


@dataclass(frozen=True)
class Method:
    """How a predict call is read and answered."""

    protocol: str
    reader: Reader
    write: Callable[[Facts, Tensors], bytes]
    options: Mapping[str, Any]
    is_binary: Callable[[Facts], bool]
    write_rows: WriteRows | None = None


class Call(Protocol):
    """What a service's handler may do with the gRPC call that it serves."""

    gateway: Gateway
    service: str | None
    """The name that its port is bound to."""

    def admit(self, name: str | None) -> None: ...

    async def manage(self, action: str, name: str, parameters: Sequence[str]) -> None: ...

    def predict(self, name: str, version: str | None, method: Method, body: bytes) -> Awaitable[bytes]: ...


@dataclass(frozen=True)
class Service:
    package: Package
    name: str
    handlers: Mapping[str, Callable[[Call, Any], Awaitable[bytes] | Any]]
    """They take and give serialized messages."""

"""The protobuf messages of the .proto files in `proto/`, from the descriptor set that protoc makes of them.

They live in a pool of our own. Generated Python modules would use the default pool, where they clash with
the published stubs of Triton and KServe in any process that imports one of those.
"""

from __future__ import annotations

from pathlib import Path
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError

from tensorgate.errors import BadRequest
from tensorgate.formats.large_protobuf import LARGE_BYTES, LargeMessage

DESCRIPTOR_SET = Path(__file__).with_name("proto") / "descriptors.binpb"

POOL = descriptor_pool.DescriptorPool()
for _file in descriptor_pb2.FileDescriptorSet.FromString(DESCRIPTOR_SET.read_bytes()).file:
    POOL.Add(_file)


class Package:
    """Makes and parses the messages of one .proto file."""

    def __init__(self, file_name: str) -> None:
        file = POOL.FindFileByName(file_name)
        self.name: str = file.package
        described = file.message_types_by_name
        self._classes = {title: message_factory.GetMessageClass(described[title]) for title in described}

    def new(self, title: str, /, **fields: Any) -> Any:
        return self._classes[title](**fields)

    def parse(self, title: str, data: bytes) -> Any:
        if len(data) > LARGE_BYTES:
            return LargeMessage(self._classes[title].DESCRIPTOR, memoryview(data))
        try:
            return self._classes[title].FromString(data)
        except DecodeError:
            raise BadRequest(f"the body is not a {title} message") from None

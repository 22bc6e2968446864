"""The committed descriptors are protoc's."""

import subprocess
import sys

from google.protobuf.descriptor_pb2 import FileDescriptorSet

from tensorgate.formats.protobuf import DESCRIPTOR_SET


def test_the_descriptor_set_is_what_protoc_makes_of_the_proto_files(tmp_path):
    names = sorted(file.name for file in DESCRIPTOR_SET.parent.glob("*.proto"))
    command = [sys.executable, "-m", "grpc_tools.protoc", "-I.", f"-o{tmp_path}/made", *names]
    subprocess.run(command, cwd=DESCRIPTOR_SET.parent, check=True)
    made, kept = (FileDescriptorSet.FromString(f.read_bytes()) for f in (tmp_path / "made", DESCRIPTOR_SET))
    assert made == kept, "run `make protos`"

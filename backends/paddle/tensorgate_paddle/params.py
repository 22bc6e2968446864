"""Checking parameter files before Paddle reads them, since it loads a truncated one and answers garbage."""

from __future__ import annotations

import os
import struct
from pathlib import Path
from typing import BinaryIO

from tensorgate.runner import LoadError
from tensorgate_paddle.graph import Graph, Variable, byte_size

_MAX_LOD_LEVELS = 16
_MAX_DESCRIPTION_BYTES = 1024


def check_params(graph: Graph, program: Path, combined: Path | None) -> None:
    names = sorted(graph.parameters)  # the order in which Paddle saves them
    files = {combined: names} if combined else {program.parent / name: [name] for name in names}
    for file, held in files.items():
        if not file.is_file():
            expected = program.with_suffix(".pdiparams").name if program.suffix else file.name
            raise LoadError(f"{program} needs its parameters, and {expected} is not beside it")
        with file.open("rb") as stream:
            size = os.fstat(stream.fileno()).st_size
            for name in held:
                if problem := _skip_tensor(stream, size, graph.parameters[name]):
                    raise LoadError(f"{file} {problem}, at the parameter '{name}'; export or copy it again")
            if stream.tell() != size:
                raise LoadError(
                    f"{file} holds more parameters than {program.name} uses; are they one export?"
                )


def _skip_tensor(stream: BinaryIO, size: int, expected: Variable) -> str | None:
    """Skips one record: a version, the LoD, another version, a TensorDesc message and the raw values."""
    try:
        version, levels = struct.unpack("<IQ", stream.read(12))
        if version or levels > _MAX_LOD_LEVELS:
            return "is not a Paddle parameter file"
        for _ in range(levels):
            stream.seek(min(struct.unpack("<Q", stream.read(8))[0], size), os.SEEK_CUR)
        _, length = struct.unpack("<II", stream.read(8))
        (description,) = struct.unpack(f"{min(length, _MAX_DESCRIPTION_BYTES)}s", stream.read(length))
    except struct.error:
        return "is truncated"
    stored = Variable(expected.dtype, _dims(description))
    if -1 not in expected.shape and byte_size(stored) != byte_size(expected):
        return f"holds shape {list(stored.shape)} where the program has {list(expected.shape)}"
    return "is truncated" if stream.seek(min(byte_size(stored), size), os.SEEK_CUR) > size else None


def _dims(description: bytes) -> tuple[int, ...]:
    """Reads the dimensions of a TensorDesc. It is all varints, tags and values, and 16 tags a dimension."""
    numbers, shift = [0], 0
    for byte in description:
        numbers[-1] |= (byte & 0x7F) << shift
        shift += 7
        if byte < 0x80:
            numbers.append(shift := 0)
    return tuple(value for tag, value in zip(numbers[::2], numbers[1::2], strict=False) if tag == 16)

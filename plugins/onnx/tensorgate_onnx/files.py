"""Finding the files in which an ONNX model keeps its weights, without the onnx package."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from pathlib import Path

_PIECE_BYTES = 1 << 20
_LONGEST_ENTRY = 4200
# A tensor's `external_data` entry with the key "location", up to the length of its value.
_LOCATION = re.compile(rb"\n\x08location\x12([\x80-\xff]?[\0-\x7f])")


def with_external_data(files: list[Path]) -> list[Path]:
    found = dict.fromkeys(files)
    for file in files:
        found |= dict.fromkeys(filter(Path.is_file, map(file.parent.joinpath, external_data(file))))
    return list(found)


def external_data(file: Path) -> list[str]:
    """Names the files below a model's folder that it says hold its weights."""
    written = set(_locations_in(file)) if file.suffix.lower() == ".onnx" else ()
    names = (os.path.normpath(os.fsdecode(name)) for name in written if b"\0" not in name)
    return sorted(name for name in names if not name.startswith(("/", "../")) and name not in (".", ".."))


def _locations_in(file: Path) -> Iterator[bytes]:
    """Finds the names of data files, in pieces that overlap: a mapped file that is cut would crash."""
    with file.open("rb") as stream:
        piece = b""
        while more := stream.read(_PIECE_BYTES):
            piece = piece[-_LONGEST_ENTRY:] + more
            for match in _LOCATION.finditer(piece):
                yield piece[match.end() : match.end() + _varint(match[1])]


def _varint(data: bytes) -> int:
    return sum((byte & 0x7F) << 7 * place for place, byte in enumerate(data))

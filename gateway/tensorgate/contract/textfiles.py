"""Text in UTF-8, or in the UTF-16 that Windows programs save."""

from __future__ import annotations

import json
from pathlib import Path


def decode_text(data: bytes) -> str:
    return data.decode(json.detect_encoding(data))


def read_text(path: Path) -> str:
    data = path.read_bytes()
    try:
        return decode_text(data)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise ValueError(f"{path.name} is not UTF-8 at line {line}; save it as UTF-8") from None

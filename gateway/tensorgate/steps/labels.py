"""Label files, as editors and model zoos save them."""

from __future__ import annotations

import json
import re
from pathlib import Path


def read_text(path: Path) -> str:
    data = path.read_bytes()
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise ValueError(f"{path.name} is not UTF-8 at line {line}; save it as UTF-8") from None


def read_labels(path: Path) -> list[str]:
    """One label per line. A comma that ends the line, or the line's own index in front, is not part of it."""
    lines = (line.strip().rstrip(",").rstrip() for line in re.split(r"[\r\n]", read_text(path)))
    labels = [line for line in lines if line]
    numbered = [match for label in labels if (match := re.fullmatch(r"(\d+)[\s,;:]+(.+)", label))]
    if [int(match[1]) for match in numbered] == list(range(len(labels))):
        return [match[2] for match in numbered]
    return labels

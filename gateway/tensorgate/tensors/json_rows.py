"""Tensors whose rows are JSON values. They travel as bytes, with one JSON text for each row."""

from __future__ import annotations

import json
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from tensorgate.errors import ModelFailed
from tensorgate.tensors.dtypes import Array, objects


class JsonText(bytes):
    """One row's text. By its type, an output that no config describes is known to be JSON."""


def from_json_rows(array: Array) -> list[Any]:
    return list(map(json.loads, array.flat))


def to_json_rows(rows: Any) -> Array:
    """Writes a list with a value for each row. The values may hold numpy's arrays and numbers."""
    if not isinstance(rows, list | tuple | np.ndarray):
        raise ModelFailed(f"a JSON output is a list with a value for each row, not a {type(rows).__name__}")
    return objects(list(map(json_text, rows)))


def json_text(value: Any) -> JsonText:
    return JsonText(json.dumps(_plain(value), separators=(",", ":")).encode())


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {_plain(key): _plain(member) for key, member in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    if isinstance(value, float) and not math.isfinite(value):
        return "NaN" if math.isnan(value) else "Infinity" if value > 0 else "-Infinity"
    return value.decode() if isinstance(value, bytes) else value

"""An input whose rows are JSON values."""

from __future__ import annotations

import json
from typing import Any

import numpy as np

from tensorgate.contract.jsontext import parse_json
from tensorgate.errors import BadRequest, BadValue, TooLarge
from tensorgate.limits import MAX_JSON_INPUT_BYTES
from tensorgate.tensors.dtypes import Array, objects


def parse_exactly(text: bytes) -> Any:
    """Parses the body for a model with a JSON input, which has a lower limit than others."""
    if len(text) > MAX_JSON_INPUT_BYTES:
        raise TooLarge(f"a model with a JSON input takes at most {MAX_JSON_INPUT_BYTES >> 20} MiB")
    return parse_plain(text)


def parse_plain(text: bytes) -> Any:
    """Parses JSON into plain Python values, in which 1 stays an integer and a list stays a list."""
    if len(text) > MAX_JSON_INPUT_BYTES and text.count(b",") > MAX_JSON_INPUT_BYTES // 2:
        raise TooLarge(f"the body has more than {MAX_JSON_INPUT_BYTES // 2} values, the limit")
    parse_json(text, exact=False)  # for its limits, and its words for a fault
    try:
        return json.loads(text)
    except ValueError as error:
        raise BadRequest(f"invalid JSON: {error}") from None


def json_texts(data: Any) -> Array:
    """Returns a text for each row. A list holds the rows, and a string or a file is JSON text itself."""
    items = list(data.flat) if isinstance(data, np.ndarray) else data if isinstance(data, list) else [data]
    values = [parse_exactly(_as_bytes(item)) if isinstance(item, str | bytes) else item for item in items]
    if isinstance(data, bytes) and isinstance(values[0], list):
        values = values[0]
    try:
        return objects([json.dumps(value).encode() for value in values])
    except TypeError:
        raise BadValue("takes a JSON object for each row, or its text") from None


def _as_bytes(text: str | bytes) -> bytes:
    return text.encode(errors="surrogatepass") if isinstance(text, str) else text

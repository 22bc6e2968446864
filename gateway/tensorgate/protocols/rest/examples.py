"""A request that works, also for an endpoint whose description leaves it out as too long."""

import math
from typing import Any

import orjson

from tensorgate.formats.json_values import dumps
from tensorgate.protocols.rest.schemas import Facts
from tensorgate.tensors.dtypes import FLOATS

_FREE_AXIS = 32


def example_request(facts: Facts) -> Any:
    return facts.get("example") or {"inputs": {name: _value(e) for name, e in facts["inputs"].items()}}


def _value(entry: Facts) -> Any:
    if entry["kind"] == "text":
        return [["text", "text"]] if entry["pairs"] else "text"
    if entry["kind"] == "image":
        return {"data": _filled(entry["tensor"]), "raw": True}
    return _filled(entry)


def _filled(tensor: Facts) -> orjson.Fragment:
    """Written by repeating text, so that millions of values do not hold up the event loop."""
    low, high = tensor.get("range") or (0, 0)
    number = min(max(0, low), high)
    others = {"bytes": "text", "bool": False}
    text = dumps(others.get(tensor["dtype"], number if tensor["dtype"] in FLOATS else math.ceil(number)))
    for axis, dim in reversed(list(enumerate(tensor["shape"]))):
        text = b"[%b]" % b",".join([text] * (dim if isinstance(dim, int) else _FREE_AXIS if axis else 1))
    return orjson.Fragment(text)

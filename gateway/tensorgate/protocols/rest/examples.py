"""A request that works, also for an endpoint whose description leaves it out as too long."""

import math
from typing import Any

import orjson

from tensorgate.formats.json_values import dumps
from tensorgate.interface.description import Contract, InputDescription
from tensorgate.tensors.dtypes import FLOATS
from tensorgate.tensors.spec import TensorSpec

_FREE_AXIS = 32


def example_request(contract: Contract) -> Any:
    return contract.example or {
        "inputs": {name: _value(e) for name, e in contract.inputs.items() if not e.tensor.optional}
    }


def _value(entry: InputDescription) -> Any:
    if entry.kind == "text":
        return [["text", "text"]] if entry.pairs else "text"
    if entry.kind == "image":
        return {"data": _filled(entry.tensor), "raw": True}
    return [{}] if entry.tensor.is_json else _filled(entry.tensor)


def _filled(tensor: TensorSpec) -> orjson.Fragment:
    """Writes a tensor by repeating text, so that millions of values do not hold up the event loop."""
    low, high = tensor.range or (0, 0)
    number = min(max(0, low), high)
    others = {"bytes": "text", "bool": False}
    text = dumps(others.get(tensor.dtype, number if tensor.dtype in FLOATS else math.ceil(number)))
    for axis, dim in reversed(list(enumerate(tensor.shape))):
        text = b"[%b]" % b",".join(
            [text] * (dim if isinstance(dim, int) else 1 if axis == (tensor.batch_axis or 0) else _FREE_AXIS)
        )
    return orjson.Fragment(text)

"""Tensors as JSON."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
import orjson
import pybase64

from tensorgate.contract.base64text import decode_base64
from tensorgate.contract.request import Value
from tensorgate.errors import BadRequest, BadShape, quote, suggest
from tensorgate.interface.interface import Interface
from tensorgate.interface.prepared import RequestMeta
from tensorgate.limits import MAX_AXES
from tensorgate.tensors.dtypes import DTYPES, Array

VALUE_OPTIONS = ("layout", "color", "raw")

_VALUE_KEYS = ("data", "b64", "shape", "dtype", *VALUE_OPTIONS)

dumps = partial(orjson.dumps, option=orjson.OPT_SERIALIZE_NUMPY)


def jsonable(value: Any, binary: Callable[[str], Any] = lambda encoded: {"b64": encoded}) -> Any:
    """Converts a tensor, or one of its elements, to something that `dumps` writes without loss."""
    if isinstance(value, bytes):
        try:
            return value.decode()
        except UnicodeDecodeError:
            return binary(pybase64.b64encode_as_string(value))
    if not isinstance(value, np.ndarray):
        return value
    if value.dtype.kind == "O":
        return [jsonable(row, binary) for row in value] if value.ndim else jsonable(value.item(), binary)
    if value.dtype.kind not in "biu":
        if value.itemsize == 2:
            value = value.astype(np.float32)
        if not np.isfinite(value).all():
            return _with_words(value)
    return np.ascontiguousarray(value) if value.ndim else value[()]


def _with_words(array: Array) -> Any:
    """Replaces NaN and the infinities with their names. JSON has none, and orjson would write null."""
    pieces = dumps(np.ascontiguousarray(array) if array.ndim else array[()]).split(b"null")
    special = array[~np.isfinite(array)]
    words = np.where(
        np.isnan(special), b'"NaN"', np.where(special > 0, b'"Infinity"', b'"-Infinity"')
    ).tolist()
    return orjson.Fragment(b"".join(map(bytes.__add__, pieces, [*words, b""])))


def row_texts(array: Array) -> list[bytes]:
    """Returns the JSON of `array[row : row + 1]` for every row, without its outer brackets."""
    value = jsonable(array)
    if not isinstance(value, np.ndarray) or not array.size:
        return [dumps(jsonable(array[row : row + 1]))[1:-1] for row in range(len(array))]
    # One call writes all the rows, and they part at the only commas that lie between this many brackets.
    opening, closing = b"[" * (array.ndim - 1), b"]" * (array.ndim - 1)
    return dumps(value)[1:-1].replace(closing + b"," + opening, closing + b"\0" + opening).split(b"\0")


def only_array(body: bytes, values: dict[str, Value]) -> tuple[int, int] | None:
    """Finds the input's array in the body: between the outer brackets, if they enclose no string."""
    start, stop = body.find(b"["), body.rfind(b"]") + 1
    if len(values) != 1 or start < 0 or body.find(b'"', start, stop) >= 0:
        return None
    return (start, stop) if next(iter(values.values())).shape is None else None


def parameters_in(holder: Mapping[str, Any]) -> dict[str, Any]:
    if not isinstance(parameters := holder.get("parameters", {}), dict | None):
        raise BadRequest("`parameters` must be an object")
    return parameters or {}


def is_lone_object(sent: Mapping[str, Any], interface: Interface) -> bool:
    """Whether an object is a row of a model's one JSON input, and no mapping of input names."""
    names = interface.required
    return (
        len(names) == 1
        and names[0] in interface.json_inputs
        and not (names[0] in sent and all(map(interface.accepts, sent)))
    )


def reply_value(name: str, array: Array, meta: RequestMeta) -> Any:
    """Converts an output for `dumps`. The rows of a JSON output go in as they are."""
    return list(map(orjson.Fragment, array.flat)) if name in meta.json_outputs else jsonable(array)


def read_value(fields: dict[str, Any]) -> Value:
    for key in fields.keys() - _VALUE_KEYS:
        raise BadRequest(f"unknown key {quote(key)}; {suggest(key, _VALUE_KEYS)}")
    if ("data" in fields) == ("b64" in fields):
        raise BadRequest("a value has either `data` or `b64`")
    data = with_bytes(fields["data"] if "data" in fields else {"b64": fields["b64"]})
    if len(fields) == 1:
        return Value(data)
    layout = fields.get("layout")
    if layout is not None and not (isinstance(layout, str) and len(layout) <= MAX_AXES):
        raise BadRequest("`layout` must be a string such as NHWC")
    raw = (
        fields.get("raw")
        if isinstance(fields.get("raw"), bool)
        else _choice(fields, "raw", ("true", "false"))
    )
    dtype, color = _choice(fields, "dtype", DTYPES), _choice(fields, "color", ("rgb", "bgr", "gray"))
    return Value(data, read_shape(fields.get("shape")), dtype, layout, color, raw in (True, "true"))


def _choice(fields: dict[str, Any], key: str, choices: tuple[str, ...]) -> str | None:
    word = fields.get(key)
    if word is not None and not (isinstance(word, str) and word.lower() in choices):
        raise BadRequest(f"unknown {key} {quote(word)}; {suggest(word, choices)}")
    return word and word.lower()


def read_shape(shape: Any) -> tuple[int, ...] | None:
    if shape is None:
        return None
    sizes = shape.tolist() if isinstance(shape, np.ndarray) and shape.size <= MAX_AXES else shape
    if not isinstance(sizes, list) or len(sizes) > MAX_AXES:
        raise BadShape(f"`shape` must be a list of at most {MAX_AXES} sizes")
    if not all(type(size) in (int, float) and 0 <= size < 2**62 and size % 1 == 0 for size in sizes):
        raise BadShape("each size in `shape` must be a whole number, and not negative")
    return tuple(map(int, sizes))


def with_bytes(data: Any) -> Any:
    if isinstance(data, dict) and data.keys() == {"b64"}:
        if not isinstance(data["b64"], str):
            raise BadRequest("`b64` must be a string")
        return decode_base64(data["b64"])
    if isinstance(data, list) and {list, dict} & set(map(type, data)):
        return list(map(with_bytes, data))
    return data

"""Paddle Serving's strings and tensors. Its own server evaluates the strings; here they are only parsed."""

from __future__ import annotations

import io
import re
import sys
from collections.abc import Callable, Mapping
from itertools import pairwise
from typing import Any

import numpy as np
import pybase64

from tensorgate.contract import npy
from tensorgate.contract.base64text import decode_base64
from tensorgate.contract.literals import from_lists
from tensorgate.contract.long_lists import PIECE_BYTES
from tensorgate.contract.request import Value
from tensorgate.errors import BadRequest, BadShape, BadValue, quote
from tensorgate.formats.json_values import read_shape
from tensorgate.limits import MAX_SEQUENCES, check_count
from tensorgate.tensors.dtypes import DTYPES, Array, Tensors, cast, dense, numpy_dtype

ELEMENT_TYPES = {
    0: ("int64", "int64_data"),
    1: ("float32", "float_data"),
    2: ("int32", "int_data"),
    3: ("float64", "float64_data"),
    4: ("int16", "int_data"),
    5: ("float16", "float_data"),
    6: ("bfloat16", "uint32_data"),
    7: ("uint8", "uint32_data"),
    8: ("int8", "int_data"),
    9: ("bool", "bool_data"),
}
_STRING, _NPY = 12, 13
_REPR = re.compile(r"\s*array\((?P<data>[^()]*?)(,\s*shape=\([\d, ]*\))?(,\s*dtype=(?P<dtype>\w+))?\)\s*")
_NUMBER_START = re.compile(r"(?<=[\s,\[])[\w-]")
_WORDS = {
    "nan": '"NaN"',
    "-inf": '"-Infinity"',
    "inf": '"Infinity"',
    "True": "true",
    "False": "false",
    "None": "null",
}


def read_numbers(text: str, parse_json: Callable[[bytes], Any]) -> Value:
    """Parses `1, 2; 3, 4`, a list, or the `repr` or `str` of an array."""
    printed = _REPR.fullmatch(text) if text.lstrip().startswith("array(") else None
    if printed is None and not text.lstrip().startswith("["):
        return Value(text)
    start, end = printed.span("data") if printed else (0, len(text))
    if text.find("...", start, end) >= 0:
        raise BadValue("the array was printed with '...' in place of values; send it with pack_tensor_format")
    dtype = printed["dtype"] if printed and printed["dtype"] in DTYPES else None
    return Value(parse_json(_as_json(text, start, end)), dtype=dtype)


def _as_json(text: str, start: int, end: int) -> bytes:
    """Rewrites an array's print as JSON, in pieces, since a substitution holds an object for each match."""
    has_commas, written = text.find(",", start, end) >= 0, io.BytesIO()
    while start < end:
        stop = found.start() if (found := _NUMBER_START.search(text, start + PIECE_BYTES, end)) else end
        check_count(stop - start, "characters without a number", 2 * PIECE_BYTES)
        piece = text[start : min(stop + 1, end)]  # with the next piece's first, which may call for a comma
        piece = piece if has_commas else re.sub(r"(?<=[^\s\[])\s++(?=[^\s\]])", ",", piece)
        piece = re.sub(r"\.(?!\d)", ".0", piece[:-1] if found else piece)
        written.write(
            re.sub(r"-?inf|nan|True|False|None", lambda word: _WORDS[word[0]], piece).encode(errors="replace")
        )
        start = stop
    return written.getvalue()


def read_tensor(tensor: Mapping[str, Any]) -> Value:
    """Reads a Tensor message, in its JSON form or with its own field values."""
    kind = tensor.get("elem_type", 0)
    if type(kind) is not int or kind not in (*ELEMENT_TYPES, _STRING, _NPY):
        raise BadRequest(f"the elem_type {quote(kind)} is not supported")
    if kind == _NPY:
        file = tensor.get("byte_data", b"")
        file = decode_base64(file) if isinstance(file, str) else file
        if not isinstance(file, bytes) or not file.startswith(npy.MAGIC):
            raise BadValue("`byte_data` is not a .npy file")
        return _with_lod(npy.read_npy(file), tensor)
    if kind == _STRING:
        parts = tensor.get("str_data", [])
        if not isinstance(parts, list) or not all(isinstance(part, str) for part in parts):
            raise BadValue("`str_data` must be a list of strings")
        return Value("".join(parts))
    dtype, field = ELEMENT_TYPES[kind]
    data = tensor.get(field, [])
    if isinstance(data, list):  # protobuf's JSON writes 64-bit integers as strings
        data = [int(x) if isinstance(x, str) and re.fullmatch(r"-?\d{1,20}", x) else x for x in data]
    stored = "uint16" if dtype == "bfloat16" else dtype
    array = cast(data if isinstance(data, np.ndarray) else from_lists(data, stored), stored).view(
        numpy_dtype(dtype)
    )
    shape = read_shape(tensor.get("shape")) or array.shape
    if np.prod(shape, dtype=object) != array.size:
        raise BadShape(
            f"shape {list(shape)} says {np.prod(shape, dtype=object)} values, and data holds {array.size}"
        )
    return _with_lod(array.reshape(shape) if array.size else array, tensor)


def _with_lod(array: Array, tensor: Mapping[str, Any]) -> Value:
    lod = from_lists(tensor.get("lod", []), "float64")
    check_count(lod.size - 1, "sequences", MAX_SEQUENCES)
    offsets = lod.ravel().tolist()
    if any(offset % 1 for offset in offsets):
        raise BadShape("its lod must hold whole numbers")
    if not offsets:
        return Value(array)
    if not array.ndim or offsets[0] != 0 or offsets[-1] != len(array) or offsets != sorted(offsets):
        raise BadShape(f"its lod must rise from 0 to its {array.shape[0] if array.ndim else 0} rows")
    return Value([array[int(start) : int(stop)] for start, stop in pairwise(offsets)])


def write_values(tensors: Tensors) -> list[str]:
    """Writes numbers as `str(array)` does, in full, or beside labels as the ImageNet example's lists."""
    as_lists = any(array.dtype.kind == "O" for array in tensors.values())
    return [_text(array, as_lists) for array in tensors.values()]


def _text(array: Array, as_list: bool) -> str:
    if not as_list:
        return np.array2string(
            array.astype(np.float32) if array.dtype.name == "bfloat16" else array, threshold=sys.maxsize
        )
    if array.size == 1 and isinstance(only := array.flat[0], bytes) and _decoded(only) is None:
        return pybase64.b64encode_as_string(only)  # a picture
    return str(_listed(array[:, 0] if array.shape[1:] == (1,) else array))


def _decoded(data: bytes) -> str | None:
    try:
        return data.decode()
    except UnicodeDecodeError:
        return None


def _listed(value: Any) -> Any:
    if isinstance(value, bytes):
        return pybase64.b64encode_as_string(value) if (text := _decoded(value)) is None else text
    if value.dtype.kind != "O":
        return value.tolist()
    return list(map(_listed, value)) if value.ndim else _listed(value.item())


def write_tensor(name: str, array: Array) -> dict[str, Any]:
    """Returns the fields of the C++ server's Tensor message."""
    fields: dict[str, Any] = {"name": name, "alias_name": name}
    if array.dtype.kind == "O" and array.size and isinstance(array.flat[0], np.ndarray):
        fields["lod"] = [0, *np.cumsum(list(map(len, array))).tolist()]
        array = dense(name, np.concatenate(list(array)))
    if array.dtype.kind == "O":
        return {**fields, "elem_type": 20, "shape": array.shape, "data": _listed(array.ravel())}
    # Its clients read int64, float32 and int32 alone.
    kind = 2 if array.dtype == np.int32 else 0 if array.dtype.kind in "biu" else 1
    dtype, field = ELEMENT_TYPES[kind]
    return {**fields, "elem_type": kind, "shape": array.shape, field: cast(array, dtype).ravel().tolist()}

"""ONNX's kinds of value as tensors of the contract: a sequence has a row for each item, and a map is JSON."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tensorgate.runner import (
    ANY_RANK,
    BATCH,
    DTYPES,
    Array,
    BadValue,
    LoadError,
    TensorSpec,
    from_json_rows,
    name_axes,
    numpy_dtype,
    objects,
    to_array,
    to_json_rows,
)

_DTYPES = {"float": "float32", "double": "float64", "string": "bytes"}
_TYPE = re.compile(
    r"(?P<optional>optional\()?(?P<seq>seq\()?(?:tensor\((?P<dtype>\w+)\)|map\((?P<key>\w+),.*)\)*"
)

Shape = list[Any] | None
"""The sizes or names of a tensor's axes, or None if its rank is not known."""


@dataclass(frozen=True)
class Port:
    """One input or output of a session."""

    spec: TensorSpec
    is_sequence: bool
    key: str | None
    """The type of its keys, if it is a map."""

    @classmethod
    def of(cls, name: str, kind: str, shape: Shape, is_input: bool) -> Port:
        """`shape` is that of the tensor, or of a sequence's items."""
        found = _TYPE.fullmatch(kind)
        dtype = "bytes" if not found or found["key"] else _DTYPES.get(found["dtype"], found["dtype"])
        if not found or dtype not in DTYPES or dtype == "bfloat16":
            raise LoadError(f"'{name}' is a {kind}, which has no numpy form in ONNX Runtime", ["path"])
        spec = TensorSpec(name, dtype, ANY_RANK if shape is None else name_axes(name, shape))
        if found["key"]:
            spec = replace(spec, shape=(BATCH if found["seq"] else 1,), is_json=True)
        elif found["seq"] and shape is not None:
            # Its items are ragged rows, so the length of each is free.
            dims = name_axes(name, [f"{name}_0", *[None][: len(shape)], *shape[1:]])
            spec = replace(spec, shape=dims, ragged=int(bool(shape)), empty_rows=True)
        return cls(
            replace(spec, optional=is_input and bool(found["optional"])), bool(found["seq"]), found["key"]
        )

    def to_session(self, array: Array) -> Any:
        if self.key:
            maps = list(map(self._as_map, from_json_rows(array)))
            return maps if self.is_sequence else maps[0]
        if self.is_sequence and not array.ndim:
            raise BadValue(f"input '{self.spec.name}' is a sequence, so it takes a list")
        return (
            [_with_text(np.asarray(item, order="C")) for item in array]
            if self.is_sequence
            else _with_text(array)
        )

    def from_session(self, value: Any) -> Any:
        if value is None or (isinstance(value, list) and not value):  # an optional that holds nothing
            return np.empty(0, numpy_dtype(self.spec.dtype))
        if self.key:
            return to_json_rows(value if self.is_sequence else [value])
        return to_array(value) if self.is_sequence else value

    def _as_map(self, row: Any) -> dict[Any, Any]:
        try:
            return {key if self.key == "string" else int(key): member for key, member in row.items()}
        except (AttributeError, ValueError):
            raise BadValue(f"input '{self.spec.name}' takes objects whose keys are {self.key}") from None


def _with_text(array: Array) -> Array:
    if array.dtype.kind != "O":
        return array
    try:
        return objects([item.decode() for item in array.flat]).reshape(array.shape)
    except UnicodeDecodeError:
        raise BadValue("an ONNX model takes only UTF-8 text") from None

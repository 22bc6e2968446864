"""What an infer request means, whether it came over REST or gRPC."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from tensorgate.contract.dtypes import Array, dense, objects
from tensorgate.contract.request import Value
from tensorgate.contract.shapes import check_empty
from tensorgate.errors import BadRequest, GatewayError, quote
from tensorgate.interface.interface import Interface


def named_values(sent: Iterable[tuple[str, Any]], interface: Interface, read: Any) -> dict[str, Value]:
    """`read` turns each tensor into its value. An empty name means a model's only input."""
    values = {}
    for name, tensor in sent:
        name = name or interface.only_input()
        if name in values:
            raise BadRequest(f"input {quote(name)} was sent twice")
        try:
            value = values[name] = read(tensor)
            check_empty(getattr(value.data, "shape", ()))
        except GatewayError as error:
            raise error.within(f"input {quote(name)}") from None
        if (
            isinstance(value.data, np.ndarray)
            and value.data.dtype.kind == "O"
            and interface.takes_numbers(name)
        ):
            value.data = list(value.data.flat)  # CSV or .npy files
    return values


def class_count(parameters: Mapping[str, Any]) -> int:
    count = parameters.get("classification", 0)
    if type(count) is not int or count < 0:
        raise BadRequest("`classification` must be a count of classes")
    return count


def for_the_wire(name: str, array: Array, classes: int) -> Array:
    array = dense(name, array)
    if not classes:
        return array
    if array.dtype.kind == "O":
        raise BadRequest(f"output '{name}' holds no scores to classify")
    scores = array.astype(np.float64).reshape(len(array) if array.ndim > 1 else 1, -1)
    best = np.argsort(-scores, axis=1, kind="stable")[:, :classes]
    form = b"%d:%d" if array.dtype.kind in "biu" else b"%f:%d"
    texts = objects(
        [form % (row[index], index) for row, top in zip(scores, best, strict=True) for index in top]
    )
    return texts.reshape(best.shape) if array.ndim > 1 else texts

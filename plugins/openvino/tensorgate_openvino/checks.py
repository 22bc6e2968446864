"""Checks that are added to a graph, for the values that OpenVINO would compute wrongly without a word.

On a CPU it holds every integer in 32 bits, does some integer arithmetic in float32, and answers zeros for
an index outside its table.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from openvino import opset13 as ops

from tensorgate.runner import Array, BadValue, LoadError

OUTSIDE_TABLE = "an index falls outside its table"
INEXACT = "the model computes an integer of 2^24 or more from this request, which OpenVINO would round"

_EXACT_LIMIT = 2.0**24
_INT32 = np.iinfo(np.int32)
_ARITHMETIC = {
    *("Add", "Subtract", "Multiply", "Divide", "Mod", "FloorMod", "Power", "Negative", "Abs", "MatMul"),
    *("Maximum", "Minimum", "Clamp", "Select", "CumSum", "ReduceSum", "ReduceProd", "ReduceMax", "ReduceMin"),
    *("Equal", "NotEqual", "Less", "LessEqual", "Greater", "GreaterEqual", "TopK", "BitwiseLeftShift"),
}
# These can wrap around to a small result, so they are worked out again in floats.
_IN_FLOATS: dict[str, Callable[..., Any]] = {
    "Multiply": lambda node, left, right: ops.multiply(_as_float(left), _as_float(right)),
    "Power": lambda node, base, exponent: ops.power(_as_float(base), _as_float(exponent)),
    "ReduceProd": lambda node, data, axes: ops.reduce_prod(_as_float(data), axes),
    "BitwiseLeftShift": lambda node, data, by: ops.multiply(
        _as_float(data), ops.power(np.float32(2), _as_float(by))
    ),
}


def check_input(name: str, array: Array) -> None:
    if array.size and array.dtype in (np.int64, np.uint64, np.uint32):
        if array.max() > _INT32.max or array.min() < _INT32.min:
            raise BadValue(f"input '{name}' has an integer beyond 32 bits, which OpenVINO would cut")
    elif array.dtype == np.float64 and (np.abs(array[np.isfinite(array)]) > np.finfo(np.float32).max).any():
        raise BadValue(f"input '{name}' has a number beyond float32, in which OpenVINO computes")


def add_checks(model: Any, counts_from_the_end: bool) -> list[str]:
    """Adds an output for each fault that the graph is open to, and returns their messages in order."""
    faults: dict[str, Any] = {}
    computed = {port.get_node().get_name() for port in model.inputs}
    for node in model.get_ordered_ops():
        operands = [port.get_node().get_name() in computed for port in node.input_values()]
        if node.get_type_name() == "ShapeOf" or not any(operands):
            continue
        computed.add(node.get_name())
        found = [(INEXACT, flags) for flags in _inexact(node, operands)]
        if node.get_type_name().startswith("Gather") and operands[1]:
            found.append((OUTSIDE_TABLE, _outside_table(node, counts_from_the_end)))
        for message, flags in found:
            flag = ops.reduce_logical_or(ops.reshape(flags, [-1], False), [0], True)
            faults[message] = ops.logical_or(faults[message], flag) if message in faults else flag
    model.add_results([ops.result(flag) for flag in faults.values()])
    return list(faults)


def _inexact(node: Any, is_computed: list[bool]) -> Iterator[Any]:
    kind, operands = node.get_type_name(), node.input_values()
    watched = []
    if kind in _ARITHMETIC:
        watched = [port for port, computed in zip(operands, is_computed, strict=True) if computed]
        watched = [_as_float(port) for port in (*watched, node.output(0)) if _is_wide_integer(port)]
        if kind in _IN_FLOATS and _is_wide_integer(node.output(0)):
            watched.append(_IN_FLOATS[kind](node, *operands))
    elif kind == "Convert" and operands[0].get_element_type().is_real() and _is_wide_integer(node.output(0)):
        watched = [_as_float(operands[0])]
    for values in watched:
        yield ops.logical_not(ops.less(ops.absolute(values), np.float32(_EXACT_LIMIT)))


def _outside_table(node: Any, counts_from_the_end: bool) -> Any:
    table, indices, *rest = node.input_values()
    stored = table.get_node()
    if stored.get_type_name() == "Constant" and _is_wide_integer(table):
        values = stored.get_data()
        if values.size and (values.max() > _INT32.max or values.min() < _INT32.min):
            raise LoadError("the model looks up integers beyond 32 bits, which OpenVINO would cut", ["path"])
    if node.get_type_name() == "GatherND":  # the last axis of the indices has one for each of several axes
        first = np.int64(node.get_attributes()["batch_dims"])
        count = ops.gather(ops.shape_of(indices), np.int64(-1), np.int64(0))
        axes = ops.range(first, ops.add(count, first), np.int64(1), "i64")
    else:
        axes = rest[0] if rest else np.int64(node.get_attributes()["axis"])
    size, index = _as_float(ops.gather(ops.shape_of(table), axes, np.int64(0))), _as_float(indices)
    least = ops.negative(size) if counts_from_the_end else np.float32(0)
    return ops.logical_or(ops.greater_equal(index, size), ops.less(index, least))


def _is_wide_integer(port: Any) -> bool:
    kind = port.get_element_type()
    return bool(kind.is_integral() and kind.bitwidth >= 32)


def _as_float(port: Any) -> Any:
    return ops.convert(port, "f32")

"""Reading an OpenVINO graph: what it shows about the inputs, and which outputs it computes across rows."""

from __future__ import annotations

from typing import Any

from tensorgate.runner import Node, Operation, find_mixing, spans_batch


def key_of(port: Any) -> str:
    return str(port.get_node().get_name())


def node_of(operator: Any) -> Node:
    kind, sources, name = operator.get_type_name(), operator.input_values(), operator.get_name()
    constants: list[Any] = [
        node.get_data().ravel() if (node := port.get_node()).get_type_name() == "Constant" else ()
        for port in sources
    ]
    if kind == "Gather" and len(constants[2]) and sources[0].get_partial_shape().is_static:
        return Node(kind, [key_of(sources[1])], name, rows=list(sources[0].get_shape())[constants[2][0]])
    return Node(kind, list(map(key_of, sources)), name, list(constants[1]) if kind == "Transpose" else ())


def mixing_in(model: Any) -> dict[str, str]:
    """Maps each node that is computed across rows to the operator at fault."""
    operations = [
        Operation(kind, list(map(key_of, node.input_values())), [node.get_name()], _crosses_rows(node))
        for node in model.get_ordered_ops()
        if (kind := node.get_type_name()) != "ShapeOf"
    ]
    return find_mixing(operations, map(key_of, model.inputs))


def _crosses_rows(node: Any) -> bool:
    kind = node.get_type_name()
    if not (kind.startswith("Reduce") or kind in ("Softmax", "LogSoftmax")):
        return False
    shape = node.get_input_partial_shape(0)
    if not node.get_input_element_type(0).is_real() or shape.rank.is_dynamic:
        return False
    free = [axis for axis, dim in enumerate(shape) if dim.is_dynamic]
    if kind.startswith("Reduce"):
        return bool(free and node.get_output_partial_shape(0).is_static)
    return spans_batch([node.get_attributes()["axis"]], len(shape), free)

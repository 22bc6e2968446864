"""Reading an ONNX graph: what it shows about the inputs, and which outputs it computes across rows."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import onnx

from tensorgate.runner import Node, Operation, find_mixing, spans_batch

_BATCH, _OTHER = "@batch", "@other"
_FLOATS = {
    onnx.TensorProto.FLOAT,
    onnx.TensorProto.FLOAT16,
    onnx.TensorProto.DOUBLE,
    onnx.TensorProto.BFLOAT16,
}
_SHAPE_ONLY = {"Shape", "Size"}
# They take their scale from all that they are given.
_QUANTIZERS = {"DynamicQuantizeLinear", "DynamicQuantizeMatMul", "DynamicQuantizeLSTM"}
_DEFAULT_AXIS = {
    **dict.fromkeys(("ArgMax", "ArgMin"), 0),
    **dict.fromkeys(
        ("Softmax", "LogSoftmax", "Hardmax", "LpNormalization", "LayerNormalization", "TopK"), -1
    ),
}
_MOST_VALUES_OF_A_SHAPE = 64


class Graph:
    def __init__(self, file: Path) -> None:
        self._model = onnx.load(file, load_external_data=False)
        self._graph = self._model.graph

    def stated_shapes(self) -> dict[str, list[Any] | None]:
        """Returns each port's shape in the file, or that of a sequence's items. None is any rank."""
        shapes = {}
        for port in (*self._graph.input, *self._graph.output):
            kind = port.type
            while kind.WhichOneof("value") in ("optional_type", "sequence_type"):
                kind = getattr(kind, kind.WhichOneof("value")).elem_type
            dims = [
                d.dim_value if d.HasField("dim_value") else d.dim_param for d in kind.tensor_type.shape.dim
            ]
            shapes[port.name] = dims if kind.tensor_type.HasField("shape") else None
        return shapes

    def nodes(self) -> list[Node]:
        tables = {tensor.name: tensor.dims for tensor in self._graph.initializer}
        nodes = []
        for node in self._graph.node:
            values, inputs, output = _attributes(node), list(node.input), next(iter(node.output), "")
            if node.op_type == "Gather" and inputs[0] in tables:
                nodes.append(
                    Node("Gather", inputs[1:], output, rows=tables[inputs[0]][values.get("axis", 0)])
                )
            else:
                nodes.append(Node(node.op_type, inputs, output, values.get("perm", ())))
        return nodes

    def mixing(self, inputs: Mapping[str, int | None]) -> dict[str, str]:
        """Maps each tensor that is computed across rows to the operator at fault. It spoils the graph.

        `inputs` has each input's batch axis.
        """
        stored = [*self._graph.initializer]
        constants = {tensor.name: tensor for tensor in stored if _is_small(tensor)}
        for node in (node for node in self._graph.node if node.op_type == "Constant"):
            if (tensor := _attributes(node).get("value")) is not None and _is_small(tensor):
                constants[node.output[0]] = tensor
        types = self._infer_types(inputs)

        def crosses_rows(node: Any) -> bool:
            found = types.get(node.input[0]) if node.input else None
            if node.op_type in _QUANTIZERS:
                return True
            if found is None or found.elem_type not in _FLOATS or not found.shape.dim:
                return False
            return spans_batch(
                _axes(node, len(found.shape.dim), constants), len(found.shape.dim), _batch_axes(found)
            )

        operations = [
            Operation(node.op_type, list(node.input), [*filter(None, node.output)], crosses_rows(node))
            for node in self._graph.node
            if node.op_type not in _SHAPE_ONLY
        ]
        return find_mixing(operations, inputs)

    def _infer_types(self, inputs: Mapping[str, int | None]) -> dict[str, Any]:
        """Infers shapes with the batch under a name of its own. Those in the file may be one sample's."""
        graph = self._graph
        for port in (port for port in graph.input if port.name in inputs):
            for axis, dim in enumerate(port.type.tensor_type.shape.dim):
                if dim.dim_value <= 0:
                    dim.dim_param = _BATCH if axis == inputs[port.name] else _OTHER + f"{port.name}{axis}"
        for port in (port for port in graph.output if port.type.HasField("tensor_type")):
            port.type.tensor_type.ClearField("shape")
        del graph.value_info[:]
        for tensor in (tensor for tensor in graph.initializer if not _is_small(tensor)):
            tensor.ClearField("raw_data")  # inference would copy the weights twice
        with suppress(onnx.shape_inference.InferenceError, onnx.checker.ValidationError):
            graph = onnx.shape_inference.infer_shapes(self._model, data_prop=True).graph
        return {port.name: port.type.tensor_type for port in (*graph.input, *graph.value_info, *graph.output)}

    def refusing_negative_ids(self) -> bytes:
        """Returns a model in which a computed negative index fails. ONNX would count it from the end."""
        stored = {tensor.name for tensor in self._graph.initializer}
        computed = {port.name for port in self._graph.input} - stored
        nodes: list[Any] = []
        for node in self._graph.node:
            if node.op_type.startswith("Gather") and node.input[1] in computed:
                nodes += _beyond_any_table_if_negative(node.input[1], checked := f"{node.output[0]}@ids")
                node.input[1] = checked
            if node.op_type not in _SHAPE_ONLY and not computed.isdisjoint(node.input):
                computed.update(node.output)
            nodes.append(onnx.NodeProto.FromString(node.SerializeToString()))
        del self._graph.node[:]
        self._graph.node.extend(nodes)
        return bytes(self._model.SerializeToString())


def _beyond_any_table_if_negative(ids: str, checked: str) -> Iterator[Any]:
    make, int64 = onnx.helper.make_node, onnx.TensorProto.INT64
    wide, zero, beyond, is_negative = (f"{checked}.{part}" for part in ("wide", "zero", "beyond", "negative"))
    for name, value in ((zero, 0), (beyond, 1 << 62)):
        yield make("Constant", [], [name], value=onnx.helper.make_tensor(name, int64, [], [value]))
    yield make("Cast", [ids], [wide], to=int64)
    yield make("Less", [wide, zero], [is_negative])
    yield make("Where", [is_negative, beyond, wide], [checked])


def _attributes(node: Any) -> dict[str, Any]:
    return {attribute.name: onnx.helper.get_attribute_value(attribute) for attribute in node.attribute}


def _is_small(tensor: Any) -> bool:
    return bool(math.prod(tensor.dims) <= _MOST_VALUES_OF_A_SHAPE and not tensor.external_data)


def _batch_axes(tensor: Any) -> list[int]:
    """Returns the axes that the batch may lie along."""
    names = {
        axis: dim.dim_param for axis, dim in enumerate(tensor.shape.dim) if not dim.HasField("dim_value")
    }
    known = [axis for axis, name in names.items() if name == _BATCH]
    return known or [axis for axis, name in names.items() if not name.startswith(_OTHER)]


def _axes(node: Any, rank: int, constants: dict[str, Any]) -> list[int]:
    """Returns the axes that an operator surely works across."""
    kind, values = node.op_type, _attributes(node)
    if kind in _DEFAULT_AXIS:
        return [values.get("axis", _DEFAULT_AXIS[kind])]
    if kind == "BatchNormalization":
        return [0] if values.get("training_mode") else []
    if kind == "MeanVarianceNormalization":
        return list(values.get("axes", (0, 2, 3)))
    if kind != "CumSum" and not kind.startswith("Reduce"):
        return []
    axes = values.get("axes", [])
    if operand := "".join(node.input[1:2]):
        if operand not in constants:
            return []
        axes = onnx.numpy_helper.to_array(constants[operand]).ravel().tolist()
    return list(axes or ([] if values.get("noop_with_empty_axes") else range(rank)))

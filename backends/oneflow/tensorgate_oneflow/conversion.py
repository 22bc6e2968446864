"""Writing a OneFlow Module as ONNX."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import oneflow as flow
import onnx
from oneflow_onnx.oneflow2onnx.util import export_onnx_model

from tensorgate.runner import LoadError, ModelSource, Signature, caller, sample_tensors
from tensorgate_oneflow import guards, tensors
from tensorgate_oneflow.modules import build_module
from tensorgate_oneflow.runner import kind_of, with_script_arguments

# The exporter writes its batch size into each reshape. No layer is likely to have this size by chance.
_ROWS = 7


def to_onnx(source: ModelSource, signature: Signature, folder: Path) -> None:
    if kind_of(source) != "module":
        raise LoadError(f"only a Module or a Graph class converts, and this is a {kind_of(source)}")
    guards.install()
    module = build_module(with_script_arguments(source))
    names = [spec.name for spec in signature.inputs]

    class Traced(flow.nn.Graph):  # type: ignore[misc]
        def __init__(self) -> None:
            super().__init__()
            self.module = module

        def build(self, *inputs: Any) -> Any:
            return caller(self.module, names, module.forward)(dict(zip(names, inputs, strict=True)))

    graph = Traced()
    graph._compile(*map(tensors.to_flow, sample_tensors(signature.inputs, _ROWS, 64).values()))
    export_onnx_model(graph, onnx_model_path=str(folder), dynamic_batch_size=True)
    model = onnx.load(folder / "model.onnx")
    _free_the_axes(model, signature)
    onnx.save(model, folder / "model.onnx")


def _free_the_axes(model: Any, signature: Signature) -> None:
    """Whether that is right for this graph shows when it is compared with OneFlow."""
    stored = {tensor.name: tensor for tensor in model.graph.initializer}
    for node in model.graph.node:
        if node.op_type == "Reshape" and node.input[1] in stored:
            shape = onnx.numpy_helper.to_array(stored[node.input[1]]).copy()
            if shape[0] % _ROWS == 0 and -1 not in shape:
                shape[0] = -1
                stored[node.input[1]].CopyFrom(onnx.numpy_helper.from_array(shape, node.input[1]))
    model.graph.input.sort(key=lambda port: port.name)
    for ports, specs in ((model.graph.input, signature.inputs), (model.graph.output, signature.outputs)):
        for port, spec in zip(ports, specs, strict=True):
            for dim, size in zip(port.type.tensor_type.shape.dim, spec.shape, strict=True):
                if isinstance(size, str):
                    dim.dim_param = size
    del model.graph.value_info[:]

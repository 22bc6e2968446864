"""The worker half."""

from __future__ import annotations

import sys
from dataclasses import replace
from typing import Any

from tensorgate.runner import LoadError, ModelSource, Runner, Signature, Tensors, TensorSpec, name_axes
from tensorgate.tensors.dtypes import DTYPES
from tensorgate.tensors.graphs import Node, hints_for

# Importing openvino imports its converter, which reports each import to Intel. Neither may load.
sys.modules.update(dict.fromkeys(("openvino_telemetry", "openvino.tools.ovc")))  # type: ignore[arg-type]

import openvino  # noqa: E402


class OpenVinoRunner(Runner):
    def __init__(self, source: ModelSource) -> None:
        self._core = openvino.Core()
        if source.precision == "bf16" and "BF16" not in self._core.get_property(
            "CPU", "OPTIMIZATION_CAPABILITIES"
        ):
            raise LoadError("this CPU has no bfloat16 instructions", ["precision"])
        self._model = self._core.read_model(source.only_file(".xml", ".onnx", ".pdmodel"))
        # Left alone, it computes in bfloat16 wherever the CPU can, and pins itself to the first cores.
        self._settings = {
            "INFERENCE_PRECISION_HINT": source.precision,
            "ENABLE_CPU_PINNING": False,
            **source.options,
        }
        nodes = list(map(_node, self._model.get_ordered_ops()))
        inputs = [(_spec(port, "input", n), _key(port)) for n, port in enumerate(self._model.inputs)]
        self.signature = Signature(
            tuple(replace(spec, **hints_for(replace(spec, name=key), nodes)) for spec, key in inputs),
            tuple(_spec(port, "output", n) for n, port in enumerate(self._model.outputs)),
        )
        self._threads = 0
        self.set_threads(source.threads)

    def set_threads(self, count: int) -> bool:
        if count == self._threads:
            return True
        self._threads = count
        compiled = self._core.compile_model(
            self._model, "CPU", {"INFERENCE_NUM_THREADS": count, **self._settings}
        )
        self._request = compiled.create_infer_request()
        return True

    def predict(self, inputs: Tensors) -> Tensors:
        self._request.infer(
            [inputs[spec.name] for spec in self.signature.inputs], share_inputs=True, share_outputs=True
        )
        results = self._request.output_tensors
        return {spec.name: tensor.data for spec, tensor in zip(self.signature.outputs, results, strict=True)}


def _spec(port: Any, side: str, index: int) -> TensorSpec:
    own = port.get_node().get_friendly_name().partition("/sink_port")[0]
    name = own if own in port.get_names() else min(port.get_names(), default=f"{side}_{index}")
    dtype, shape = port.get_element_type().to_dtype().name, port.get_partial_shape()
    if dtype not in DTYPES or port.get_element_type() == openvino.Type.bf16 or shape.rank.is_dynamic:
        raise LoadError(f"'{name}' is {port.get_element_type()} {shape}, which cannot be served", ["path"])
    return TensorSpec(
        name, dtype, name_axes(name, (dim.get_length() if dim.is_static else None for dim in shape))
    )


def _key(port: Any) -> str:
    return str(port.get_node().get_name())


def _node(operator: Any) -> Node:
    kind, sources, name = operator.get_type_name(), operator.input_values(), operator.get_name()
    constants: list[Any] = [
        node.get_data().ravel() if (node := port.get_node()).get_type_name() == "Constant" else ()
        for port in sources
    ]
    if kind == "Gather" and len(constants[2]) and sources[0].get_partial_shape().is_static:
        return Node(kind, [_key(sources[1])], name, rows=list(sources[0].get_shape())[constants[2][0]])
    return Node(kind, list(map(_key, sources)), name, list(constants[1]) if kind == "Transpose" else ())

"""The worker half."""

from __future__ import annotations

import sys
from dataclasses import replace
from typing import Any

from tensorgate.runner import (
    ANY_RANK,
    DTYPES,
    BadValue,
    LoadError,
    ModelSource,
    Runner,
    Signature,
    Tensors,
    TensorSpec,
    hints_for,
    name_axes,
)
from tensorgate_openvino.graph import key_of, mixing_in, node_of
from tensorgate_openvino.shapes import ShapeCheck

# Importing openvino imports its converter, which reports each import to Intel. Neither may load.
sys.modules.update(dict.fromkeys(("openvino_telemetry", "openvino.tools.ovc")))  # type: ignore[arg-type]

import openvino  # noqa: E402

from tensorgate_openvino.checks import add_checks, check_input  # noqa: E402


class OpenVinoRunner(Runner):
    def __init__(self, source: ModelSource) -> None:
        self._core = openvino.Core()
        if source.precision == "bf16" and "BF16" not in self._core.get_property(
            "CPU", "OPTIMIZATION_CAPABILITIES"
        ):
            raise LoadError("this CPU has no bfloat16 instructions", ["precision"])
        self._model = self._core.read_model(file := source.only_file(".xml", ".onnx", ".pdmodel"))
        # Left alone, it computes in bfloat16 wherever the CPU can, and pins itself to the first cores.
        self._settings = {
            "INFERENCE_PRECISION_HINT": source.precision,
            "ENABLE_CPU_PINNING": False,
            **source.options,
        }
        nodes = list(map(node_of, self._model.get_ordered_ops()))
        # A negative index counts from the end in ONNX, and is a fault in the frameworks that convert to it.
        from_the_end = not source.converted and file.suffix != ".pdmodel"
        mixing = mixing_in(self._model)
        inputs = [(_spec(port, "input", n), key_of(port)) for n, port in enumerate(self._model.inputs)]
        hinted = [replace(s, **hints_for(replace(s, name=key), nodes, from_the_end)) for s, key in inputs]
        self._shapes = ShapeCheck(self._model, hinted)
        self.signature = Signature(
            tuple(self._shapes.specs),
            tuple(
                replace(_spec(port, "output", n), mixed_by=mixing.get(key_of(port)))
                for n, port in enumerate(self._model.outputs)
            ),
        )
        self._faults = add_checks(self._model, from_the_end)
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
        for name, array in inputs.items():
            check_input(name, array)
        arrays = [inputs[spec.name] for spec in self.signature.inputs]
        if len(arrays) > 1:
            self._shapes.check(tuple(array.shape for array in arrays))
        self._request.infer(arrays, share_inputs=True, share_outputs=True)
        results, outputs = self._request.output_tensors, self.signature.outputs
        for message, flag in zip(self._faults, results[len(outputs) :], strict=True):
            if flag.data.any():
                raise BadValue(message)
        return {spec.name: tensor.data for spec, tensor in zip(outputs, results, strict=False)}


def _spec(port: Any, side: str, index: int) -> TensorSpec:
    own = port.get_node().get_friendly_name().partition("/sink_port")[0]
    name = own if own in port.get_names() else min(port.get_names(), default=f"{side}_{index}")
    dtype, shape = port.get_element_type().to_dtype().name, port.get_partial_shape()
    if dtype not in DTYPES or port.get_element_type() == openvino.Type.bf16:
        raise LoadError(f"'{name}' is {port.get_element_type()} {shape}, which cannot be served", ["path"])
    if shape.rank.is_dynamic:
        return TensorSpec(name, dtype, ANY_RANK)
    return TensorSpec(
        name, dtype, name_axes(name, (dim.get_length() if dim.is_static else None for dim in shape))
    )

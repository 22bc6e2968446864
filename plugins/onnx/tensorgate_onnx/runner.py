"""The worker half."""

from __future__ import annotations

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import onnxruntime
from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument

from tensorgate.runner import (
    DTYPES,
    INTEGERS,
    Array,
    BadValue,
    LoadError,
    ModelSource,
    Runner,
    Signature,
    Tensors,
    TensorSpec,
    hints_for,
    name_axes,
    objects,
    suggest,
)

_DTYPES = {"float": "float32", "double": "float64", "string": "bytes"}


class OnnxRunner(Runner):
    def __init__(self, source: ModelSource) -> None:
        onnxruntime.disable_telemetry_events()
        file, self._options = source.only_file(".onnx"), source.options
        self._model: Path | bytes = file
        # The graph's reader is imported only where it is needed, since it costs 30 MB.
        if source.converted and _takes_unbounded_integers(source):
            from tensorgate_onnx.graph import Graph

            self._model = Graph(file).refusing_negative_ids()
        self._threads = 0
        self.set_threads(source.threads)
        inputs, outputs = (
            tuple(map(_spec, side)) for side in (self._session.get_inputs(), self._session.get_outputs())
        )
        if not source.converted:
            from tensorgate_onnx.graph import Graph

            graph = Graph(file)
            nodes, mixing = graph.nodes(), graph.mixing([spec.name for spec in inputs])
            inputs = tuple(replace(spec, **hints_for(spec, nodes)) for spec in inputs)
            outputs = tuple(replace(spec, mixed_by=mixing.get(spec.name)) for spec in outputs)
        self.signature = Signature(inputs, outputs)
        self._names = [spec.name for spec in outputs]

    def set_threads(self, count: int) -> bool:
        if count == self._threads:
            return True
        self._threads = count
        settings = onnxruntime.SessionOptions()
        settings.intra_op_num_threads = count
        settings.log_severity_level = 4  # a failed run raises, with the same words
        settings.add_session_config_entry("session.force_spinning_stop", "1")
        for name, value in self._options.items():
            if "." in name:
                settings.add_session_config_entry(name, str(value))
            elif hasattr(settings, name):
                setattr(settings, name, value)
            else:
                raise LoadError(
                    f"SessionOptions has no such field; {suggest(name, dir(settings))}", ["options", name]
                )
        self._session = onnxruntime.InferenceSession(self._model, settings, ["CPUExecutionProvider"])
        return True

    def predict(self, inputs: Tensors) -> Tensors:
        feeds = {
            name: _as_text(array) if array.dtype.kind == "O" else array for name, array in inputs.items()
        }
        try:
            return dict(zip(self._names, self._session.run(self._names, feeds), strict=True))
        except InvalidArgument as error:
            if "indices element out of data bounds" in str(error):
                raise BadValue("an index falls outside its table") from None
            raise


def _takes_unbounded_integers(source: ModelSource) -> bool:
    inputs = Signature.from_json(source.memo["signature"]).inputs
    return any(spec.dtype in INTEGERS and spec.range is None for spec in inputs)


def _as_text(array: Array) -> Array:
    try:
        return objects([item.decode() for item in array.flat]).reshape(array.shape)
    except UnicodeDecodeError:
        raise BadValue("an ONNX model takes only UTF-8 text") from None


def _spec(tensor: Any) -> TensorSpec:
    kind = re.sub(r"tensor\((\w+)\)$", r"\1", tensor.type)
    if (dtype := _DTYPES.get(kind, kind)) not in DTYPES:
        raise LoadError(f"'{tensor.name}' is a {tensor.type}, and only tensors can be served", ["path"])
    return TensorSpec(
        tensor.name, dtype, name_axes(tensor.name, (d if isinstance(d, int) else None for d in tensor.shape))
    )

"""The worker half."""

from __future__ import annotations

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

from tensorgate.errors import BadValue, suggest
from tensorgate.runner import Array, LoadError, ModelSource, Runner, Signature, Tensors, TensorSpec, name_axes
from tensorgate.tensors.dtypes import DTYPES, objects
from tensorgate.tensors.graphs import Node, hints_for

_DTYPES = {"float": "float32", "double": "float64", "string": "bytes"}


class OnnxRunner(Runner):
    def __init__(self, source: ModelSource) -> None:
        onnxruntime.disable_telemetry_events()
        self._file, self._options = source.only_file(".onnx"), source.options
        self._stamp = self._file.stat().st_mtime_ns
        self._threads = 0
        self.set_threads(source.threads)
        inputs, outputs = (
            tuple(map(_spec, side)) for side in (self._session.get_inputs(), self._session.get_outputs())
        )
        if not source.converted:
            nodes = _read_nodes(self._file)
            inputs = tuple(replace(spec, **hints_for(spec, nodes)) for spec in inputs)
        self.signature = Signature(inputs, outputs)
        self._names = [spec.name for spec in outputs]

    def set_threads(self, count: int) -> bool:
        if count == self._threads:
            return True
        if not self._file.exists() or self._file.stat().st_mtime_ns != self._stamp:
            return False  # a new file belongs to a new worker
        self._threads = count
        settings = onnxruntime.SessionOptions()
        settings.intra_op_num_threads = count
        settings.log_severity_level = 3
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
        self._session = onnxruntime.InferenceSession(self._file, settings, ["CPUExecutionProvider"])
        return True

    def predict(self, inputs: Tensors) -> Tensors:
        feeds = {
            name: _as_text(array) if array.dtype.kind == "O" else array for name, array in inputs.items()
        }
        return dict(zip(self._names, self._session.run(self._names, feeds), strict=True))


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


def _read_nodes(file: Path) -> list[Node]:
    import onnx  # not for a converted model, whose contract is known

    graph = onnx.load(file, load_external_data=False).graph
    tables = {tensor.name: tensor.dims for tensor in graph.initializer}
    nodes = []
    for node in graph.node:
        values = {attribute.name: attribute for attribute in node.attribute}
        inputs, output = list(node.input), node.output[0]
        if node.op_type == "Gather" and inputs[0] in tables:
            rows = tables[inputs[0]][values["axis"].i if "axis" in values else 0]
            nodes.append(Node("Gather", inputs[1:], output, rows=rows))
        else:
            order = np.array(values["perm"].ints).tolist() if "perm" in values else ()
            nodes.append(Node(node.op_type, inputs, output, order))
    return nodes

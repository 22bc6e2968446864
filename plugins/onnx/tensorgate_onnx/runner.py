"""The worker half."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

import onnxruntime
from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument

from tensorgate.runner import (
    INTEGERS,
    BadValue,
    LoadError,
    ModelSource,
    Runner,
    Signature,
    Tensors,
    hints_for,
    named_batch_axis,
    suggest,
)
from tensorgate_onnx.values import Port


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
        session = self._session
        stored = [] if source.converted else session.get_overridable_initializers()
        listed = [*session.get_inputs(), *stored], session.get_outputs()
        shapes = {port.name: port.shape for side in listed for port in side}
        if not source.converted:
            from tensorgate_onnx.graph import Graph

            graph = Graph(file)
            # The session shows neither a sequence's items, nor an unknown rank apart from a scalar's.
            shapes |= {name: shape for name, shape in graph.stated_shapes().items() if not shapes.get(name)}
        self._inputs, self._outputs = (
            {port.name: Port.of(port.name, port.type, shapes[port.name], side is listed[0]) for port in side}
            for side in listed
        )
        inputs, outputs = (
            tuple(port.spec for port in side.values()) for side in (self._inputs, self._outputs)
        )
        if not source.converted:
            nodes, optional = graph.nodes(), {port.name for port in stored}
            mixing = graph.mixing(
                {spec.name: spec.batch_axis for spec in inputs if spec.name not in optional}
            )
            inputs = tuple(
                replace(spec, optional=True)
                if spec.name in optional
                else replace(spec, **hints_for(spec, nodes, True))
                for spec in inputs
            )
            outputs = tuple(replace(spec, mixed_by=mixing.get(spec.name)) for spec in outputs)
        names_batch = any(named_batch_axis(shapes[spec.name] or ()) is not None for spec in inputs)
        self.signature = Signature(inputs, outputs, names_batch=names_batch)
        self._names = list(self._outputs)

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
        feeds = {name: self._inputs[name].to_session(array) for name, array in inputs.items()}
        try:
            results = zip(self._outputs.values(), self._session.run(self._names, feeds), strict=True)
            return {port.spec.name: port.from_session(value) for port, value in results}
        except InvalidArgument as error:
            if "indices element out of data bounds" in str(error):
                raise BadValue("an index falls outside its table") from None
            raise


def _takes_unbounded_integers(source: ModelSource) -> bool:
    inputs = Signature.from_json(source.memo["signature"]).inputs
    return any(spec.dtype in INTEGERS and spec.range is None for spec in inputs)

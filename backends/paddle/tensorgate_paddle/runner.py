"""The worker half."""

from __future__ import annotations

import re
from dataclasses import replace

from tensorgate.runner import DTYPES, BadInput, LoadError, ModelSource, Runner, Signature, Tensors
from tensorgate_paddle import lookups, native, onednn
from tensorgate_paddle.files import find_combined_params, find_program, read_aliases
from tensorgate_paddle.graph import Graph
from tensorgate_paddle.params import check_params
from tensorgate_paddle.predictor import Predictor, Setup
from tensorgate_paddle.programs import read_graph, unknown_operator

_SMALL_ROW_BYTES = 1 << 20
# oneDNN keeps kernels for every input shape that a predictor has seen.
_MAX_SHAPES = 256
# What PaddleDetection's graphs are told of each picture. Some fail on a size below one pixel.
_TYPICAL = {"scale_factor": (1, 2), "im_shape": (64, 96), "im_size": (64, 96)}


class PaddleRunner(Runner):
    def __init__(self, source: ModelSource) -> None:
        program = find_program(source.path)
        graph = read_graph(program)
        params = find_combined_params(program)
        check_params(graph, program, params)
        self.signature = signature_of(graph, read_aliases(program.parent))
        self._operators = {operator.kind for operator in graph.operators}
        self._guarded = lookups.guard_lookups(program, graph)
        self._shapes: set[tuple[tuple[int, ...], ...]] = set()
        native.set_garbage_collection(keep_everything=graph.bytes_per_row() < _SMALL_ROW_BYTES)
        settings = dict(source.options)
        settings.pop("task", None)  # the gateway half reads it
        wanted = settings.pop("onednn", None)
        self._plain: Predictor | None = None
        uses_onednn = source.memo.get("onednn")
        setup = Setup(program, params, self.signature, settings, source.gpu, source.threads, uses_onednn)
        self._predictor = self._build(setup)
        if "onednn" not in source.memo and source.gpu is None and wanted is not False:
            self._predictor, fault = onednn.choose(
                self._predictor, self._build, onednn.scopes_for(self._operators), forced=bool(wanted)
            )
            if fault and wanted:
                raise LoadError(f"{fault}; remove the option", ["options", "onednn"])
            self.notes = [f"{fault}, so it runs without"] if fault else []
            source.memo["onednn"] = self._predictor.setup.onednn

    def predict(self, inputs: Tensors) -> Tensors:
        if self._predictor.setup.onednn:
            self._shapes.add(tuple([array.shape for array in inputs.values()]))
            if len(self._shapes) > _MAX_SHAPES:
                self._rebuild(self._predictor.setup)
        try:
            return self._run(inputs)
        except Exception as error:
            if self._guarded and lookups.REFUSAL in str(error):
                raise BadInput(
                    "from this input the model computes an id outside its table, or divides by zero"
                ) from None
            raise

    def _run(self, inputs: Tensors) -> Tensors:
        try:
            return self._predictor.run(inputs)
        except Exception:
            if not self._predictor.setup.onednn:
                raise
        # oneDNN fails on some values that the plain kernels take, which no trial can rule out.
        self._plain = self._plain or self._build(replace(self._predictor.setup, onednn=None))
        return self._plain.run(inputs)

    def set_threads(self, count: int) -> bool:
        if count != self._predictor.setup.threads:
            self._rebuild(replace(self._predictor.setup, threads=count))
        return True

    def _rebuild(self, setup: Setup) -> None:
        self._shapes.clear()
        self._plain = None
        del self._predictor
        self._predictor = self._build(setup)

    def _build(self, setup: Setup) -> Predictor:
        try:
            return Predictor(setup, self._guarded, bool(self._operators & {"array_write_", "write_to_array"}))
        except LoadError:
            raise
        except Exception as error:
            if unknown := self._operators - native.operator_names():  # Paddle's message leaves the name out
                raise unknown_operator(setup.program, min(unknown)) from error
            raise LoadError(f"Paddle cannot load {setup.program}: {_cause(error)}") from error


def signature_of(graph: Graph, aliases: dict[str, str]) -> Signature:
    inputs = tuple(replace(spec, typical=_TYPICAL.get(spec.name)) for spec in graph.input_specs())
    signature = Signature(inputs, graph.output_specs(), aliases)
    for spec in (*signature.inputs, *signature.outputs):
        if spec.dtype not in DTYPES:
            raise LoadError(f"the tensor '{spec.name}' is {spec.dtype}, which cannot be served", ["path"])
    return signature


def _cause(error: Exception) -> str:
    """Returns Paddle's own sentence, without the C++ traceback before it and the source location after."""
    summary = str(error).rpartition("Error Message Summary:")[2].strip("-\n ")
    return re.sub(r"\s*(\[Hint.*|\(at .*)", "", summary.partition("\n")[0])[:300]

"""The worker half."""

from __future__ import annotations

import math
import re
import time

from tensorgate.contract.dtypes import DTYPES
from tensorgate.contract.samples import FREE_SIZES, sample_tensors
from tensorgate.runner import LoadError, ModelSource, Runner, Signature, Tensors
from tensorgate_paddle import native
from tensorgate_paddle.files import find_combined_params, find_program, read_aliases
from tensorgate_paddle.params import check_params
from tensorgate_paddle.predictor import Predictor
from tensorgate_paddle.programs import read_graph, unknown_operator

# oneDNN adds a few microseconds to each operator, so it can only lose on a model that is about this quick.
_SURELY_FASTER_SECONDS = 5e-3
_SMALL_ROW_BYTES = 1 << 20


class PaddleRunner(Runner):
    def __init__(self, source: ModelSource) -> None:
        if source.options:
            raise LoadError("the paddle backend takes no options", ["options"])
        self._program = find_program(source.path)
        graph = read_graph(self._program)
        self._operators = {operator.kind for operator in graph.operators}
        self._params = find_combined_params(self._program)
        check_params(graph, self._program, self._params)
        self.signature = Signature(
            graph.input_specs(), graph.output_specs(), read_aliases(self._program.parent)
        )
        for spec in (*self.signature.inputs, *self.signature.outputs):
            if spec.dtype not in DTYPES:
                raise LoadError(f"{self._program}: '{spec.name}' is {spec.dtype}, which cannot be served")
        native.set_garbage_collection(keep_everything=graph.bytes_per_row() < _SMALL_ROW_BYTES)
        self._threads = source.threads
        if "onednn" in source.memo:
            self._onednn = source.memo["onednn"]
            self._predictor = self._build(self._onednn)
        else:
            self._choose_onednn()
            source.memo["onednn"] = self._onednn

    def predict(self, inputs: Tensors) -> Tensors:
        return self._predictor.run(inputs)

    def set_threads(self, count: int) -> bool:
        if count != self._threads:
            self._threads = count
            del self._predictor
            self._predictor = self._build(self._onednn)
        return True

    def _build(self, onednn: bool) -> Predictor:
        try:
            return Predictor(self._program, self._params, self.signature, onednn, self._threads)
        except Exception as error:
            if (
                unknown := self._operators - native.operator_names()
            ):  # Paddle's own message leaves the name out
                raise unknown_operator(self._program, min(unknown)) from error
            raise LoadError(f"Paddle cannot load {self._program}: {_cause(error)}") from error

    def _choose_onednn(self) -> None:
        """oneDNN is several times faster on convolutions, slower on tiny models, and fails on some graphs."""
        candidates: dict[bool, tuple[float, Predictor]] = {}
        for onednn in (True, False):
            try:
                predictor = self._build(onednn)
            except LoadError:
                if not onednn and not candidates:
                    raise
                continue
            candidates[onednn] = (self._time(predictor), predictor)
            if onednn and _SURELY_FASTER_SECONDS < candidates[True][0] < math.inf:
                break
        # With no timing for either, the plain kernels are the ones that run every graph.
        self._onednn = min(candidates, key=lambda onednn: (candidates[onednn][0], onednn))
        self._predictor = candidates[self._onednn][1]
        if not self._onednn and candidates.get(True, (math.inf,))[0] == math.inf > candidates[False][0]:
            self.notes = ["oneDNN fails on this graph, so it runs without"]

    def _time(self, predictor: Predictor) -> float:
        """The best time for a small batch, or infinity if no made-up input runs."""
        for free in FREE_SIZES:
            sample = sample_tensors(self.signature.inputs, 4, free)
            times: list[float] = []
            try:
                while len(times) < 2 or (len(times) < 12 and sum(times[1:]) < 0.01):
                    started = time.perf_counter()
                    predictor.run(sample)
                    times.append(time.perf_counter() - started)
            except Exception:
                continue
            return min(times)
        return math.inf


def _cause(error: Exception) -> str:
    """Paddle's own sentence, without the C++ traceback before it and the source location after."""
    summary = str(error).rpartition("Error Message Summary:")[2].strip("-\n ")
    return re.sub(r"\s*(\[Hint.*|\(at .*)", "", summary.partition("\n")[0])[:300]

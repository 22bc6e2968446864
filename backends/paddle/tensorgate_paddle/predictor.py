"""One analysis predictor, fed and read as numpy arrays."""

from __future__ import annotations

from itertools import accumulate, pairwise
from pathlib import Path

import numpy as np

from tensorgate.contract.dtypes import numpy_dtype, objects
from tensorgate.runner import Array, Signature, Tensors
from tensorgate_paddle import native


class Predictor:
    def __init__(
        self, program: Path, params: Path | None, signature: Signature, onednn: bool, threads: int
    ) -> None:
        core = native.library()
        if params is None and program.name == "__model__":
            config = core.AnalysisConfig(str(program.parent))
        else:
            config = core.AnalysisConfig(str(program), str(params or ""))
        config.disable_glog_info()
        config.set_cpu_math_library_num_threads(threads)
        if not onednn:
            config.disable_onednn()
        if program.suffix != ".json":  # it raises on PIR
            config.enable_memory_optim()
        self._predictor = core.create_predictor(config)
        self._inputs = [(spec, self._predictor.get_input_handle(spec.name)) for spec in signature.inputs]
        self._outputs = [(spec, self._predictor.get_output_handle(spec.name)) for spec in signature.outputs]

    def run(self, inputs: Tensors) -> Tensors:
        for spec, handle in self._inputs:
            array = inputs[spec.name]
            if spec.ragged:
                array, lod = _flatten(array, spec.ragged)
            handle._copy_from_cpu_bind(array.view(np.uint16) if spec.dtype == "bfloat16" else array)
            if spec.ragged:
                handle.set_lod(lod)
        self._predictor.run()
        outputs = {}
        for spec, handle in self._outputs:
            array = handle.copy_to_cpu()
            if spec.dtype == "bfloat16":
                array = array.view(numpy_dtype("bfloat16"))
            outputs[spec.name] = _nest(array, handle.lod()) if spec.ragged else array
        return outputs


def _flatten(rows: Array, levels: int) -> tuple[Array, list[list[int]]]:
    """The offsets are computed here from the rows themselves, so the two cannot disagree."""
    items, lod = list(rows), []
    for level in range(levels):
        lod.append([0, *accumulate(map(len, items))])
        if level < levels - 1:
            items = [inner for item in items for inner in item]
    return np.concatenate(items), lod


def _nest(array: Array, lod: list[list[int]]) -> Array:
    for offsets in reversed(lod):
        array = objects([array[start:stop] for start, stop in pairwise(offsets)])
    return array

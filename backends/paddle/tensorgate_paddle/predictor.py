"""One analysis predictor, fed and read as numpy arrays."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any, Literal

import numpy as np

from tensorgate.runner import Array, LoadError, Signature, Tensors, numpy_dtype, objects, suggest
from tensorgate_paddle import lookups, native

Scope = Literal["everything", "convolutions"]
"""What runs on oneDNN."""

_INITIAL_GPU_POOL_MB = 256
_REFUSED_SETTINGS = {
    "enable_openvino_engine": "it answers with an earlier request's outputs; use `engine: openvino`",
    "enable_use_gpu": "use `device`",
    "set_cpu_math_library_num_threads": "use `threads`",
    **dict.fromkeys(("enable_mkldnn", "enable_onednn", "disable_mkldnn", "disable_onednn"), "use `onednn`"),
}


@dataclass(frozen=True)
class Setup:
    program: Path
    params: Path | None
    signature: Signature
    settings: Mapping[str, Any]
    """Methods of `paddle.inference.Config`, with their arguments."""
    gpu: int | None
    threads: int
    onednn: Scope | None = None

    def config(self, program: Path) -> Any:
        core = native.library()
        if self.params is None and program.name == "__model__":
            config = core.AnalysisConfig(str(program.parent))
        else:
            config = core.AnalysisConfig(str(program), str(self.params or ""))
        config.disable_glog_info()
        config.set_cpu_math_library_num_threads(self.threads)
        if not self.onednn:
            config.disable_onednn()
        elif self.onednn == "convolutions" and program.suffix == ".json":
            config.delete_pass("onednn_placement_pass")  # the passes that fuse convolutions still use it
        elif self.onednn == "convolutions":
            config.set_onednn_op({"conv2d", "depthwise_conv2d", "conv2d_transpose"})
        if self.gpu is not None:
            native.require_gpu(self.gpu)
            config.enable_use_gpu(_INITIAL_GPU_POOL_MB, self.gpu)
        if program.suffix != ".json":  # it raises on PIR
            config.enable_memory_optim()
        for name, value in self.settings.items():
            _apply(config, name, value)
        return config


def _apply(config: Any, name: str, value: Any) -> None:
    if name in _REFUSED_SETTINGS:
        raise LoadError(f"not available: {_REFUSED_SETTINGS[name]}", ["options", name])
    if name.startswith("_") or not callable(method := getattr(config, name, None)):
        choices = ["onednn", "task", *(member for member in dir(config) if not member.startswith("_"))]
        raise LoadError(
            f"paddle.inference.Config has no such method; {suggest(name, choices)}", ["options", name]
        )
    listed = value if isinstance(value, list) else [value]
    try:
        if isinstance(value, dict):
            method(**value)
        elif name == "delete_pass":
            list(map(method, listed))
        elif "," in method.__doc__.partition(")")[0]:
            method(*listed)
        elif value:  # a method with no parameters
            method()
    except (TypeError, ValueError, RuntimeError):
        usage = method.__doc__.strip().partition("\n")[0]
        raise LoadError(f"Paddle refuses this value; the method is {usage}", ["options", name]) from None


class Predictor:
    def __init__(self, setup: Setup, guarded: bytes | None, holds_arrays: bool) -> None:
        """`guarded` is a changed copy of the setup's program, if it needs one."""
        self.setup, self._guarded, self._holds_arrays = setup, guarded, holds_arrays
        self._open()

    def _open(self) -> None:
        setup = self.setup
        with lookups.as_file(setup.program, self._guarded) as program:
            self._predictor = native.library().create_predictor(setup.config(program))
        self._inputs = [
            (spec, self._predictor.get_input_handle(spec.name)) for spec in setup.signature.inputs
        ]
        self._outputs = [
            (spec, self._predictor.get_output_handle(spec.name)) for spec in setup.signature.outputs
        ]

    def run(self, inputs: Tensors) -> Tensors:
        for spec, handle in self._inputs:
            array = inputs[spec.name]
            if spec.ragged:
                array, lod = _flatten(array, spec.ragged)
            handle._copy_from_cpu_bind(array.view(np.uint16) if spec.dtype == "bfloat16" else array)
            if spec.ragged:
                handle.set_lod(lod)
        try:
            self._predictor.run()
        except Exception:
            if self._holds_arrays:  # it would keep this run's items, and add them to the next answer
                self._open()
            raise
        outputs = {}
        for spec, handle in self._outputs:
            array = handle.copy_to_cpu()
            if spec.dtype == "bfloat16":
                array = array.view(numpy_dtype("bfloat16"))
            outputs[spec.name] = _nest(array, handle.lod()) if spec.ragged else array
        return outputs


def _flatten(rows: Array, levels: int) -> tuple[Array, list[list[int]]]:
    """Joins ragged rows, and computes their offsets from the rows, so that the two cannot disagree."""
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

"""The gateway half."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from tensorgate.plugin import Backend, Converter, ModelSource, Requirements, Signature, hookimpl
from tensorgate_paddle.files import files_beside, find_programs
from tensorgate_paddle.sidecars import read_sidecar

# PyPI has no GPU build of Paddle 3.
_GPU_INDEX = "https://www.paddlepaddle.org.cn/packages/stable/cu126/"


class PaddleBackend(Backend):
    name = "paddle"
    runner = "tensorgate_paddle.runner:PaddleRunner"
    requirements = Requirements(
        ("paddlepaddle>=3.3,<3.4", "setuptools", "safetensors"), python=">=3.10,<3.14"
    )
    # Intel's OpenMP otherwise spins for 200 ms after each run, on cores that the gateway needs.
    environ = {"KMP_BLOCKTIME": "1"}
    runs_on_gpus = True
    converters = (
        Converter("pdmodel", "tensorgate_paddle.conversion:to_pdmodel"),
        Converter(
            "onnx",
            "tensorgate_paddle.conversion:to_onnx",
            ("paddle2onnx==2.1.0", "packaging"),
            python="<3.13",
        ),
    )

    def requirements_for(self, source: ModelSource) -> Requirements:
        if source.gpu is None:
            return self.requirements
        packages = tuple(
            name.replace("paddlepaddle", "paddlepaddle-gpu") for name in self.requirements.packages
        )
        return replace(self.requirements, packages=packages, uv_options=("--index", _GPU_INDEX))

    def files(self, source: ModelSource) -> list[Path]:
        programs = find_programs(source.path)
        return (
            source.files()
            if source.path.is_dir() or not programs
            else [*source.files(), *files_beside(programs[0])]
        )

    def suggest_config(self, source: ModelSource, signature: Signature) -> dict[str, Any]:
        return read_sidecar(source.path if source.path.is_dir() else source.path.parent, signature)

    def companions(self, file: Path) -> list[str]:
        return [file.with_suffix(".pdiparams").name] if file.suffix in (".json", ".pdmodel") else []

    def recognize(self, path: Path) -> int:
        return 10 if find_programs(path) else 0


@hookimpl
def register_backends(register: Callable[[Backend], None]) -> None:
    register(PaddleBackend())

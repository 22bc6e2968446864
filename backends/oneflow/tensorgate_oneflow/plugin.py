"""The gateway half."""

import platform
import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from tensorgate.plugin import Backend, Converter, ModelSource, Requirements, hookimpl


class OneFlowBackend(Backend):
    name = "oneflow"
    runner = "tensorgate_oneflow.runner:OneFlowRunner"
    takes_weights = True
    runs_on_gpus = True
    # 0.9.0 is PyPI's last real release, and its only build links these CUDA libraries even on a CPU.
    requirements = Requirements(
        (
            "oneflow==0.9.0",
            "nvidia-cudnn-cu11==8.5.0.96",
            "nvidia-cublas-cu11==11.10.3.66",
            "numpy==1.26.4",
            "protobuf==3.20.3",
            "safetensors",
        ),
        python="==3.10.*",
    )

    # Otherwise a second thread spins while the first computes, which doubles the CPU time of every run.
    environ = {"ONEFLOW_VM_COMPUTE_ON_WORKER_THREAD": "0"}
    converters = (
        Converter(
            "onnx",
            "tensorgate_oneflow.conversion:to_onnx",
            ("oneflow-onnx==0.6.2", "onnx==1.17.0", "numpy==1.23.5"),
        ),
    )
    schemes = ("flowvision",)

    def requirements_for(self, source: ModelSource) -> Requirements:
        if source.scheme is None:
            return self.requirements
        constraints = str(Path(__file__).with_name("build-constraints.txt"))
        packages = (*self.requirements.packages, "flowvision==0.2.1")
        return replace(self.requirements, packages=packages, uv_options=("--build-constraints", constraints))

    def files(self, source: ModelSource) -> list[Path]:
        is_graphs_file = source.path.name == "model.mlir"
        return (replace(source, path=source.path.parent) if is_graphs_file else source).files()

    def recognize(self, path: Path) -> int:
        if path.name == "model.mlir" or (path / "model.mlir").is_file():
            return 10
        is_script = path.suffix == ".py" and path.is_file()
        return 10 if is_script and re.search(rb"(?m)^\s*(import|from) oneflow\b", path.read_bytes()) else 0

    def obstacle(self) -> str | None:
        here = f"{platform.system()} {platform.machine()}"
        return (
            None if here == "Linux x86_64" else f"OneFlow is built only for Linux x86_64, and this is {here}"
        )


@hookimpl
def register_backends(register: Callable[[Backend], None]) -> None:
    register(OneFlowBackend())

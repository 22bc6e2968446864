"""The gateway half."""

from collections.abc import Callable
from pathlib import Path

from tensorgate.plugin import Backend, Engine, ModelSource, Requirements, hookimpl, visible_files
from tensorgate_onnx.files import external_data, with_external_data


class OnnxBackend(Backend):
    name = "onnx"
    runner = "tensorgate_onnx.runner:OnnxRunner"
    requirements = Requirements(("onnxruntime>=1.32", "onnx>=1.24"))
    engine = Engine("onnxruntime", formats=("onnx",))
    environ = {"ORT_DISABLE_TELEMETRY": "1"}

    def files(self, source: ModelSource) -> list[Path]:
        return with_external_data(source.files())

    def companions(self, file: Path) -> list[str]:
        return external_data(file)

    def recognize(self, path: Path) -> int:
        # Below Paddle's score, since its downloads may hold an ONNX copy.
        return 5 if path.suffix.lower() == ".onnx" or (path.is_dir() and visible_files(path, "*.onnx")) else 0


@hookimpl
def register_backends(register: Callable[[Backend], None]) -> None:
    register(OnnxBackend())

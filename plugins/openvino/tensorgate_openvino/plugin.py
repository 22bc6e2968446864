"""The gateway half."""

from collections.abc import Callable
from pathlib import Path

from tensorgate.plugin import Backend, Engine, ModelSource, Requirements, hookimpl, visible_files
from tensorgate_onnx.files import external_data, with_external_data


class OpenVinoBackend(Backend):
    name = "openvino"
    runner = "tensorgate_openvino.runner:OpenVinoRunner"
    requirements = Requirements(("openvino>=2026.5",))
    engine = Engine("openvino", formats=("pdmodel", "onnx"))
    precisions = ("f32", "bf16")

    def files(self, source: ModelSource) -> list[Path]:
        return with_external_data(source.files())

    def companions(self, file: Path) -> list[str]:
        weights = {".xml": ".bin", ".pdmodel": ".pdiparams"}.get(file.suffix)
        return [file.with_suffix(weights).name] if weights else external_data(file)

    def recognize(self, path: Path) -> int:
        files = visible_files(path, "*.xml") if path.is_dir() else [path]
        return 4 if any(file.suffix == ".xml" and file.with_suffix(".bin").is_file() for file in files) else 0


@hookimpl
def register_backends(register: Callable[[Backend], None]) -> None:
    register(OpenVinoBackend())

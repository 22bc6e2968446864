"""The gateway half."""

import re
from collections.abc import Callable
from pathlib import Path

from tensorgate.plugin import Backend, Converter, ModelSource, Requirements, hookimpl, visible_files
from tensorgate_torch.files import SCRIPTED, SUFFIXES, kind_of

ONNX_PACKAGES = ("onnx", "onnxscript")
# GNU OpenMP's threads otherwise spin after each run, on cores that the gateway needs.
ENVIRON = {"GOMP_SPINCOUNT": "10000"}


class TorchBackend(Backend):
    name = "torch"
    runner = "tensorgate_torch.runner:TorchRunner"
    requirements = Requirements(("torch>=2.16", "safetensors"))
    takes_weights = True
    runs_on_gpus = True
    environ = ENVIRON
    converters = (Converter("onnx", "tensorgate_torch.conversion:to_onnx", ONNX_PACKAGES),)

    def requirements_for(self, source: ModelSource) -> Requirements:
        if not source.is_script and kind_of(source.only_file(*SUFFIXES)) == SCRIPTED:
            return Requirements(("torch<2.16", "safetensors"))  # the last release that loads TorchScript
        return self.requirements

    def recognize(self, path: Path) -> int:
        if path.is_dir():
            return 3 * any(map(kind_of, visible_files(path)))
        return 10 * bool(kind_of(path))

    def recognize_with_weights(self, path: Path) -> int:
        is_script = path.suffix == ".py" and path.is_file()
        uses_torch = is_script and re.search(rb"(?m)^\s*(import|from) (torch|timm)", path.read_bytes())
        return 5 if uses_torch else self.recognize(path)

    def runs_code(self, source: ModelSource) -> bool:
        return True  # both kinds of program hold pickles


@hookimpl
def register_backends(register: Callable[[Backend], None]) -> None:
    register(TorchBackend())

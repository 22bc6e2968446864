"""The gateway half."""

from collections.abc import Callable
from pathlib import Path

from tensorgate.plugin import Backend, hookimpl


class PythonBackend(Backend):
    name = "python"
    runner = "tensorgate_python.runner:PythonRunner"
    runs_plain_code = True

    def recognize(self, path: Path) -> int:
        return int(path.suffix == ".py")


@hookimpl
def register_backends(register: Callable[[Backend], None]) -> None:
    register(PythonBackend())

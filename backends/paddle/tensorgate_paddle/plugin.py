"""The gateway half."""

from collections.abc import Callable
from pathlib import Path

from tensorgate.plugin import Backend, Requirements, hookimpl
from tensorgate_paddle.files import find_programs


class PaddleBackend(Backend):
    name = "paddle"
    runner = "tensorgate_paddle.runner:PaddleRunner"
    requirements = Requirements(
        ("paddlepaddle>=3.3,<3.4", "setuptools", "safetensors"), python=">=3.10,<3.14"
    )
    # Intel's OpenMP otherwise spins for 200 ms after each run, on cores that the gateway needs.
    environ = {"KMP_BLOCKTIME": "1"}

    def recognize(self, path: Path) -> int:
        return 10 if find_programs(path) else 0


@hookimpl
def register_backends(register: Callable[[Backend], None]) -> None:
    register(PaddleBackend())

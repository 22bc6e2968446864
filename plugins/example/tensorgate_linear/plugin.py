from collections.abc import Callable
from pathlib import Path

from tensorgate.plugin import Backend, Requirements, hookimpl

TENSORGATE_API = 1


class LinearBackend(Backend):
    name = "linear"
    runner = "tensorgate_linear.runner:LinearRunner"
    requirements = Requirements(("numpy",))

    def recognize(self, path: Path) -> int:
        return 10 if path.name.endswith(".linear.npz") else 0


@hookimpl
def register_backends(register: Callable[[Backend], None]) -> None:
    register(LinearBackend())

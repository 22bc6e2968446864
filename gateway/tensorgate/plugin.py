"""The gateway half of the plugin API. A plugin is a module under the entry point group `tensorgate`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import pluggy

from tensorgate.runner import ModelSource, Signature, visible_files
from tensorgate.steps.base import Context, Parameter, Step

__all__ = [
    "Backend",
    "Context",
    "Converter",
    "Engine",
    "ModelSource",
    "Parameter",
    "Requirements",
    "Signature",
    "Step",
    "hookimpl",
    "visible_files",
]

API_VERSION = 1
"""A plugin's module states the version that it was built for as `TENSORGATE_API`."""

hookimpl = pluggy.HookimplMarker("tensorgate")
hookspec = pluggy.HookspecMarker("tensorgate")


@dataclass(frozen=True)
class Requirements:
    """What a backend's workers need. Where the gateway's interpreter lacks it, an environment is built."""

    packages: tuple[str, ...] = ()
    python: str = ">=3.10"
    uv_options: tuple[str, ...] = ()
    """Further arguments for `uv pip install`, such as an index."""


@dataclass(frozen=True)
class Engine:
    """Says that a backend can run other frameworks' models, once they are in one of these formats."""

    name: str
    formats: tuple[str, ...]


@dataclass(frozen=True)
class Converter:
    format: str
    function: str
    """`module:name` of a function of the `ModelSource`, the `Signature` and a folder to write into."""
    packages: tuple[str, ...] = ()
    """What it needs beside, or in place of, its backend's packages."""
    python: str = ""
    """Narrows its backend's Python versions."""


class Backend:
    """Describes a backend to the gateway. It never imports its framework: the runner does."""

    name: ClassVar[str]
    runner: ClassVar[str]
    """Where the `tensorgate.runner.Runner` class is, as `module:name`."""
    requirements: ClassVar[Requirements] = Requirements()
    runs_plain_code: ClassVar[bool] = False
    """Its models may hold state or have side effects, so by default they get no batches or replicas."""
    takes_weights: ClassVar[bool] = False
    runs_on_gpus: ClassVar[bool] = False
    """Its runner obeys `ModelSource.gpu`."""
    precisions: ClassVar[tuple[str, ...]] = ("f32",)
    engine: ClassVar[Engine | None] = None
    converters: ClassVar[tuple[Converter, ...]] = ()
    environ: ClassVar[Mapping[str, str]] = {}
    """Environment variables for its workers, where the operator has not set them."""
    schemes: ClassVar[tuple[str, ...]] = ()
    """A path such as `scheme://name` names one of this backend's models, and is no file."""

    def requirements_for(self, source: ModelSource) -> Requirements:
        """Returns what one model needs. Override this where some need more, such as a GPU build."""
        return self.requirements

    def recognize(self, path: Path) -> int:
        """Returns how sure it is that `path` is one of its models: 0 for not, and the highest wins."""
        return 0

    def files(self, source: ModelSource) -> list[Path]:
        """Lists all that the model is made of. Its workers get copies, and a change to one reloads it."""
        return source.files()

    def companions(self, file: Path) -> list[str]:
        """Names the files, relative to its folder, that a model's file refers to. A download fetches them."""
        return []

    def suggest_config(self, source: ModelSource, signature: Signature) -> dict[str, Any]:
        """Reads `inputs` and `outputs` from files beside the model, for a config entry that has neither."""
        return {}

    def obstacle(self) -> str | None:
        """Returns why no environment could run this backend on this machine, if none could."""
        return None


@hookspec
def register_backends(register: Callable[[Backend], None]) -> None:
    """Call `register` with each backend."""


@hookspec
def register_steps(register: Callable[[str, type[Step]], None]) -> None:
    """Call `register` with each step's name in the config, and its class."""

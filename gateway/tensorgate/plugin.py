"""The gateway half of the plugin API. A plugin is a module under the entry point group `tensorgate`."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Literal

import pluggy

from tensorgate.contract.request import Value
from tensorgate.fields import Section
from tensorgate.runner import Array, ModelSource, Signature, Tensors, TensorSpec, visible_files
from tensorgate.steps.base import Context, Parameter, Step

__all__ = [
    "Backend",
    "Call",
    "Context",
    "Converter",
    "Engine",
    "JsonApi",
    "ModelSource",
    "Parameter",
    "PipelineTemplate",
    "Requirements",
    "Signature",
    "Step",
    "count_pages",
    "hookimpl",
    "read_pages",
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
    builds_on: ClassVar[tuple[str, ...]] = ()
    """The packages of other plugins that its runner and its converters import."""

    def requirements_for(self, source: ModelSource) -> Requirements:
        """Returns what one model needs. Override this where some need more, such as a GPU build."""
        return self.requirements

    def recognize(self, path: Path) -> int:
        """Returns how sure it is that `path` is one of its models: 0 for not, and the highest wins.

        With less than 5, a folder's `model.py` or only script comes first, since it may load these files.
        """
        return 0

    def recognize_with_weights(self, path: Path) -> int:
        """Does the same for a config entry that has `weights`. Without them, a script may be plain code."""
        return self.recognize(path)

    def needed_files(self, names: Sequence[str]) -> list[str]:
        """Picks what to download from a repository's files, or nothing if it holds none of its models."""
        return []

    def runs_code(self, source: ModelSource) -> bool:
        """Whether loading runs what the file says. A repository's file is then loaded only by its name."""
        return source.is_script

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


class PipelineTemplate(Section):
    """A few keys under `pipelines` that stand for a whole pipeline and its models. They are its fields."""

    def models(self, name: str) -> dict[str, Any]:
        """Returns config entries for the user's models, by name. The config's `defaults` apply to them."""
        raise NotImplementedError

    def helpers(self, name: str) -> dict[str, Any]:
        """Returns config entries for the models that the plugin brings itself."""
        return {}

    def pipeline(self, name: str) -> dict[str, Any]:
        raise NotImplementedError


@dataclass(frozen=True)
class Call:
    """What a request to a `JsonApi` asks of a model with one input."""

    value: Any
    outputs: Sequence[str]
    """Those that the model lacks are left out."""
    parameters: Mapping[str, Any]
    extras: Any
    """JSON, or bytes within it, that the reply is written from too."""
    is_token_ids: bool = False
    """The value has a list of token ids in place of each text."""


class JsonApi:
    """One URL of another server's JSON API. An instance is made, with no arguments, for each use."""

    protocol: ClassVar[str]
    """Its name in logs and metrics."""
    path: ClassVar[str]
    takes: ClassVar[Literal["image", "text", "pairs"]] = "image"
    """What the model's one input must take."""
    model_key: ClassVar[str | None] = None
    """The key under which a request may name its model, and a reply names the one that answered."""

    def serves(self, outputs: Mapping[str, TensorSpec]) -> bool:
        """Whether a model with these outputs can answer it."""
        raise NotImplementedError

    def read(self, document: Any, parameters: Mapping[str, TensorSpec]) -> Call:
        """Reads a request for a model that has these parameters, or raises `BadInput`."""
        raise NotImplementedError

    def write(self, extras: Any, outputs: Tensors) -> Any:
        """Returns the reply's JSON, which may hold arrays."""
        raise NotImplementedError

    def write_error(self, status: int, message: str) -> tuple[int, Any]:
        raise NotImplementedError


def count_pages(file: bytes | str) -> int:
    """Counts a document's pages without decoding them. A picture has one."""
    from tensorgate.pictures.pixels import list_pages

    return len(list_pages(Value(file)))


def read_pages(file: bytes | str) -> Iterator[Array]:
    """Yields a picture file, or each page of a document, as an image input reads it: HWC in RGB."""
    from tensorgate.pictures.pixels import list_pages, read_pictures

    for page in list_pages(Value(file)):
        yield next(read_pictures(Value(page), "rgb", [], 0))[0]


@hookspec
def register_backends(register: Callable[[Backend], None]) -> None:
    """Call `register` with each backend."""


@hookspec
def register_steps(register: Callable[[str, type[Step]], None]) -> None:
    """Call `register` with each step's name in the config, and its class."""


@hookspec
def register_templates(register: Callable[[str, type[PipelineTemplate]], None]) -> None:
    """Call `register` with each name that a pipeline's `template` may have, and its class."""


@hookspec
def register_apis(register: Callable[[type[JsonApi]], None]) -> None:
    """Call `register` with the class for each URL."""

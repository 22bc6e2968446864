"""Every key of the config."""

import os
import re
from collections.abc import Iterable, Mapping
from graphlib import TopologicalSorter
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    Field,
    ValidatorFunctionWrapHandler,
    field_validator,
    model_validator,
)

from tensorgate.config.server import ServerConfig
from tensorgate.errors import suggest
from tensorgate.fields import (
    Count,
    Duration,
    Location,
    Number,
    Section,
    Size,
    lowercase,
    one_or_more,
)
from tensorgate.interface.settings import InputConfig, StepOptions, TensorConfig

OLDEST_WORKER_MINOR = 10
RESERVED_NAMES = ("models", "health", "metrics", "openapi.json", "ui", "admin", "v1", "v2")


def _name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]*", name):
        raise ValueError("a name starts with a letter or digit, and goes on with those or _ . -")
    if name in RESERVED_NAMES:
        raise ValueError(f"'{name}' is part of the gateway's own URLs; choose another name")
    return name


def _stage_name(name: str) -> str:
    if "." in name:
        raise ValueError("a stage's name holds no dot")
    return name


def _device(name: str) -> str:
    if not (match := re.fullmatch(r"cpu|(?:gpu|cuda)(?::(\d+))?", name)):
        raise ValueError("a device is cpu, or gpu:N")
    return name if name == "cpu" else f"gpu:{match[1] or 0}"


Name = Annotated[str, AfterValidator(_name)]


class BatchConfig(Section):
    max_size: Count | None = None
    """The most rows in one run."""
    max_wait_ms: Annotated[Number, Field(ge=0)] = 0
    """How long a request may wait for others to join it."""
    enabled: bool = True
    """Whether requests may share a run."""

    @classmethod
    def expand(cls, value: Any) -> Any:
        return {"enabled": value} if isinstance(value, bool | str) else super().expand(value)


class EnvironmentConfig(Section):
    python: Location | None = None
    """A version such as "3.12", or an existing interpreter or its environment's folder."""
    requirements: Annotated[tuple[str, ...], one_or_more] = ()
    """Packages to add to the backend's own, or to replace them."""

    @field_validator("python", mode="wrap")
    @classmethod
    def _version_or_path(cls, value: Any, as_path: ValidatorFunctionWrapHandler) -> Any:
        path = as_path(value)
        version = re.fullmatch(r"(?i)(?:python ?)?(\d+)\.(\d+)(\.\d+)?", str(value).strip())
        if type(value) is int:
            raise ValueError('name one version, such as "3.12"')
        if version is None or os.path.isfile(path) or os.path.isfile(f"{path}/bin/python"):
            return path
        # YAML reads an unquoted 3.10 as the number 3.1.
        minor = 10 if isinstance(value, float) and value == 3.1 else int(version[2])
        if version[1] != "3" or minor < OLDEST_WORKER_MINOR:
            raise ValueError(f"a worker needs Python 3.{OLDEST_WORKER_MINOR} or later")
        return f"3.{minor}{version[3] or ''}"

    @model_validator(mode="after")
    def _nothing_to_add_to_an_existing_one(self) -> EnvironmentConfig:
        if self.python and self.requirements and not self.python_version:
            raise ValueError(
                "`requirements` are not added to an existing `python`; give a version, or only one"
            )
        return self

    @property
    def python_version(self) -> str | None:
        """The setting `python`, if that is a version and not a path."""
        return self.python if self.python and self.python[0].isdigit() else None


class ModelConfig(Section):
    path: Location
    """A folder, a file, an archive, `file.py:name`, `hf://owner/repo` or a file in one."""
    backend: Annotated[str, lowercase] | None = None
    """A name that `tensorgate backends` lists; by default, from the files."""
    weights: Location | None = None
    """A weights file or a checkpoint folder, where `path` is code."""
    inputs: dict[str, InputConfig] = {}
    """By the names that clients use."""
    outputs: dict[str, TensorConfig] = {}
    """By the names that clients use. Listing any hides the rest."""
    step_options: StepOptions = {}
    """For the steps that come with the model, other values for some options, by step."""
    batch: BatchConfig | None = None
    """By default, on where a probe shows that rows do not affect each other."""
    replicas: Count | None = None
    """How many workers; by default they follow the load."""
    max_replicas: Count | None = None
    """The most workers that it grows to under load."""
    threads: Count | None = None
    """How many threads in each worker; by default they follow the load."""
    device: Annotated[tuple[Annotated[str, lowercase, AfterValidator(_device)], ...], one_or_more] = ("cpu",)
    """cpu, gpu:N, or a list of GPUs with a replica on each."""
    engine: Annotated[str, lowercase] | None = None
    """A runtime to convert the model for, or `auto` for the fastest that agrees with it."""
    precision: Annotated[Literal["f32", "bf16"], lowercase] = "f32"
    """What the engine computes in."""
    timeout: Duration = 60
    """For one run. A worker that passes it is replaced."""
    deadline: Duration | None = None
    """For a whole request, queue included."""
    retry: bool = True
    """False never runs a request twice, for a model with side effects."""
    load: Annotated[Literal["at_start", "on_demand"], lowercase] = "at_start"
    """When the model is loaded."""
    idle_unload: Duration | None = None
    """Unload it after this long without a request."""
    max_memory: Size | None = None
    """A worker that holds more is replaced."""
    environment: EnvironmentConfig = Field(default_factory=EnvironmentConfig)
    """The interpreter that its workers run in."""
    options: dict[str, Any] = {}
    """The backend's own."""

    @classmethod
    def expand(cls, value: Any) -> Any:
        return {"path": value} if isinstance(value, str) else super().expand(value)

    @field_validator("device")
    @classmethod
    def _one_kind(cls, devices: tuple[str, ...]) -> tuple[str, ...]:
        if not devices or ("cpu" in devices and len(devices) > 1):
            raise ValueError("give cpu, or one or more GPUs")
        return devices

    @model_validator(mode="after")
    def _own_steps_or_the_models(self) -> ModelConfig:
        if self.step_options and (self.inputs or self.outputs):
            raise ValueError(
                "`step_options` change the steps that come with a model, which `inputs` and `outputs` replace"
            )
        return self

    @property
    def gpus(self) -> list[int]:
        return [int(device.partition(":")[2]) for device in self.device if device != "cpu"]


class RuleConfig(Section):
    header: Annotated[str, lowercase]
    """The request header to look at."""
    equals: Annotated[tuple[str, ...], one_or_more] | None = None
    """The values that match. Without this, any value will do."""
    to: str
    """The target for requests that match."""

    def matches(self, headers: Mapping[str, str]) -> bool:
        return self.header in headers and (self.equals is None or headers[self.header] in self.equals)


class RouteConfig(Section):
    split: Annotated[dict[str, Annotated[Number, Field(ge=0)]], Field(min_length=1)]
    """Each target's share of the requests."""
    fallback: str | None = None
    """Answers when the chosen target is unavailable or raises."""
    shadow: str | None = None
    """Gets a copy of requests, and its answers are only compared."""
    sticky: Annotated[str, lowercase] | None = None
    """A header, each value of which always gets the same target."""
    rules: tuple[RuleConfig, ...] = ()
    """The first that matches wins over the split."""

    @property
    def targets(self) -> list[str]:
        """Every name that may answer this route's requests."""
        return list(
            dict.fromkeys(filter(None, [*self.split, self.fallback, *(rule.to for rule in self.rules)]))
        )

    @field_validator("split")
    @classmethod
    def _some_weight(cls, split: dict[str, float]) -> dict[str, float]:
        if not any(split.values()):
            raise ValueError("at least one weight must be above 0")
        return split


class StageConfig(Section):
    model: str
    """The model, route or pipeline that this stage runs."""
    inputs: Annotated[dict[str, str], Field(min_length=1)]
    """For each of its inputs, an input of the pipeline or a `stage.output`."""


class PipelineConfig(Section):
    inputs: Annotated[tuple[str, ...], one_or_more, Field(min_length=1)]
    """The names that clients send."""
    stages: Annotated[dict[Annotated[str, AfterValidator(_stage_name)], StageConfig], Field(min_length=1)]
    """By name. Each starts as soon as its inputs exist."""
    outputs: Annotated[dict[str, str], Field(min_length=1)]
    """For each name in the reply, a `stage.output`."""
    on_request: Annotated[tuple[str, ...], one_or_more] = ()
    """Those of the outputs that a reply has only if the request names them."""

    @model_validator(mode="after")
    def _some_by_default(self) -> PipelineConfig:
        for name in {*self.on_request} - self.outputs.keys():
            raise ValueError(f"`on_request` has '{name}', which is no output; {suggest(name, self.outputs)}")
        if {*self.on_request} == self.outputs.keys():
            raise ValueError("`on_request` must leave at least one output")
        return self

    @property
    def targets(self) -> list[str]:
        return [stage.model for stage in self.stages.values()]

    def stages_behind(self, sources: Iterable[str]) -> list[str]:
        """Returns the stages that must run for these `stage.output`s to exist."""
        needed = [source.partition(".")[0] for source in sources]
        for stage in needed:
            earlier = {
                s.partition(".")[0] for s in self.stages[stage].inputs.values() if s not in self.inputs
            }
            needed += earlier - {*needed}
        return [name for name in self.stages if name in needed]


class Config(Section):
    server: ServerConfig = Field(default_factory=ServerConfig)
    """Where the gateway listens, and who may call it."""
    models: Annotated[dict[Name, ModelConfig], Field(min_length=1)]
    """Each model by its name, or a folder in which each subfolder is one."""
    routes: dict[Name, RouteConfig] = {}
    """Names that share requests among other targets."""
    pipelines: dict[Name, PipelineConfig] = {}
    """Graphs of models."""
    defaults: dict[str, Any] = {}
    """Keys that every model has, unless it sets them."""

    def graphs_in_order(self) -> list[str]:
        """Lists the routes and pipelines, each after those that it uses."""
        uses = {name: entry.targets for name, entry in self.routes.items()}
        uses |= {name: entry.targets for name, entry in self.pipelines.items()}
        return [name for name in TopologicalSorter(uses).static_order() if name in uses]

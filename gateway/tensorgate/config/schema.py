"""Every key of the config."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from graphlib import TopologicalSorter
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    ValidationInfo,
    field_validator,
    model_validator,
)

from tensorgate.config.fields import (
    HUB_PREFIX,
    Count,
    Duration,
    Location,
    Number,
    Section,
    Size,
    lowercase,
    one_or_more,
)
from tensorgate.config.server import ServerConfig
from tensorgate.contract.dtypes import DTYPES
from tensorgate.errors import suggest

TEXT_FEEDS = ("ids", "segments", "positions", "mask")
IMAGE_FEEDS = ("size", "original_size", "scale")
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


def _dtype(name: str) -> str:
    if name not in DTYPES:
        raise ValueError(f"unknown dtype '{name}'; {suggest(name, DTYPES)}")
    return name


def _dim(dim: Any) -> int | str:
    if isinstance(dim, str) and dim.isdigit():
        dim = int(dim)
    if (type(dim) is int and dim > 0) or (isinstance(dim, str) and re.fullmatch(r"[^\W\d]\S*", dim)):
        return dim
    raise ValueError("an axis is a positive size, or a name such as batch if it is free")


def _layout(layout: str) -> str:
    if not re.fullmatch(r"[A-Za-z]+", layout) or len(set(layout.upper())) < len(layout):
        raise ValueError("a layout has one letter for each axis, as in NCHW")
    return layout.upper()


def _range(bounds: tuple[float, float]) -> tuple[float, float]:
    if bounds[0] > bounds[1]:
        raise ValueError("a range is [min, max]")
    low, high = (int(bound) if bound.is_integer() else bound for bound in bounds)
    return low, high


def _device(name: str) -> str:
    if not (match := re.fullmatch(r"cpu|(?:gpu|cuda)(?::(\d+))?", name)):
        raise ValueError("a device is cpu, or gpu:N")
    return name if name == "cpu" else f"gpu:{match[1] or 0}"


Name = Annotated[str, AfterValidator(_name)]
Dtype = Annotated[str, AfterValidator(_dtype), BeforeValidator(lowercase.func, Literal[DTYPES])]
Shape = tuple[Annotated[int | str, BeforeValidator(_dim)], ...]


class StepConfig(Section):
    """A step as `name`, or `name: options`. Its options are checked by the step's own class."""

    name: str
    options: dict[str, Any]

    @classmethod
    def parse(cls, entry: Any, info: ValidationInfo) -> Any:
        if not info.context:  # checked before, and now on its way to a worker
            return entry
        if isinstance(entry, str):
            entry = {entry: None}
        if not isinstance(entry, dict) or len(entry) != 1:
            raise ValueError(
                "a step is a name, or one name with its options; give each step its own list item"
            )
        ((name, options),) = entry.items()
        if ".py:" in name:
            name, options = "function", {"path": name, "options": options or {}}
        steps = info.context["steps"]
        if name not in steps:
            raise ValueError(f"unknown step '{name}'; {suggest(name, steps)}")
        step = steps[name].model_validate(options, context=info.context)
        return {"name": name, "options": step.model_dump(mode="json", by_alias=True, exclude_unset=True)}


Steps = Annotated[tuple[Annotated[StepConfig, BeforeValidator(StepConfig.parse)], ...], one_or_more]


class ImageConfig(Section):
    color: Annotated[Literal["rgb", "bgr", "gray"], lowercase] = "rgb"
    """The channels that the model was trained on."""
    reduced_decoding: bool = False
    """Decode a large JPEG at a smaller scale. This is faster, and changes the pixels."""

    @classmethod
    def expand(cls, value: Any) -> Any:
        if isinstance(value, str):
            return {"color": value}
        return {} if value is None or value is True else value


class TextConfig(Section):
    tokenizer: Location
    """A vocab.txt, a tokenizer.json, a folder with one, or a name on the hub."""
    length: Count | None = None
    """Pad and cut every text to this many tokens."""
    max_length: Count | None = None
    """Where to cut when there is no `length`; 512 by default."""
    lowercase: bool | None = None
    """For a vocab.txt; by default, if it has no capitals."""
    template: str | None = None
    """The special tokens around a text, such as `[CLS] $A [SEP]`."""
    pairs: bool = False
    """Each row is two texts."""

    @classmethod
    def expand(cls, value: Any) -> Any:
        return {"tokenizer": value} if isinstance(value, str) else super().expand(value)

    @field_validator("tokenizer", mode="before")
    @classmethod
    def _hub_name(cls, value: Any, info: ValidationInfo) -> Any:
        name = str(value).removeprefix(HUB_PREFIX)
        is_name = re.fullmatch(r"\w[\w.-]*/[\w.@-]+", name) and not name.lower().endswith((".txt", ".json"))
        if is_name and info.context and not (info.context["base"] / name).exists():
            return f"{HUB_PREFIX}{name}/tokenizer.json|vocab.txt"
        return value


class TensorConfig(Section):
    tensor: str | None = None
    """The model's own name for it, where that differs and the model has several."""
    dtype: Dtype | None = None
    """Needed where the model's files do not say."""
    shape: Shape | None = None
    """Sizes, and a name for each free axis, as in [batch, 3, 224, 224]."""
    steps: Steps = ()
    """What is done to it, in order."""


class InputConfig(TensorConfig):
    layout: Annotated[str, AfterValidator(_layout)] | None = None
    """A letter for each axis, such as NCHW."""
    range: Annotated[tuple[Number, Number], AfterValidator(_range)] | None = None
    """[min, max], both inclusive. Other values are refused."""
    columns: tuple[str, ...] | None = None
    """The names by which a CSV file's header finds each value of a row."""
    ragged: bool = False
    """The second axis may differ from row to row, and may be empty."""
    image: ImageConfig | None = None
    """It takes pictures, as files or as pixels."""
    text: TextConfig | None = None
    """It takes text, and feeds the model its tokens."""
    feeds: dict[str, str] = {}
    """The model's further tensors that a picture or a text fills, by what each holds."""

    @model_validator(mode="after")
    def _one_kind(self) -> InputConfig:
        if self.text and (self.image or self.steps):
            raise ValueError("a text input takes no `image` and no `steps`")
        roles = TEXT_FEEDS if self.text else IMAGE_FEEDS if self.image else ()
        for role in self.feeds.keys() - roles:
            raise ValueError(f"this input cannot feed '{role}'; {suggest(role, roles)}")
        return self

    @field_validator("image", mode="before")
    @classmethod
    def _bare_image_key(cls, value: Any) -> Any:
        return {} if value is None else value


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
    """An existing interpreter, or its environment's folder."""
    requirements: Annotated[tuple[str, ...], one_or_more] = ()
    """Packages to add to the backend's own, or to replace them."""

    @model_validator(mode="after")
    def _only_one(self) -> EnvironmentConfig:
        if self.python and self.requirements:
            raise ValueError("give either an existing `python` or `requirements` to build from")
        return self


class ModelConfig(Section):
    path: Location
    """A folder, a file, an archive, `file.py:name` or `hf://owner/repo/file`."""
    backend: Annotated[str, lowercase] | None = None
    """paddle, oneflow, onnx, openvino, python or a plugin's; by default, from the files."""
    weights: Location | None = None
    """A weights file or a checkpoint folder, where `path` is code."""
    inputs: dict[str, InputConfig] = {}
    """By the names that clients use."""
    outputs: dict[str, TensorConfig] = {}
    """By the names that clients use. Listing any hides the rest."""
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
        """Whatever may answer."""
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

    @property
    def targets(self) -> list[str]:
        return [stage.model for stage in self.stages.values()]

    def stages_behind(self, sources: Iterable[str]) -> list[str]:
        """The stages that must run for these `stage.output`s to exist."""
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
        """Routes and pipelines, each after those that it uses."""
        uses = {name: entry.targets for name, entry in self.routes.items()}
        uses |= {name: entry.targets for name, entry in self.pipelines.items()}
        return [name for name in TopologicalSorter(uses).static_order() if name in uses]

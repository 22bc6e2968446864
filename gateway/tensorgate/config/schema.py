"""Every key of the config."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from graphlib import TopologicalSorter
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo, field_validator, model_validator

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
Dtype = Annotated[str, lowercase, AfterValidator(_dtype)]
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
    reduced_decoding: bool = False

    @classmethod
    def expand(cls, value: Any) -> Any:
        if isinstance(value, str):
            return {"color": value}
        return {} if value is None or value is True else value


class TextConfig(Section):
    tokenizer: Location
    length: Count | None = None
    max_length: Count | None = None
    lowercase: bool | None = None
    template: str | None = None
    pairs: bool = False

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
    dtype: Dtype | None = None
    shape: Shape | None = None
    steps: Steps = ()


class InputConfig(TensorConfig):
    layout: Annotated[str, AfterValidator(_layout)] | None = None
    range: Annotated[tuple[Number, Number], AfterValidator(_range)] | None = None
    columns: tuple[str, ...] | None = None
    ragged: bool = False
    """The second axis may differ from row to row, and may be empty."""
    image: ImageConfig | None = None
    text: TextConfig | None = None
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
    max_wait_ms: Annotated[Number, Field(ge=0)] = 0
    enabled: bool = True

    @classmethod
    def expand(cls, value: Any) -> Any:
        return {"enabled": value} if isinstance(value, bool | str) else super().expand(value)


class EnvironmentConfig(Section):
    python: Location | None = None
    requirements: Annotated[tuple[str, ...], one_or_more] = ()

    @model_validator(mode="after")
    def _only_one(self) -> EnvironmentConfig:
        if self.python and self.requirements:
            raise ValueError("give either an existing `python` or `requirements` to build from")
        return self


class ModelConfig(Section):
    path: Location
    backend: Annotated[str, lowercase] | None = None
    weights: Location | None = None
    inputs: dict[str, InputConfig] = {}
    outputs: dict[str, TensorConfig] = {}
    batch: BatchConfig | None = None
    replicas: Count | None = None
    threads: Count | None = None
    device: Annotated[tuple[Annotated[str, lowercase, AfterValidator(_device)], ...], one_or_more] = ("cpu",)
    engine: Annotated[str, lowercase] | None = None
    precision: Annotated[Literal["f32", "bf16"], lowercase] = "f32"
    timeout: Duration = 60
    deadline: Duration | None = None
    retry: bool = True
    load: Annotated[Literal["at_start", "on_demand"], lowercase] = "at_start"
    idle_unload: Duration | None = None
    max_memory: Size | None = None
    environment: EnvironmentConfig = Field(default_factory=EnvironmentConfig)
    options: dict[str, Any] = {}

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
    equals: Annotated[tuple[str, ...], one_or_more] | None = None
    """Without this, any value will do."""
    to: str

    def matches(self, headers: Mapping[str, str]) -> bool:
        return self.header in headers and (self.equals is None or headers[self.header] in self.equals)


class RouteConfig(Section):
    split: Annotated[dict[str, Annotated[Number, Field(ge=0)]], Field(min_length=1)]
    fallback: str | None = None
    shadow: str | None = None
    sticky: Annotated[str, lowercase] | None = None
    rules: tuple[RuleConfig, ...] = ()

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
    inputs: Annotated[dict[str, str], Field(min_length=1)]


class PipelineConfig(Section):
    inputs: Annotated[tuple[str, ...], one_or_more, Field(min_length=1)]
    stages: Annotated[dict[Annotated[str, AfterValidator(_stage_name)], StageConfig], Field(min_length=1)]
    outputs: Annotated[dict[str, str], Field(min_length=1)]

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
    models: Annotated[dict[Name, ModelConfig], Field(min_length=1)]
    routes: dict[Name, RouteConfig] = {}
    pipelines: dict[Name, PipelineConfig] = {}
    defaults: dict[str, Any] = {}
    """Keys that every model has, unless it sets them."""

    def graphs_in_order(self) -> list[str]:
        """Routes and pipelines, each after those that it uses."""
        uses = {name: entry.targets for name, entry in self.routes.items()}
        uses |= {name: entry.targets for name, entry in self.pipelines.items()}
        return [name for name in TopologicalSorter(uses).static_order() if name in uses]

"""The keys of a model's `inputs` and `outputs` in the config."""

from __future__ import annotations

import json
import re
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    TypeAdapter,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)

from tensorgate.errors import suggest
from tensorgate.fields import (
    HUB_PREFIX,
    Count,
    Location,
    Number,
    Section,
    lowercase,
    one_or_more,
)
from tensorgate.tensors.dtypes import DTYPES
from tensorgate.tensors.spec import as_tuples

_DTYPES = (*DTYPES, "json")
TEXT_FEEDS = ("ids", "segments", "positions", "mask")
IMAGE_FEEDS = ("size", "original_size", "scale")


def _dtype(name: str) -> str:
    if name not in _DTYPES:
        raise ValueError(f"unknown dtype '{name}'; {suggest(name, _DTYPES)}")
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


Dtype = Annotated[str, AfterValidator(_dtype), BeforeValidator(lowercase.func, Literal[_DTYPES])]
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


def _some_options(entries: dict[str, dict[str, Any]], info: ValidationInfo) -> dict[str, dict[str, Any]]:
    """Checks options without the rest of their step, which is known only once the model is read."""
    steps = info.context["steps"] if info.context else {}
    for name, options in entries.items() if info.context else ():
        if name not in steps:
            raise ValueError(f"unknown step '{name}'; {suggest(name, steps)}")
        known = {field.alias or key: field for key, field in steps[name].model_fields.items()}
        for key, value in options.items():
            if key not in known:
                raise ValueError(f"{name} has no option '{key}'; {suggest(key, known)}")
            form: TypeAdapter[Any] = TypeAdapter(
                known[key].rebuild_annotation(), config={"coerce_numbers_to_str": True}
            )
            try:
                options[key] = form.dump_python(
                    form.validate_python(value, context=info.context), mode="json"
                )
            except ValidationError as error:
                raise ValueError(f"{name}.{key}: {error.errors()[0]['msg']}") from None
    return entries


StepOptions = Annotated[dict[str, dict[str, Any]], AfterValidator(_some_options)]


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
    multiple: Count = 16
    """Without `length`, pad to a multiple of this. Requests of one length can share a batch."""
    lowercase: bool | None = None
    """By default as a tokenizer.json says, or if a vocab.txt has no capitals."""
    strip_accents: bool | None = None
    """For a BERT tokenizer; by default, if it lowercases."""
    prefix: str = ""
    """What is put before each text, such as `query: `."""
    pad_id: Annotated[int, Field(ge=0)] | None = None
    """The id that fills a short text; by default the tokenizer's."""
    template: str | None = None
    """The special tokens around a text, such as `[CLS] $A [SEP]`."""
    pairs: bool = False
    """Each row is two texts."""
    first_position: Annotated[int, Field(ge=0)] | None = None
    """The first token's position id; by default 0, or for a RoBERTa-style tokenizer its pad id plus 1."""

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

    @model_validator(mode="after")
    def _prefix_of_one_text(self) -> TextConfig:
        if self.prefix and self.pairs:
            raise ValueError("pairs take no `prefix`")
        return self


class TensorConfig(Section):
    tensor: str | None = None
    """The model's own name for it, where that differs and the model has several."""
    dtype: Dtype | None = None
    """Needed where the model's files do not say. With `json`, each row is a JSON value."""
    shape: Shape | None = None
    """Sizes, and a name for each free axis, as in [batch, 3, 224, 224]."""
    steps: Steps = ()
    """What is done to it, in order."""

    @model_validator(mode="after")
    def _json_is_flat(self) -> TensorConfig:
        if self.dtype == "json" and (self.steps or len(self.shape or (1,)) != 1):
            raise ValueError(
                "a JSON tensor has one value for each row, so it takes no steps and no further axes"
            )
        return self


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
    default: Any = None
    """What a request that leaves it out gets. One value, or one sample, is repeated to fill the tensor."""

    @model_validator(mode="after")
    def _one_kind(self) -> InputConfig:
        if self.text and (self.image or self.steps):
            raise ValueError("a text input takes no `image` and no `steps`")
        if self.default is not None and (self.text or self.image or self.steps or self.ragged):
            raise ValueError("only a plain tensor takes a `default`: no text, image, steps or ragged rows")
        roles = TEXT_FEEDS if self.text else IMAGE_FEEDS if self.image else ()
        for role in self.feeds.keys() - roles:
            raise ValueError(f"this input cannot feed '{role}'; {suggest(role, roles)}")
        return self

    @property
    def default_value(self) -> Any:
        """The default as a `TensorSpec` holds it."""
        is_text = self.dtype == "json" and self.default is not None
        return json.dumps(self.default) if is_text else as_tuples(self.default)

    @field_validator("image", mode="before")
    @classmethod
    def _bare_image_key(cls, value: Any) -> Any:
        return {} if value is None else value

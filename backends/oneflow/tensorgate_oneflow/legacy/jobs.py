"""`global_function`, its placeholders, and one run of a job's body."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import oneflow as flow

from tensorgate.runner import LoadError, Tensors, TensorSpec
from tensorgate_oneflow import tensors
from tensorgate_oneflow.legacy.blob import OPERATORS, Blob, export
from tensorgate_oneflow.legacy.facade import IGNORED
from tensorgate_oneflow.legacy.variables import store


class ScriptRuns(BaseException):
    """The script has finished defining things, and has begun its own run, which is not wanted."""


@dataclass
class Revise(BaseException):
    """The body has shown that an input is not what was thought. The loader tries again with this spec."""

    spec: TensorSpec


@dataclass
class Feed:
    """The inputs of the run in progress."""

    specs: dict[str, TensorSpec] = field(default_factory=dict)
    arrays: Tensors = field(default_factory=dict)
    learning: bool = False
    unnamed: int = 0
    """How many inputs without a name this run has asked for."""

    def blob(self, name: str) -> Blob:
        return Blob(tensors.to_flow(self.arrays[name]), frozenset([name]), as_sent=True)


feed = Feed()


@dataclass(frozen=True)
class Placeholder:
    shape: Sequence[int]
    dtype: Any = flow.float32
    batch_axis: Any = None
    name: str | None = None

    def __call__(self) -> None: ...  # `typing` admits only callables inside Tuple[...]


class ListPlaceholder(Placeholder):
    """An old placeholder whose shape is an upper bound, and which was fed one array for each device."""


def _annotation(placeholder: type[Placeholder]) -> type:
    return type("Annotation", (), {"Placeholder": placeholder})


OPERATORS |= {
    "typing.Numpy": _annotation(Placeholder),
    "typing.ListNumpy": _annotation(ListPlaceholder),
    "typing.ListListNumpy": _annotation(ListPlaceholder),
    "typing.Callback": IGNORED,
    "typing.Bundle": IGNORED,
    "FixedTensorDef": Placeholder,
    "MirroredTensorDef": ListPlaceholder,
    "MirroredTensorListDef": ListPlaceholder,
}


class Job:
    def __init__(self, body: Callable[..., Any], trains: bool) -> None:
        self.body = body
        self.trains = trains
        self.parameters = {
            name: parameter.annotation if parameter.default is parameter.empty else parameter.default
            for name, parameter in inspect.signature(body, eval_str=True).parameters.items()
        }

    def __call__(self, *arguments: Any, **options: Any) -> None:
        raise ScriptRuns

    def placeholders(self) -> dict[str, Placeholder]:
        found = dict(leaf for name, declared in self.parameters.items() for leaf in _leaves(name, declared))
        for name, declared in found.items():
            if not isinstance(declared, Placeholder):
                raise LoadError(
                    f"the parameter '{name}' of {self.body.__name__} has no placeholder", ["path"]
                )
        return found

    def run(self, arrays: Tensors) -> Any:
        feed.arrays, feed.unnamed = arrays, 0
        store.used.clear()
        return self.body(**{name: _fill(name, declared) for name, declared in self.parameters.items()})


def _members(declared: Any) -> Mapping[Any, Any] | None:
    if isinstance(declared, Mapping):
        return declared
    items = declared if isinstance(declared, list | tuple) else getattr(declared, "__args__", None)
    return None if items is None else dict(enumerate(items))


def _leaves(name: str, declared: Any) -> Iterator[tuple[str, Any]]:
    members = _members(declared)
    if members is None:
        yield name, declared
    for key, member in (members or {}).items():
        yield from _leaves(f"{name}_{key}", member)


def _fill(name: str, declared: Any) -> Any:
    members = _members(declared)
    if members is None:
        return feed.blob(name)
    filled = {key: _fill(f"{name}_{key}", member) for key, member in members.items()}
    return filled if isinstance(declared, Mapping) else tuple(filled.values())


@export("global_function", "function", on_blobs=True)
def global_function(type: Any = "predict", function_config: Any = None) -> Callable[[Any], Job]:
    return lambda body: Job(body, trains=type == "train")


@export("data.load_mnist", on_blobs=True)
def _load_data(*arguments: Any, **options: Any) -> None:
    raise ScriptRuns


@export("data.ofrecord_reader", on_blobs=True)
def ofrecord_reader(ofrecord_dir: str, batch_size: int = 1, *rest: Any, **options: Any) -> int:
    """Stands requests in for the record files: each field that the job decodes becomes an input."""
    return batch_size


@export("data.OFRecordRawDecoder", "data.ofrecord_raw_decoder", on_blobs=True)
def raw_decoder(
    input_blob: int, blob_name: str, shape: Sequence[int], dtype: Any, *rest: Any, **options: Any
) -> Blob:
    if blob_name not in feed.specs:
        raise Revise(TensorSpec(blob_name, tensors.dtype_name(dtype), (input_blob, *shape)))
    return feed.blob(blob_name)


@export("data.decode_random", on_blobs=True)
def decode_random(
    shape: Sequence[int],
    dtype: Any,
    batch_size: int = 1,
    initializer: Any = None,
    tick: Any = None,
    name: str | None = None,
) -> Blob:
    """Stands requests in for the made-up data that a script uses when it is given no records."""
    feed.unnamed += name is None
    return raw_decoder(batch_size, name or f"input_{feed.unnamed - 1}", shape, dtype)  # type: ignore[no-any-return]

"""The worker half of the backend API. It runs beside the framework: Python 3.10 or later, and numpy."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from tensorgate.contract.dtypes import Array, Tensors
from tensorgate.contract.samples import FREE_SIZES, infer_specs, sample_tensors
from tensorgate.contract.spec import Signature, TensorSpec, name_axes
from tensorgate.errors import BadInput, LoadError, summarize

__all__ = [
    "Array",
    "BadInput",
    "Declared",
    "LoadError",
    "ModelSource",
    "Runner",
    "Signature",
    "TensorSpec",
    "Tensors",
    "discover_outputs",
    "name_axes",
    "output_specs",
]


@dataclass(frozen=True)
class Declared:
    """What the config says about one tensor. Anything but the name may be missing."""

    name: str
    dtype: str | None = None
    shape: Sequence[int | str] | None = None
    range: Sequence[float] | None = None
    ragged: bool = False

    def as_spec(self) -> TensorSpec | None:
        if self.dtype is None or self.shape is None:
            return None
        bounds = (self.range[0], self.range[1]) if self.range else None
        return TensorSpec(
            self.name,
            self.dtype,
            tuple(self.shape),
            range=bounds,
            ragged=int(self.ragged),
            empty_rows=self.ragged,
        )


@dataclass(frozen=True)
class ModelSource:
    """Everything that a runner is told about its model."""

    path: Path
    attribute: str | None = None
    """What follows the colon in `file.py:name`."""
    weights: Path | None = None
    inputs: tuple[Declared, ...] = ()
    outputs: tuple[Declared, ...] = ()
    options: Mapping[str, Any] = field(default_factory=dict)
    threads: int = 1
    gpu: int | None = None
    """The CUDA device to run on. A runner that cannot use it must refuse to load."""
    scheme: str | None = None
    """For a path `scheme://name`, whose name is in `attribute`."""
    memo: dict[str, Any] = field(default_factory=dict)
    """JSON that the model's first runner writes here reaches every later one, so replicas choose alike."""

    def input_specs(self) -> tuple[TensorSpec, ...]:
        """The inputs of a model whose files do not describe them."""
        specs = tuple(spec for declared in self.inputs if (spec := declared.as_spec()))
        if not specs or len(specs) < len(self.inputs):
            raise LoadError(
                f"{self.path.name} does not say what it takes; give each input a dtype and a shape in a "
                "config, as in `inputs: {x: {dtype: float32, shape: [batch, 4]}}`",
                ["inputs"],
            )
        return specs


class Runner(ABC):
    """One loaded model, in a process of its own.

    The constructor takes a `ModelSource`, loads the model and sets `signature`, or raises `LoadError`.
    Every call, the constructor included, comes from the main thread, and no two overlap.
    """

    signature: Signature
    notes: Sequence[str] = ()
    """What the operator should know about how the model was loaded."""

    @abstractmethod
    def __init__(self, source: ModelSource) -> None: ...

    @abstractmethod
    def predict(self, inputs: Tensors) -> Mapping[str, Any]:
        """Run one batch, and return an array for every output of the signature.

        `inputs` holds every input, native-endian, C-contiguous and fitting its spec. The arrays are
        lent for this call only: copy what you keep. The outputs are copied before the next call.
        Raise `BadInput` to refuse a request; any other exception fails it with a 500.
        """

    def set_threads(self, count: int) -> bool:
        """Compute on `count` threads from now on. Returns whether this runner can."""
        return False


def output_specs(
    source: ModelSource, predict: Callable[[Tensors], Tensors], inputs: Sequence[TensorSpec]
) -> tuple[TensorSpec, ...]:
    """The outputs as the config declares them. The model is run only to learn what the config leaves out."""
    declared = {tensor.name: tensor for tensor in source.outputs}
    specs = tuple(spec for tensor in declared.values() if (spec := tensor.as_spec()))
    if specs and len(specs) == len(declared):
        return specs
    found = []
    for spec in discover_outputs(predict, inputs):
        stated = declared.get(spec.name, Declared(spec.name))
        shape = spec.shape if stated.shape is None else tuple(stated.shape)
        found.append(replace(spec, dtype=stated.dtype or spec.dtype, shape=shape))
    return tuple(found)


def discover_outputs(
    predict: Callable[[Tensors], Tensors], inputs: Sequence[TensorSpec]
) -> tuple[TensorSpec, ...]:
    """The outputs of a model that does not describe them, found by running it on made-up inputs."""
    runs: list[tuple[int, Tensors]] = []
    failures: list[Exception] = []
    for rows in (1, 2):
        for free in FREE_SIZES[len(runs) :]:
            try:
                runs.append((rows, predict(sample_tensors(inputs, rows, free))))
                break
            except LoadError:
                raise
            except Exception as error:
                failures.append(error)
    if not runs:
        cause = summarize(failures[0])
        raise LoadError(
            f"the model failed on made-up inputs ({cause}); check each input's dtype and shape, "
            "or give each output a dtype and a shape so that no trial is needed"
        ) from failures[0]
    return infer_specs(runs)

"""The worker half of the backend API. It runs beside the framework: Python 3.10 or later, and numpy."""

from __future__ import annotations

import glob
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from tensorgate.errors import BadImage, BadInput, BadValue, LoadError, suggest, summarize
from tensorgate.tensors.dtypes import DTYPES, INTEGERS, Array, Tensors, numpy_dtype, objects
from tensorgate.tensors.extremes import with_signs
from tensorgate.tensors.graphs import Node, hints_for
from tensorgate.tensors.json_rows import from_json_rows, to_json_rows
from tensorgate.tensors.mixing import Operation, find_mixing, spans_batch
from tensorgate.tensors.samples import FREE_SIZES, difference, infer_specs, rounding_allowance, sample_tensors
from tensorgate.tensors.spec import (
    ANY_RANK,
    BATCH,
    Signature,
    TensorSpec,
    as_tuples,
    name_axes,
    named_batch_axis,
)
from tensorgate.usercode.modules import ModuleBuilder, caller
from tensorgate.usercode.scripts import import_file, load_attribute, name_outputs, to_array

# In the groups of docs/plugins.md.
__all__ = [  # noqa: RUF022
    "Runner", "ModelSource", "Declared", "visible_files",
    "Signature", "TensorSpec", "BATCH", "ANY_RANK", "name_axes", "named_batch_axis",
    "output_specs", "discover_outputs",
    "Array", "Tensors", "DTYPES", "INTEGERS", "numpy_dtype", "objects", "from_json_rows", "to_json_rows",
    "LoadError", "BadInput", "BadValue", "BadImage", "suggest",
    "import_file", "load_attribute", "name_outputs", "to_array", "ModuleBuilder", "caller",
    "sample_tensors", "FREE_SIZES", "with_signs", "difference", "rounding_allowance",
    "Node", "hints_for", "Operation", "find_mixing", "spans_batch",
]  # fmt: skip


@dataclass(frozen=True)
class Declared:
    """What the config says about one tensor. Anything but the name may be missing."""

    name: str
    dtype: str | None = None
    shape: Sequence[int | str] | None = None
    range: Sequence[float] | None = None
    ragged: bool = False
    default: Any = None

    def as_spec(self) -> TensorSpec | None:
        if self.dtype is None or self.shape is None:
            return None
        bounds = (self.range[0], self.range[1]) if self.range else None
        return TensorSpec(
            self.name,
            "bytes" if self.dtype == "json" else self.dtype,
            tuple(self.shape),
            range=bounds,
            ragged=int(self.ragged),
            empty_rows=self.ragged,
            optional=self.default is not None,
            default=as_tuples(self.default),
            is_json=self.dtype == "json",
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
    """The scheme of a path `scheme://name`, whose name is in `attribute`."""
    precision: str = "f32"
    converted: bool = False
    """The files were made from another framework's model, whose contract stays in force."""
    memo: dict[str, Any] = field(default_factory=dict)
    """JSON that the model's first runner writes here reaches every later one, so replicas choose alike."""

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> ModelSource:
        fields |= {
            side: tuple(Declared(**tensor) for tensor in fields[side]) for side in ("inputs", "outputs")
        }
        fields |= {key: Path(fields[key]) for key in ("path", "weights") if fields[key]}
        return cls(**fields)

    @property
    def is_script(self) -> bool:
        return self.scheme is None and self.path.suffix == ".py"

    def only_file(self, *suffixes: str) -> Path:
        """Returns `path`, or a folder's one file with the first of these suffixes that it has."""
        for suffix in suffixes if self.path.is_dir() else ():
            if len(files := visible_files(self.path, f"*{suffix}")) > 1:
                names = ", ".join(file.name for file in files)
                raise LoadError(f"{self.path} holds several models ({names}); give one as the path", ["path"])
            if files:
                return files[0]
        return self.path

    def files(self) -> list[Path]:
        """Returns the files that the model is made of, as far as can be told without loading it."""
        found = [] if self.scheme else _with_companions(self.path, [])
        roots = [*found, *filter(None, [self.weights])]
        files = (file for root in roots for file in (root.rglob("*") if root.is_dir() else [root]))
        return sorted({file for file in files if file.is_file() and "__pycache__" not in file.parts})

    def input_specs(self) -> tuple[TensorSpec, ...]:
        """Returns the inputs of a model whose files do not describe them."""
        specs = tuple(spec for declared in self.inputs if (spec := declared.as_spec()))
        if not specs or len(specs) < len(self.inputs):
            raise LoadError(
                f"{self.path.name} does not say what it takes; give each input a dtype and a shape in a "
                "config, as in `inputs: {x: {dtype: float32, shape: [batch, 4]}}`",
                ["inputs"],
            )
        return specs


def visible_files(folder: Path, pattern: str = "*") -> list[Path]:
    """Lists a folder's files without the hidden ones, such as the `._` twins that macOS leaves."""
    return sorted(file for file in folder.glob(pattern) if not file.name.startswith("."))


def _with_companions(path: Path, found: list[Path]) -> list[Path]:
    """Lists a script with the neighbours that it imports, or another file with those of its stem."""
    if path.suffix != ".py" or not path.is_file():
        return [path] if path.is_dir() else [path, *path.parent.glob(f"{glob.escape(path.stem)}.*")]
    found.append(path)
    for name in re.findall(r"(?m)^\s*(?:from|import) (\w+)", path.read_text(errors="replace")):
        if (script := path.with_name(f"{name}.py")).is_file() and script not in found:
            _with_companions(script, found)
        elif (path.with_name(name) / "__init__.py").is_file():
            found.append(path.with_name(name))
    return found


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

        `inputs` holds every input but the optional ones that were left out. Each is native-endian,
        C-contiguous and fits its spec. They are lent for this call only: copy what you keep. The
        outputs are copied before the next call.
        Raise `BadInput` to refuse a request; any other exception fails it with a 500.
        """

    def set_threads(self, count: int) -> bool:
        """Compute on `count` threads from now on. Returns whether this runner can."""
        return False


def output_specs(
    source: ModelSource, predict: Callable[[Tensors], Tensors], inputs: Sequence[TensorSpec]
) -> tuple[TensorSpec, ...]:
    """Returns the outputs as the config declares them, and runs the model to learn what it leaves out."""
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
    """Returns the outputs of a model that does not describe them, found by running it on made-up inputs."""
    runs: list[tuple[int, Tensors]] = []
    failures: list[Exception] = []
    rng = np.random.default_rng(0)
    # The last run has other sizes and values, for a model that takes one row, or counts what it finds.
    for seed, rows in enumerate((1, 2, 1)):
        for free in FREE_SIZES[len(runs) :] + FREE_SIZES[: len(runs)]:
            sample = sample_tensors(inputs, rows, free, seed)
            if seed == 2:
                sample = {s.name: with_signs(s, sample[s.name], rng) for s in inputs if s.name in sample}
            try:
                runs.append((rows, predict(sample)))
                break
            except (LoadError, ImportError):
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

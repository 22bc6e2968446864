"""Name scopes, and variables read from an old checkpoint."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import oneflow as flow

from tensorgate.runner import LoadError, suggest
from tensorgate_oneflow import tensors
from tensorgate_oneflow.legacy.blob import Blob, export
from tensorgate_oneflow.legacy.facade import script_line
from tensorgate_oneflow.weights import read_variable


@dataclass
class Store:
    folder: Path | None = None
    scopes: list[str] = field(default_factory=list)
    loaded: dict[tuple[str, tuple[int, ...]], Blob] = field(default_factory=dict)
    used: set[str] = field(default_factory=set)
    """The names that the current run has asked for."""

    def read(self, name: str, shape: tuple[int, ...], dtype: str) -> Blob:
        if self.folder is None:
            raise LoadError(
                f"the job uses the variable '{name}'; give its checkpoint as `weights`", ["weights"]
            )
        if not (self.folder / name / "out").is_file():
            hint = suggest(name, [file.parent.name for file in sorted(self.folder.glob("*/out"))])
            raise LoadError(f"{self.folder} has no variable '{name}' ({script_line()}); {hint}", ["weights"])
        array = read_variable(self.folder / name, shape, dtype)
        # A script often asks for its input's dtype, and trained weights are not integers because pixels are.
        return Blob(tensors.to_flow(array.astype(dtype) if "float" in dtype else array))


store = Store()


@export("scope.namespace", "name_scope", "deprecated.variable_scope", on_blobs=True)
@contextmanager
def namespace(name: str) -> Iterator[None]:
    store.scopes.append(name)
    try:
        yield
    finally:
        store.scopes.pop()


@export("get_variable", on_blobs=True)
def get_variable(
    name: str,
    shape: Sequence[int],
    dtype: Any = flow.float32,
    *training: Any,
    reuse: bool = True,
    **more: Any,
) -> Blob:
    key = ("-".join([*store.scopes, name]), tuple(shape))
    if not reuse and key[0] in store.used:
        raise LoadError(f"{script_line()}: two layers own the variable '{key[0]}'; name each layer", ["path"])
    store.used.add(key[0])
    if key not in store.loaded:
        store.loaded[key] = store.read(*key, tensors.dtype_name(dtype or flow.float32))
    return store.loaded[key]


@export("checkpoint.get", on_blobs=True)
def note_checkpoint(path: str) -> dict[str, Any]:
    """Keeps the checkpoint that a script names as it is imported, for a config that names none."""
    store.folder = store.folder or Path(path).absolute()
    return {}


@export("train.CheckPoint", "train.SimpleCheckPointManager", on_blobs=True)
class CheckPoint:
    load = staticmethod(note_checkpoint)

    def init(self) -> None: ...

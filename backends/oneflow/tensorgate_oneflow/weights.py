"""Reading weights files as numpy arrays, without running anything that they hold."""

from __future__ import annotations

import math
import pickle
import re
from collections import OrderedDict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from tensorgate.runner import Array, LoadError, Tensors

_META_DTYPES = {"kFloat": "float32", "kDouble": "float64", "kChar": "int8"}


def read_weights(path: Path) -> Tensors:
    try:
        if path.is_dir():
            return _read_folder(path)
        if path.suffix.lower() == ".npz":
            with np.load(path) as archive:
                return dict(archive)
        from safetensors.numpy import load_file

        weights: Tensors = load_file(path)
    except LoadError:
        raise
    except Exception as error:  # zip, pickle and safetensors each fail in their own ways
        kinds = "a .safetensors file, a .npz file or a folder from flow.save"
        raise LoadError(f"{path} is truncated, or is not {kinds}: {error}", ["weights"]) from None
    return weights


def read_variable(folder: Path, shape: tuple[int, ...] | None = None, dtype: str = "float32") -> Array:
    """Reads one tensor's folder: raw bytes in `out`, and from release 0.3 on a description in `meta`."""
    stored = shape
    if (meta := folder / "meta").is_file() and (
        kind := re.search(r"data_type: *(\w+)", text := meta.read_text())
    ):
        stored = tuple(map(int, re.findall(r"dim: *(\d+)", text)))
        dtype = _META_DTYPES.get(kind[1], kind[1][1:].lower())
    if stored is None:
        raise LoadError(f"{folder} has no `meta` file to give its shape", ["weights"])
    if shape is not None and [size for size in stored if size != 1] != [size for size in shape if size != 1]:
        raise LoadError(
            f"{folder} holds shape {list(stored)}, and the model needs {list(shape)}", ["weights"]
        )
    needed, found = math.prod(stored) * np.dtype(dtype).itemsize, (folder / "out").stat().st_size
    if found != needed:
        sizes = f"holds {found} bytes, and {dtype} {list(stored)} needs {needed}"
        raise LoadError(f"{folder / 'out'} {sizes}", ["weights"])
    return np.fromfile(folder / "out", dtype).reshape(stored if shape is None else shape)


def _read_folder(folder: Path) -> Tensors:
    if not (folder / "pickled_data").is_file():  # as releases before 0.6 saved it
        return {file.parent.name: read_variable(file.parent) for file in folder.glob("*/out")}
    with (folder / "pickled_data").open("rb") as file:
        saved = _Unpickler(file).load()["data"]
    return {name: read_variable(folder / Path(tensor.path).name) for name, tensor in _flatten(saved, "")}


class _SavedTensor:
    path: str


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == ("collections", "OrderedDict"):
            return OrderedDict
        if module.partition(".")[0] == "oneflow" and name in ("Tensor", "Parameter"):
            return _SavedTensor
        raise pickle.UnpicklingError(f"it would run {module}.{name}; save the model's state_dict() alone")


def _flatten(node: Any, prefix: str) -> Iterator[tuple[str, _SavedTensor]]:
    if isinstance(node, _SavedTensor):
        yield prefix[:-1], node
    elif isinstance(node, Mapping):
        for key, child in node.items():
            yield from _flatten(child, f"{prefix}{key}.")

"""Loading a user's `file.py:name`, and reading what it returns."""

from __future__ import annotations

import importlib.util
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from tensorgate.errors import LoadError, ModelFailed, suggest
from tensorgate.tensors.dtypes import Array, Tensors, cast, objects, stack_rows
from tensorgate.tensors.json_rows import json_text
from tensorgate.usercode.pinned_files import CheckedSourceLoader, load_users_code_from_source


def import_file(path: Path) -> ModuleType:
    """Imports the file as `python file.py` would see it, with its neighbours importable."""
    for module in list(sys.modules.values()):
        if vars(module).get("__file__") == str(path):
            return module
    name = path.stem if path.stem not in sys.modules else f"user_{len(sys.modules)}_{path.stem}"
    spec = importlib.util.spec_from_file_location(name, path, loader=CheckedSourceLoader(name, str(path)))
    if spec is None or spec.loader is None or path.suffix != ".py":
        raise LoadError(f"{path.name} is not a Python file", ["path"])
    load_users_code_from_source()
    sys.path_importer_cache.pop(str(path.parent), None)
    sys.path.insert(0, str(path.parent))
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def load_attribute(path: Path, name: str | None, is_default: Callable[[str, Any], bool]) -> Any:
    """Returns the named attribute of a file or, without a name, its only one that `is_default`."""
    members = {key: value for key, value in vars(import_file(path)).items() if not key.startswith("__")}
    if name is None:
        found = [key for key, value in members.items() if is_default(key, value)]
        if len(found) != 1:
            raise LoadError(f"say what to serve, as in {path.name}:{(found or ['predict'])[0]}", ["path"])
        name = found[0]
    if name not in members:
        choices = [key for key, value in members.items() if callable(value)]
        raise LoadError(f"{path.name} has no '{name}'; {suggest(name, choices)}", ["path"])
    return members[name]


def name_outputs(result: Any, declared: Sequence[str], convert: Callable[[Any], Array]) -> Tensors:
    """Names a result. A mapping keeps its keys, and a tuple or a bare value takes the declared names."""
    if result is None:
        raise ModelFailed("the model returned nothing")
    if isinstance(result, Mapping):
        return {str(name): convert(value) for name, value in result.items() if value is not None}
    values = result if isinstance(result, tuple) else (result,)
    names = ["output"] if len(values) == 1 else [f"output_{index}" for index in range(len(values))]
    if len(declared) == len(values) and not set(declared) & set(names):
        names = list(declared)
    return dict(zip(names, map(convert, values), strict=True))


def to_array(value: Any) -> Array:
    """Converts as `np.asarray` does, but bytes stay whole, rows may differ in length, and a dict is JSON."""
    if isinstance(value, Mapping):
        return objects([json_text(value)]).reshape(())
    if isinstance(value, str | bytes):
        return cast(objects([value]), "bytes").reshape(())
    if isinstance(value, np.ndarray) and value.dtype.kind == "O":
        value = value.tolist()
        if not isinstance(value, list):
            return to_array(value)
    if isinstance(value, list | tuple) and value and not isinstance(value[0], int | float | np.number):
        rows = [to_array(row) for row in value]
        filled = next((row for row in rows if row.size), rows[0])
        return stack_rows([row if row.size else filled[:0] if filled.ndim else row for row in rows])
    array = np.asarray(value)
    return cast(array, "bytes") if array.dtype.kind in "SU" else array

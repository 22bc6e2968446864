"""The `oneflow` that an old script imports."""

from __future__ import annotations

import builtins
import traceback
from collections.abc import Mapping
from functools import reduce
from pathlib import Path
from typing import Any

from tensorgate.runner import LoadError

_ALIASES = ("compatible", "single_client")
_KEEP_THE_REAL_ONE = ("oneflow", "tensorgate_oneflow")


class Ignored:
    """Any setting of the old runtime, or of training, that cannot change an answer."""

    def __getattr__(self, name: str) -> Ignored:
        if name.startswith("__"):
            raise AttributeError(name)
        return self

    def __call__(self, *arguments: Any, **options: Any) -> Ignored:
        return self

    def __getitem__(self, key: Any) -> Ignored:
        return self

    def __enter__(self) -> None: ...

    def __exit__(self, *error: object) -> None: ...


IGNORED = Ignored()


class Namespace:
    """Looks dotted names up in one table. A name that it lacks fails only if the script calls it."""

    def __init__(self, table: Mapping[str, Any], prefix: str = "") -> None:
        self.__table = table
        self.__prefix = prefix

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        if name in _ALIASES and not self.__prefix:
            return self
        path = self.__prefix + name
        member = self.__table.get(path, IGNORED if name.endswith("_initializer") else None)
        if member is None:
            member = Namespace(self.__table, f"{path}.")
        setattr(self, name, member)
        return member

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        raise LoadError(f"{script_line()}: the operator flow.{self.__prefix[:-1]} is not supported", ["path"])


def script_line() -> str:
    """Returns where the user's code is, in the current call stack."""
    ours = Path(__file__).parents[1]
    frame = next(f for f in reversed(traceback.extract_stack()) if not Path(f.filename).is_relative_to(ours))
    return f"{Path(frame.filename).name}, line {frame.lineno}"


def redirect_imports(facade: Namespace) -> None:
    """Gives scripts the facade for `import oneflow`. OneFlow's own modules, and ours, get the real one."""
    real_import = builtins.__import__

    def redirected(
        name: str, scope: Any = None, local: Any = None, fromlist: Any = (), level: int = 0
    ) -> Any:
        top, *rest = name.split(".")
        importer = (scope or {}).get("__name__") or "oneflow"
        if level or top not in ("oneflow", "oneflow_onnx") or importer.split(".")[0] in _KEEP_THE_REAL_ONE:
            return real_import(name, scope, local, fromlist, level)
        if rest[:1] == ["core"]:  # protobuf messages, which 0.9 still has
            real_import(name)
        return reduce(getattr, rest, facade) if fromlist else facade

    builtins.__import__ = redirected  # type: ignore[assignment]

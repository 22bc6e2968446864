"""Typed values that cross between the gateway and its workers, without pickle."""

from __future__ import annotations

import pkgutil
from collections.abc import Callable
from functools import cache
from typing import Any


class Record:
    """The base of a dataclass that arrives in another process as itself. Its fields travel as JSON."""


def import_string(target: Callable[..., Any]) -> str:
    """Names a module-level function or class, so that another process can import it."""
    return f"{target.__module__}:{target.__qualname__}"


@cache
def record_class(name: str) -> type[Record]:
    found = pkgutil.resolve_name(name) if name.startswith("tensorgate.") else None
    if not (isinstance(found, type) and issubclass(found, Record)):
        raise TypeError(f"{name} is not a record")
    return found

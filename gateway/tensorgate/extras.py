"""What to tell someone who uses a feature whose packages are not installed."""

from __future__ import annotations

from importlib.util import find_spec

_MODULES = {"grpc": ("grpc", "grpc_health", "grpc_reflection"), "ray": ("ray",)}


def missing_extra(extra: str, feature: str) -> str | None:
    if all(map(find_spec, _MODULES[extra])):
        return None
    return f'{feature} needs the extra `{extra}`: run pip install ".[{extra}]" in tensorgate\'s folder'

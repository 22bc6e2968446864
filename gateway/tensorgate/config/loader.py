"""From a config file, or one model's path, to a checked `Config`."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from tensorgate.config.document import ConfigError, Document, Fault
from tensorgate.config.schema import RESERVED_NAMES, Config
from tensorgate.errors import suggest
from tensorgate.locations import split_attribute
from tensorgate.registry import Registry


def read_target(target: str, weights: str | None = None) -> Document:
    """The config at `target`, or a config made up for the one model there."""
    if Path(target).suffix.lower() in (".yaml", ".yml"):
        return Document.read(Path(target))
    path = Path(split_attribute(target)[0]).absolute()
    name = re.sub(r"[^A-Za-z0-9_.-]+", "_", path.resolve().name if path.is_dir() else path.stem).strip("_.-")
    if not name or name in RESERVED_NAMES:
        name = "model"
    return Document("", Path.cwd(), {"models": {name: {"path": target, "weights": weights}}})


def load_config(document: Document, registry: Registry, server: Mapping[str, Any] | None = None) -> Config:
    """Raises `ConfigError` with every fault at once. `server` overrides keys of that section."""
    data = document.data
    if isinstance(data, dict):
        data = {key: value for key, value in data.items() if value is not None}
        if server and isinstance(data.get("server", {}), dict):
            data["server"] = {**data.get("server", {}), **server}
    faults = [*document.faults, *_reference_faults(document)]
    try:
        config = Config.model_validate(data, context={"base": document.base, "steps": registry.steps})
    except ValidationError as error:
        reported = {fault.key for fault in faults}
        for detail in error.errors():
            if (key := tuple(part for part in detail["loc"] if part != "[key]")) not in reported:
                faults.append(document.fault(key, detail["msg"]))
    if faults:
        raise ConfigError(faults)
    return config


def _reference_faults(document: Document) -> Iterator[Fault]:
    """Read from the raw data, so that a fault elsewhere does not hide these."""
    models, routes = (_mapping(document.data, section) for section in ("models", "routes"))
    for name, route in routes.items():
        if name in models:
            yield document.fault(("routes", name), "a model has this name already")
        targets = {("split", target): target for target in _mapping(route, "split")}
        if isinstance(route, dict) and route.get("fallback") is not None:
            targets[("fallback",)] = str(route["fallback"])  # type: ignore[index]
        for key, target in targets.items():
            if target not in models:
                yield document.fault(
                    ("routes", name, *key), f"no model '{target}'; {suggest(target, models)}"
                )


def _mapping(parent: Any, key: str) -> dict[str, Any]:
    child = parent.get(key) if isinstance(parent, dict) else None
    return child if isinstance(child, dict) else {}

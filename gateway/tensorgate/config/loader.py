"""From a config file, or one model's path, to a checked `Config`."""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from tensorgate.config.document import ConfigError, Document
from tensorgate.config.references import reference_faults
from tensorgate.config.schema import RESERVED_NAMES, Config
from tensorgate.locations import ARCHIVE_SUFFIX, split_attribute
from tensorgate.registry import Registry


def read_target(target: str, weights: str | None = None) -> Document:
    """The config at `target`, or a config made up for the one model there."""
    if Path(target).suffix.lower() in (".yaml", ".yml"):
        return Document.read(Path(target))
    path = Path(split_attribute(target)[0].rpartition("://")[2]).absolute()
    name = re.sub(
        r"[^A-Za-z0-9_.-]+",
        "_",
        path.resolve().name if path.is_dir() else Path(ARCHIVE_SUFFIX.sub(".x", path.name)).stem,
    ).strip("_.-")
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
    faults = [*document.faults, *(document.fault(*fault) for fault in reference_faults(data))]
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

"""From a config file, or one model's path, to a checked `Config`."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from tensorgate.config.document import ConfigError, Document
from tensorgate.config.references import reference_faults
from tensorgate.config.schema import RESERVED_NAMES, Config
from tensorgate.config.templates import with_templates
from tensorgate.fields import HUB_PREFIX, split_attribute
from tensorgate.locations import ARCHIVE_SUFFIX
from tensorgate.registry import Registry


def read_target(target: str, weights: str | None = None) -> Document:
    """Returns the config at `target`, or a config made up for the one model there."""
    if Path(target).suffix.lower() in (".yaml", ".yml"):
        return Document.read(Path(target))
    path = Path(split_attribute(target)[0].rpartition("://")[2]).absolute()
    name = path.resolve().name if path.is_dir() else Path(ARCHIVE_SUFFIX.sub(".x", path.name)).stem
    if repository := re.fullmatch(rf"{HUB_PREFIX}[^/]+/([^/@]+)(@[^/]+)?/?", target):
        name = repository[1]
    name = _model_name(name)
    return Document("", Path.cwd(), {"models": {name: {"path": target, "weights": weights}}})


def _model_name(text: str) -> str:
    name = re.sub(r"[^A-Za-z0-9_.-]+", "_", text).strip("_.-")
    return name if name and name not in RESERVED_NAMES else "model"


def load_config(
    document: Document, registry: Registry, server: Mapping[str, Any] = {}, is_running: bool = False
) -> Config:
    """Checks a document, or raises `ConfigError`. `is_running` marks a change to a running gateway."""
    data = with_templates(document, expanded(document), registry.templates)
    if server and isinstance(data, dict) and isinstance(data.get("server", {}), dict):
        data["server"] = {**data.get("server", {}), **server}
    faults = [*document.faults, *(document.fault(*fault) for fault in reference_faults(data))]
    try:
        config = Config.model_validate(
            data, context={"base": document.base, "steps": registry.steps, "is_running": is_running}
        )
    except ValidationError as error:
        reported = {fault.key for fault in faults}
        for detail in error.errors():
            key = tuple(part for part in detail["loc"] if part != "[key]")
            if (
                key[:1] == ("models",)
                and key[:3] not in document.lines
                and ("defaults", *key[2:3]) in document.lines
            ):
                key = ("defaults", *key[2:]) if key[2:] else key
            if key not in reported:
                reported.add(key)
                faults.append(document.fault(key, detail["msg"]))
    if faults:
        raise ConfigError(faults)
    return config


def expanded(document: Document) -> Any:
    """Returns the data with a folder of models spelled out, and `defaults` filled into each model."""
    if not isinstance(document.data, dict):
        return document.data
    data = {key: value for key, value in document.data.items() if value is not None}
    if isinstance(data.get("models"), str):
        folder = document.base / os.path.expanduser(data["models"])
        try:
            children = sorted(c for c in folder.iterdir() if c.is_dir() and not c.name.startswith((".", "_")))
        except (OSError, ValueError) as error:
            reason = error.strerror if isinstance(error, OSError) else "it is not a path"
            raise ConfigError([document.fault(("models",), f"cannot list {folder}: {reason}")]) from None
        data["models"] = {_model_name(child.name): str(child) for child in children}
        if len(data["models"]) != len(children) or not children:
            problem = "two subfolders that give one name" if children else "no subfolders"
            raise ConfigError([document.fault(("models",), f"{folder} has {problem}")])
    if isinstance(defaults := data.get("defaults"), dict) and isinstance(data.get("models"), dict):
        entries = {name: {"path": e} if isinstance(e, str) else e for name, e in data["models"].items()}
        data["models"] = {
            name: {**defaults, **e} if isinstance(e, dict) else e for name, e in entries.items()
        }
    return data

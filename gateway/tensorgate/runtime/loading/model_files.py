"""The files behind a model's config entry: its numbered versions, and whether any has changed."""

import hashlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from tensorgate.config.schema import ModelConfig
from tensorgate.fields import split_attribute
from tensorgate.runner import ModelSource

Identity = tuple[int, int, int, int]
Stamp = frozenset[tuple[Path, Identity | None]]


def versions_of(config: ModelConfig) -> dict[str, ModelConfig]:
    """Finds the numbered folders in `path` or, for a script, in `weights`. The highest comes first."""
    for key in ("path", "weights"):
        location, attribute = split_attribute(getattr(config, key) or "")
        children = list(Path(location).iterdir()) if location and Path(location).is_dir() else []
        numbered = {int(c.name): c for c in children if c.name.isascii() and c.name.isdigit() and c.is_dir()}
        if numbered:
            suffix = f":{attribute}" if attribute else ""
            return {
                str(n): config.model_copy(update={key: f"{numbered[n]}{suffix}"})
                for n in sorted(numbered)[::-1]
            }
    return {"1": config}


def named_paths(config: ModelConfig) -> list[Path]:
    """Lists the paths in a config entry: the model's own, and its labels, steps and tokenizers."""
    entry = config.model_dump(mode="json", include={"path", "weights", "inputs", "outputs", "step_options"})
    return [
        Path(split_attribute(text)[0]) for text in _strings(entry) if text.startswith("/") and len(text) > 1
    ]


def identity_of(file: Path) -> Identity | None:
    """Returns what changes with a file. `cp -p` keeps a size and a time, but no writer keeps a ctime."""
    try:
        stat = file.stat()
    except OSError:
        return None
    return stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns


def digest_of(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def stamp_of(config: ModelConfig, further: Iterable[Path] = ()) -> Stamp:
    """Returns the identity of a model's files, and of `further` ones that a load has found."""
    files = set(further)
    for path in named_paths(config):
        with suppress(OSError):  # it is being replaced just now
            found = ModelSource(path).files()
            files.update(file for file in found if not (file.name.startswith(".") or file.suffix == ".log"))
    return frozenset((file, identity_of(file)) for file in files)


def _strings(node: Any) -> Iterator[str]:
    if isinstance(node, str):
        yield node
    elif isinstance(node, dict | list):
        for child in node.values() if isinstance(node, dict) else node:
            yield from _strings(child)

"""The files behind a model's config entry: its numbered versions, and whether any has changed."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from tensorgate.config.schema import ModelConfig
from tensorgate.fields import split_attribute
from tensorgate.runner import ModelSource

Stamp = frozenset[tuple[Path, int, int, int]]


def versions_of(config: ModelConfig) -> dict[str, ModelConfig]:
    """Highest first. The numbered folders are in `path` or, for a script, in `weights`."""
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
    """The model's own, and those of its labels, steps and tokenizers."""
    entry = config.model_dump(mode="json", include={"path", "weights", "inputs", "outputs"})
    return [
        Path(split_attribute(text)[0]) for text in _strings(entry) if text.startswith("/") and len(text) > 1
    ]


def stamp_of(config: ModelConfig) -> Stamp:
    stamps = set()
    for path in named_paths(config):
        with suppress(OSError):  # it is being replaced just now
            for file in ModelSource(path).files():
                if not (file.name.startswith(".") or file.suffix == ".log"):
                    facts = file.stat()
                    stamps.add((file, facts.st_ino, facts.st_size, facts.st_mtime_ns))
    return frozenset(stamps)


def _strings(node: Any) -> Iterator[str]:
    if isinstance(node, str):
        yield node
    elif isinstance(node, dict | list):
        for child in node.values() if isinstance(node, dict) else node:
            yield from _strings(child)

"""Which of a model's files go into its snapshot, and pointing its source and its steps at the copies."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from tensorgate.fields import split_attribute
from tensorgate.plugin import Backend, ModelSource
from tensorgate.runtime.loading.snapshot import Snapshot

_TOKENIZER_FILES = ("tokenizer.json", "vocab.txt")


def pin_source(snapshot: Snapshot, backend: Backend, source: ModelSource, named: list[Path]) -> ModelSource:
    """Copies the model's files below the `named` paths. Downloads and unpacked files never change."""
    if source.weights is not None and _is_within(source.weights, named):
        snapshot.pin(_data_in(source.weights) if source.weights.is_dir() else [source.weights])
        source = replace(source, weights=snapshot.copy_of(source.weights))
    if source.scheme:
        return source
    files = backend.files(replace(source, weights=None))
    # The hub's cache is made of links, and engines refuse data that lies outside their model's folder.
    has_linked_data = any(file.is_symlink() and backend.companions(file) for file in files)
    if not (_is_within(source.path, named) or has_linked_data):
        return source
    if source.is_script:
        folders = (path for path in named if path.is_dir() and source.path.is_relative_to(path))
        snapshot.pin([*files, *(file for folder in folders for file in _data_in(folder))])
        return source
    if source.path.is_dir():
        files = [file for file in files if _is_data(file, source.path)]
    snapshot.pin(files)
    snapshot.link_neighbours(
        {source.path if source.path.is_dir() else source.path.parent, *(file.parent for file in files)}
    )
    return replace(source, path=snapshot.copy_of(source.path))


def pin_steps(snapshot: Snapshot, node: Any, named: list[Path], key: str = "") -> Any:
    """Copies the labels and tokenizers of an entry's `inputs` or `outputs`, and returns it naming those."""
    if isinstance(node, list):
        return [pin_steps(snapshot, item, named) for item in node]
    if isinstance(node, dict) and node.get("name") == "function":  # its code is found by its own path
        if (script := Path(split_attribute(node["options"]["path"])[0])) in named:
            snapshot.pin(ModelSource(script).files())
        return node
    if isinstance(node, dict):
        return {name: pin_steps(snapshot, value, named, name) for name, value in node.items()}
    if not isinstance(node, str) or (path := Path(node)) not in named:
        return node
    candidates = [path, *(path / name for name in _TOKENIZER_FILES if key == "tokenizer")]
    snapshot.pin(files := [file for file in candidates if file.is_file()])
    return str(snapshot.copy_of(path)) if files else node


def _is_within(path: Path, named: list[Path]) -> bool:
    return any(map(path.is_relative_to, named))


def _data_in(folder: Path) -> list[Path]:
    return [file for file in ModelSource(folder).files() if _is_data(file, folder)]


def _is_data(file: Path, folder: Path) -> bool:
    """Whether a file is part of a model. Logs, a clone's history and an environment are not."""
    parts = file.relative_to(folder).parts if file.is_relative_to(folder) else ()
    return file.suffix != ".log" and not any(
        part.startswith(".") or part == "site-packages" for part in parts
    )

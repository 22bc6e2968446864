"""Which of a repository's files hold its model."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tensorgate.runner import LoadError, visible_files

_SETTINGS = re.compile(
    r"(\d+_\w+/)?config\.json|modules\.json|tokenizer\.json|vocab\.txt|added_tokens\.json"
    r"|(tokenizer|preprocessor|adapter|sentence_bert)_config\.json|config_sentence_transformers\.json"
)
_WEIGHTS = (
    re.compile(r"model(-\d+-of-\d+)?\.safetensors(\.index\.json)?"),
    re.compile(r"pytorch_model(-\d+-of-\d+)?\.bin(\.index\.json)?"),
)
_ONNX = re.compile(r"(onnx/)?[^/]+\.onnx")
_REDUCED = re.compile(r"(?i)quant|int8|fp16|bf16|q4|q8|bnb|_o[1-4]|optimized")


def names_in(folder: Path) -> list[str]:
    files = (*visible_files(folder), *visible_files(folder, "*/*")) if folder.is_dir() else ()
    return [file.relative_to(folder).as_posix() for file in files]


def settings_among(names: Sequence[str]) -> list[str]:
    return list(filter(_SETTINGS.fullmatch, names))


def weights_among(names: Sequence[str]) -> list[str]:
    """Returns the safetensors files or, without any, PyTorch's own."""
    return next(filter(None, (list(filter(pattern.fullmatch, names)) for pattern in _WEIGHTS)), [])


def graphs_among(names: Sequence[str]) -> list[str]:
    return list(filter(_ONNX.fullmatch, names))


def best_graphs(names: Sequence[str]) -> list[str]:
    """Returns the ONNX files in full precision, or all of them if none is. One alone is the model."""
    graphs = graphs_among(names)
    usual: list[str] = [name for name in ("model.onnx", "onnx/model.onnx") if name in graphs]
    return usual[:1] or [name for name in graphs if not _REDUCED.search(name)] or graphs


def read_json(file: Path, default: Any = None) -> Any:
    """Reads a settings file. One that is not there gives `default`, or else an empty mapping."""
    default = {} if default is None else default
    try:
        found = json.loads(file.read_bytes()) if file.is_file() else default
    except ValueError as error:
        raise LoadError(f"{file} is not JSON: {error}", ["path"]) from None
    if type(found) is not type(default):
        raise LoadError(f"{file} does not hold a JSON {'list' if default == [] else 'object'}", ["path"])
    return found

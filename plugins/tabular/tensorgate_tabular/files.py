"""Telling which library saved a file."""

from __future__ import annotations

import os
import re
from pathlib import Path

from tensorgate.runner import LoadError, visible_files

_ESTIMATORS = (".joblib", ".pkl", ".pickle", ".skops", ".sav")
_COMPRESSED = (".gz", ".z", ".bz2", ".xz")
_XGBOOST = re.compile(rb'(\xef\xbb\xbf)?\s*\{(\s*"|L\x00{7}\x07|[iU]\x07)learner')
_LIGHTGBM = re.compile(rb"(\xef\xbb\xbf)?tree\r?\nversion=v")


def library_of(file: Path) -> str | None:
    if not (file.is_file() and os.access(file, os.R_OK)):
        return None
    with file.open("rb") as stream:
        start = stream.read(64)
    if _XGBOOST.match(start):
        return "xgboost"
    if _LIGHTGBM.match(start):
        return "lightgbm"
    plain = file.with_suffix("") if file.suffix.lower() in _COMPRESSED else file
    return "sklearn" if plain.suffix.lower() in _ESTIMATORS else None


def files_of(path: Path, library: str) -> list[Path]:
    return [
        file for file in (visible_files(path) if path.is_dir() else [path]) if library_of(file) == library
    ]


def model_file(path: Path, library: str) -> Path:
    """Returns `path`, or a folder's one file of this library."""
    if len(found := files_of(path, library) if path.is_dir() else [path]) != 1:
        names = ", ".join(file.name for file in found[:8])
        fault = f"several models ({names}); give one as the path" if found else f"no file of {library}"
        raise LoadError(f"{path} holds {fault}", ["path"])
    return found[0]

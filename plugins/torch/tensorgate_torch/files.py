"""Telling PyTorch's kinds of zip file apart, without PyTorch."""

from __future__ import annotations

import zipfile
from pathlib import Path

SUFFIXES = (".pt2", ".pt", ".pth", ".ts", ".torchscript")
EXPORTED, SCRIPTED = "torch.export", "TorchScript"


def kind_of(file: Path) -> str | None:
    """Returns which kind of program a file holds. A checkpoint of weights holds none."""
    if file.suffix.lower() not in SUFFIXES:
        return None
    try:
        with zipfile.ZipFile(file) as archive:
            names = {name.partition("/")[2] or name for name in archive.namelist()}
    except (OSError, zipfile.BadZipFile):
        names = set()
    if "constants.pkl" in names:
        return SCRIPTED
    is_exported = (
        file.suffix.lower() == ".pt2" or {"archive_format", "serialized_exported_program.json"} & names
    )
    return EXPORTED if is_exported else None

"""A worker's side of its model's snapshot: code comes from the copies, and data files are reported."""

from __future__ import annotations

import os
import sys
from contextlib import suppress
from functools import cache
from importlib import machinery
from pathlib import Path
from types import CodeType
from typing import Any

SNAPSHOT_VARIABLE = "TENSORGATE_SNAPSHOT"

_WRITING = os.O_WRONLY | os.O_RDWR


def copy_in(root: Path, path: Path) -> Path:
    return root / path.relative_to(path.anchor)


def _copy_of(path: Path) -> Path | None:
    root = os.environ.get(SNAPSHOT_VARIABLE)
    return copy_in(Path(root), path) if root else None


def _is_installed(path: str) -> bool:
    libraries = (os.path.dirname(os.__file__), f"{os.sep}site-packages", f"{os.sep}dist-packages")
    return any(library in path for library in libraries)


class CheckedSourceLoader(machinery.SourceFileLoader):
    """Compiles a user's file from its copy. A .pyc is trusted by size and time, which a change may keep."""

    def get_code(self, fullname: str) -> CodeType | None:
        if fullname.startswith("tensorgate"):
            return super().get_code(fullname)
        copy = _copy_of(Path(os.path.abspath(self.path)))
        file = copy if copy and copy.is_file() else Path(self.path)
        return self.source_to_code(file.read_bytes(), self.path)


@cache
def load_users_code_from_source() -> None:
    finder_for = machinery.FileFinder.path_hook(
        (machinery.ExtensionFileLoader, machinery.EXTENSION_SUFFIXES),
        (CheckedSourceLoader, machinery.SOURCE_SUFFIXES),
        (machinery.SourcelessFileLoader, machinery.BYTECODE_SUFFIXES),
    )

    def hook(folder: str) -> Any:
        if _is_installed(folder):
            raise ImportError
        return finder_for(folder)

    sys.path_hooks.insert(0, hook)


class OpenedFiles:
    """Notes the files that a script reads, beside itself or by a path in its options. They are its data."""

    def __init__(self, script: Path, options: list[Any]) -> None:
        self._places = (
            f"{script.parent}{os.sep}",
            *(x for x in options if isinstance(x, str) and os.path.isabs(x)),
        )
        self._read: set[str] = set()
        self._written: set[str] = set()
        sys.addaudithook(self._notice)

    def only_read(self) -> list[str]:
        return sorted(filter(os.path.isfile, self._read - self._written))

    def _notice(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event not in ("open", "os.rename"):
            return
        target = arguments[event == "os.rename"]
        if not isinstance(target, str | bytes | os.PathLike):
            return
        path, root = os.path.abspath(os.fsdecode(target)), os.environ.get(SNAPSHOT_VARIABLE, "\0")
        below = next((path[len(place) - 1 :] for place in self._places if path.startswith(place)), None)
        # Hidden folders hold caches and environments, which a script in a home folder has beside it.
        if below is None or f"{os.sep}." in below or "__pycache__" in below or _is_installed(path):
            return
        if event == "os.rename" or arguments[2] & _WRITING:
            self._give_back(path.removeprefix(root))
        elif not path.startswith(root):
            self._read.add(path)

    def _give_back(self, path: str) -> None:
        """Stops pinning a file that the model writes. That is its own state, and must never be put back."""
        if path not in self._written:
            self._written.add(path)
            if (
                (copy := _copy_of(Path(path)))
                and copy.is_file()
                and os.path.realpath(copy) != os.path.realpath(path)
            ):
                with suppress(OSError):
                    copy.unlink()
                    copy.symlink_to(path)

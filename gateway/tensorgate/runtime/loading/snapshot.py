"""A private copy of a model's files, so that every worker of a version starts from what was checked.

A hard link would not do, since `cp` and many editors write into the file that is there. On a file system
that can clone, such as btrfs or XFS, a copy takes no space until the original changes.
"""

import fcntl
import os
import shutil
import tempfile
import threading
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import cache
from pathlib import Path

from tensorgate.cache.entries import borrowed, lock
from tensorgate.errors import LoadError
from tensorgate.locations import cache_folder
from tensorgate.runner import ModelSource
from tensorgate.runtime.loading.model_files import Identity, identity_of
from tensorgate.usercode.pinned_files import copy_in

_PREFIX = "tensorgate-snapshot-"


class Snapshot:
    """Copies of a model's files, each below `root` at its original's absolute path. Its methods block."""

    def __init__(self) -> None:
        self._held = ExitStack()
        self.root = self._held.enter_context(borrowed(_new_folder()))
        self.pinned: dict[Path, Identity | None] = {}
        """Each file's identity when it was copied."""
        self._linked: set[Path] = set()
        self._turn = threading.Lock()

    def copy_of(self, path: Path) -> Path:
        return copy_in(self.root, path)

    def pin(self, files: Iterable[Path]) -> None:
        with self._turn:
            for file in (file for file in files if file not in self.pinned):
                identity, copy = identity_of(file), self.copy_of(file)
                try:
                    self._make_folder(file.parent)
                    copy.unlink(missing_ok=True)
                    shutil.copymode(file, file.copy(copy))
                except OSError as error:
                    raise LoadError(
                        f"cannot keep a copy of {file} in {self.root.parent}: {error.strerror}; "
                        "TENSORGATE_CACHE chooses another folder"
                    ) from None
                self.pinned[file] = identity

    def link_neighbours(self, folders: Iterable[Path]) -> None:
        """Makes whatever else these folders hold reachable from the copies, where it lies."""
        with self._turn:
            for folder in folders:
                self._make_folder(folder)
                self._link(folder)

    def owned_by_model(self) -> set[Path]:
        """Returns the files that the model has written to. Their copies have become links."""
        return {file for file in list(self.pinned) if self.copy_of(file).is_symlink()}

    def source_for_script(self, source: ModelSource) -> ModelSource:
        """Returns a script's own path, so that what it writes there stays, or its copy's once it changes."""
        if source.path not in self.pinned:
            return source
        pinned = dict(self.pinned)
        if {file for file in pinned if identity_of(file) != pinned[file]} <= self.owned_by_model():
            return source
        self.link_neighbours(reversed([*{folder: None for file in pinned for folder in file.parents}]))
        options = {
            key: str(self.copy_of(Path(value))) if isinstance(value, str) and Path(value) in pinned else value
            for key, value in source.options.items()
        }
        return replace(source, path=self.copy_of(source.path), options=options)

    def close(self) -> None:
        with self._turn, self._held:
            for folder in self._linked:  # a script that ran among the copies may have written there
                for made in self.copy_of(folder).glob("*"):
                    original = folder / made.name
                    is_ours = made.is_symlink() or any(file.is_relative_to(original) for file in self.pinned)
                    if not (is_ours or original.exists()):
                        with suppress(OSError):
                            made.move(original)
            shutil.rmtree(self.root, ignore_errors=True)

    def _make_folder(self, folder: Path) -> None:
        for part in (*reversed(folder.parents), folder):
            if was_link := self.copy_of(part).is_symlink():  # a copy must never be written through one
                self.copy_of(part).unlink()
            self.copy_of(part).mkdir(exist_ok=True)
            if was_link:
                self._link(part)

    def _link(self, folder: Path) -> None:
        self._linked.add(folder)
        for entry in folder.glob("*"):
            with suppress(FileExistsError):
                self.copy_of(entry).symlink_to(entry)


def _new_folder() -> Path:
    """Makes a snapshot's folder in the cache or, where that is read-only, among the temporary files."""
    suffix = f"-{os.urandom(6).hex()}"
    with suppress(OSError):
        (parent := cache_folder() / "snapshots").mkdir(parents=True, exist_ok=True)
        _remove_leftovers(parent)
        return Path(tempfile.mkdtemp(suffix, _PREFIX, parent))
    try:
        _remove_leftovers(Path(tempfile.gettempdir()))
        return Path(tempfile.mkdtemp(suffix, _PREFIX))
    except OSError:
        raise LoadError(
            "cannot keep a copy of its files; set TENSORGATE_CACHE or TMPDIR to a writable folder"
        ) from None


@cache
def _remove_leftovers(parent: Path) -> None:
    """Removes the snapshots of gateways that were killed, once in each process."""
    for folder in parent.glob(f"{_PREFIX}*"):
        with suppress(OSError):
            if (descriptor := lock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)) is not None:
                shutil.rmtree(folder, ignore_errors=True)
                os.close(descriptor)

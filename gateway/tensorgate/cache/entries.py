"""Making a folder of the cache once, and keeping it from being pruned while it is in use.

A process that uses a folder holds a shared lock on the folder itself. That needs no write access, follows the
folder through a rename, and ends with the process, however that ends.
"""

import atexit
import fcntl
import hashlib
import os
import re
import shutil
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal

from tensorgate.errors import LoadError
from tensorgate.locations import cache_folder

Kind = Literal["environments", "engines", "archives", "hub", "packages", "downloads", "snapshots"]

PARTIAL = ".partial"

_held: dict[Path, int] = {}


def entry_for(kind: Kind, label: str, identity: str) -> Path:
    """Returns the cache folder for `identity`, which is all that its content depends on."""
    name = re.sub(r"[^A-Za-z0-9_.-]+", "_", label)[:80].strip("_.-")
    return cache_folder() / kind / f"{name}-{hashlib.sha256(identity.encode()).hexdigest()[:12]}"


async def ensure(folder: Path, fill: Callable[[Path], Awaitable[object]], proof: str = "") -> Path:
    """Holds `folder`, after having `fill` make it if it is missing, or if the file `proof` in it is.

    The folder gets its name only once it is whole. Callers in any process share one build.
    """
    partial = folder.with_name(folder.name + PARTIAL)
    try:
        if hold(folder) and (folder / proof).exists():
            return folder
        from filelock import AsyncFileLock

        folder.parent.mkdir(parents=True, exist_ok=True)
        async with AsyncFileLock(folder.with_name(f"{folder.name}.lock")):
            if hold(folder) and (folder / proof).exists():
                return folder
            shutil.rmtree(partial, ignore_errors=True)
            with borrowed(partial):
                try:
                    await fill(partial)
                    shutil.rmtree(folder, ignore_errors=True)
                    partial.rename(folder)
                    hold(folder)
                finally:
                    shutil.rmtree(partial, ignore_errors=True)
    except OSError as error:
        raise LoadError(
            f"cannot write {folder}: {error.strerror}; TENSORGATE_CACHE chooses another folder"
        ) from None
    return folder


def hold(folder: Path) -> bool:
    """Keeps a folder from being pruned until this process ends. Returns whether it exists."""
    if (descriptor := lock(folder, fcntl.LOCK_SH)) is None:
        return False
    _mark_used(descriptor)
    if folder in _held:
        os.close(_held[folder])
    _held[folder] = descriptor
    return True


def hold_enclosing(path: Path) -> None:
    """Holds the cache folder that a config's path leads into, if it leads into one."""
    for folder in {path, *path.parents, path.resolve(), *path.resolve().parents}:
        if cache_folder() in folder.parents[:2]:
            with suppress(OSError):
                hold(folder)


@contextmanager
def borrowed(folder: Path) -> Iterator[Path]:
    """Makes a folder if it is missing, and keeps it from being pruned for a while."""
    while (descriptor := lock(folder, fcntl.LOCK_SH)) is None:
        folder.mkdir(parents=True, exist_ok=True)
    try:
        yield folder
    finally:
        _mark_used(descriptor)
        os.close(descriptor)


def lock(folder: Path, mode: int) -> int | None:
    """Locks a folder and returns the descriptor, or None if the folder has gone meanwhile."""
    descriptor = None
    try:
        with suppress(FileNotFoundError):
            descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
            fcntl.flock(descriptor, mode)
            if os.path.samestat(os.fstat(descriptor), folder.stat()):
                return os.dup(descriptor)
        return None
    finally:
        if descriptor is not None:
            os.close(descriptor)


def _mark_used(descriptor: int) -> None:
    with suppress(OSError):  # the cache may be read-only
        os.utime(descriptor)


@atexit.register
def _mark_all_used() -> None:
    for descriptor in _held.values():
        _mark_used(descriptor)

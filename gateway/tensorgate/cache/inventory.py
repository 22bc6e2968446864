"""What the cache holds, and removing what no process holds."""

import fcntl
import os
import re
import shutil
import uuid
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import get_args

from tensorgate.cache.entries import PARTIAL, Kind, lock
from tensorgate.locations import cache_folder

_BLOCK = 512
_OURS = re.compile(rf"[0-9a-f]{{12}}({re.escape(PARTIAL)})?$")


@dataclass(frozen=True)
class Entry:
    folder: Path
    last_used: float
    in_use: bool
    files: list[tuple[int, int, int]]
    """Each one's inode, its bytes on disk, and its number of links."""

    @property
    def name(self) -> str:
        return str(self.folder.relative_to(cache_folder()))

    @property
    def kind(self) -> str:
        return self.name.partition("/")[0]

    @property
    def is_leftover(self) -> bool:
        """Whether it is of no use once no build or gateway holds it."""
        return self.kind in ("downloads", "snapshots") or self.folder.name.endswith(PARTIAL)


def list_entries() -> list[Entry]:
    entries = []
    for folder in _our_folders():
        with suppress(FileNotFoundError):  # a build has just ended
            entries.append(Entry(folder, folder.stat().st_mtime, _is_held(folder), list(_files(folder))))
    return entries


def _our_folders() -> list[Path]:
    """Lists the cache's own folders, since TENSORGATE_CACHE may hold other things too."""
    root = cache_folder()
    patterns = (*(f"{kind}/*" for kind in get_args(Kind)), f"demo-*{PARTIAL}")
    found = [path for pattern in patterns for path in sorted(root.glob(pattern)) if _OURS.search(path.name)]
    found += [config.parent for config in root.glob("demo/demo.yaml")]
    return [path for path in found if path.is_dir() and not path.is_symlink()]


def size_of(entries: Iterable[Entry]) -> int:
    """Returns the entries' size on disk. A file that several of them share counts once."""
    return sum({inode: size for entry in entries for inode, size, _ in entry.files}.values())


def freed_by(entries: Iterable[Entry]) -> int:
    """Returns what removing the entries would free, without files that are linked from elsewhere."""
    found = Counter(file for entry in entries for file in entry.files)
    return sum(size for (_, size, links), count in found.items() if count >= links)


def remove(entry: Entry) -> bool:
    """Removes an entry unless a process holds it, and returns whether it did."""
    # Renamed first, so that nobody can find it half removed.
    doomed = entry.folder.with_name(f"{entry.folder.name[:40]}-{uuid.uuid4().hex}{PARTIAL}")
    try:
        descriptor = lock(entry.folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    if descriptor is not None:
        try:
            entry.folder.rename(doomed)
        finally:
            os.close(descriptor)
        with suppress(FileNotFoundError):  # another prune has taken over
            shutil.rmtree(doomed)
    return True


def _is_held(folder: Path) -> bool:
    try:
        if (descriptor := lock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)) is not None:
            os.close(descriptor)
    except BlockingIOError:
        return True
    return False


def _files(folder: Path) -> Iterator[tuple[int, int, int]]:
    for parent, _, names in os.walk(folder):
        for name in names:
            with suppress(FileNotFoundError):
                stat = os.lstat(os.path.join(parent, name))
                yield stat.st_ino, stat.st_blocks * _BLOCK, stat.st_nlink

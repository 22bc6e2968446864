"""Replacing the `hf://` locations in a config with local paths."""

import os
import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from subprocess import PIPE
from typing import Any

from tensorgate import locations
from tensorgate.cache.entries import ensure, entry_for
from tensorgate.errors import Key, LoadError
from tensorgate.fields import HUB_PREFIX, split_attribute
from tensorgate.runtime.processes.commands import last_line, run_child

_HUB_SETTINGS = ("HF_ENDPOINT", "HF_HOME", "HF_HUB_CACHE")
_LINK = "target"


async def localize(data: Any, key: Key = ()) -> Any:
    if isinstance(data, dict):
        return {name: await localize(value, (*key, name)) for name, value in data.items()}
    if isinstance(data, list):
        return [await localize(value, (*key, index)) for index, value in enumerate(data)]
    if not (isinstance(data, str) and data.startswith(HUB_PREFIX)):
        return data
    location, attribute = split_attribute(data)
    # The hub's own cache cannot tell whether it holds all of a folder without asking the hub. This link can.
    identity = repr([location, *map(os.environ.get, _HUB_SETTINGS)])
    folder = entry_for("hub", location.removeprefix(HUB_PREFIX), identity)
    await ensure(folder, partial(_download, location, key), proof=_LINK)
    path = os.readlink(folder / _LINK)
    return f"{path}:{attribute}" if attribute else path


async def fetch_beside(location: str, names: Sequence[str]) -> None:
    """Downloads the files that a model's file on the hub refers to. They land beside it."""
    if location.startswith(HUB_PREFIX) and not locations.ARCHIVE_SUFFIX.search(location):
        for name in names:
            await localize(f"{location.rpartition('/')[0]}/{name}", ("path",))


async def _download(location: str, key: Key, folder: Path) -> None:
    done = await run_child(sys.executable, "-m", locations.__name__, location, stdout=PIPE)
    if done.returncode:
        raise LoadError(f"cannot download {location}: {last_line(done.stdout)}", key)
    (folder / _LINK).symlink_to(os.path.abspath(last_line(done.stdout)))

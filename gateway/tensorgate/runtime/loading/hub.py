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
from tensorgate.runtime.loading import hub_download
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
    return await _fetch(data, key)


async def localize_model(location: str, backend: str | None) -> str:
    """Downloads a model's `path`. Of a folder, it takes only the files that a backend asks for."""
    if not location.startswith(HUB_PREFIX):
        return location
    is_file = Path(*location.removeprefix(HUB_PREFIX).split("/")[2:]).suffix
    return await _fetch(location, ("path",), *(() if is_file else [backend or ""]))


async def _fetch(text: str, key: Key, *backend: str) -> str:
    location, attribute = split_attribute(text)
    # The hub's own cache cannot tell whether it holds all of a folder without asking the hub. This link can.
    identity = repr([location, *backend, *map(os.environ.get, _HUB_SETTINGS)])
    folder = entry_for("hub", location.removeprefix(HUB_PREFIX), identity)
    await ensure(folder, partial(_download, [location, *backend], key), proof=_LINK)
    path = os.readlink(folder / _LINK)
    return f"{path}:{attribute}" if attribute else path


async def fetch_beside(location: str, names: Sequence[str]) -> None:
    """Downloads the files that a model's file on the hub refers to. They land beside it."""
    if location.startswith(HUB_PREFIX) and not locations.ARCHIVE_SUFFIX.search(location):
        for name in names:
            await localize(f"{location.rpartition('/')[0]}/{name}", ("path",))


async def _download(arguments: list[str], key: Key, folder: Path) -> None:
    done = await run_child(sys.executable, "-m", hub_download.__name__, *arguments, stdout=PIPE)
    if done.returncode:
        raise LoadError(f"cannot download {arguments[0]}: {last_line(done.stdout)}", key)
    (folder / _LINK).symlink_to(os.path.abspath(last_line(done.stdout)))

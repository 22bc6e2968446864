"""Replacing the `hf://` locations in a config with local paths."""

from __future__ import annotations

import asyncio
import sys
from typing import Any

from tensorgate import locations
from tensorgate.config.fields import HUB_PREFIX
from tensorgate.errors import Key, LoadError
from tensorgate.runtime.environments import finish_or_kill


async def localize(data: Any, key: Key = ()) -> Any:
    if isinstance(data, dict):
        return {name: await localize(value, (*key, name)) for name, value in data.items()}
    if isinstance(data, list):
        return [await localize(value, (*key, index)) for index, value in enumerate(data)]
    if not (isinstance(data, str) and data.startswith(HUB_PREFIX)):
        return data
    location, attribute = locations.split_attribute(data)
    command = (sys.executable, "-m", locations.__name__, location)
    process = await asyncio.create_subprocess_exec(*command, stdout=asyncio.subprocess.PIPE)
    last_line = (await finish_or_kill(process)).decode().strip().rpartition("\n")[2]
    if process.returncode:
        raise LoadError(f"cannot download {location}: {last_line}", key)
    return f"{last_line}:{attribute}" if attribute else last_line

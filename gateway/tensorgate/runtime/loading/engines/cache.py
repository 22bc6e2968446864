"""Where a model's conversion is kept, by what it was made from."""

import hashlib
import json
import platform
import subprocess
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from tensorgate.cache.entries import entry_for
from tensorgate.runner import ModelSource
from tensorgate.runtime.loading.model_files import digest_of

_LAYOUT = 3
_VERSIONS = "import sys, importlib.metadata as m; print(*map(m.version, sys.argv[1:]))"


def folder_for(source: ModelSource, files: list[Path], settings: Any) -> Path:
    """Returns a conversion's folder. Timings hold for one kind of CPU, so that is part of the key."""
    described = [
        _LAYOUT,
        settings,
        _cpu(),
        source.is_script and str(source.path),  # another copy of it may have other data beside it
        source.scheme,
        source.attribute,
        source.inputs,
        source.outputs,
        source.options,
    ]
    digest = hashlib.sha256(json.dumps(described, default=vars, sort_keys=True).encode())
    for file in files:
        digest.update(f"{file.name} {file.stat().st_size}".encode())
        with file.open("rb") as stream:
            hashlib.file_digest(stream, lambda: digest)
    return entry_for("engines", source.path.name, digest.hexdigest())


def digests_of(files: Iterable[str]) -> dict[str, str]:
    return {file: digest_of(Path(file)) for file in files if Path(file).is_file()}


def installed_version(python: str, package: str) -> str:
    return subprocess.run([python, "-c", _VERSIONS, package], capture_output=True, text=True).stdout.strip()


def _cpu() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    return next((line for line in lines if line.startswith("model name")), platform.machine())

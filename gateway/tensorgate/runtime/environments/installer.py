"""Running uv, which finds or downloads Pythons and installs packages."""

import os
import sys
from pathlib import Path
from subprocess import PIPE, CompletedProcess

from tensorgate.cache.entries import borrowed, entry_for
from tensorgate.errors import LoadError
from tensorgate.runtime.processes.commands import run_child

# uv's exit status where the packages conflict or do not build. A failure of the network gives 2.
_UNSATISFIABLE = 1


async def run_uv(cwd: Path, *arguments: str) -> bool:
    """Whether it succeeded. Its progress and its reasons go to the gateway's own stderr."""
    return (await _run(cwd, arguments, 2, None)).returncode == 0


class Unsatisfiable(Exception):
    """The packages cannot be installed together. The message is uv's."""


async def ask_uv(cwd: Path, *arguments: str) -> str:
    """Returns what uv prints. Raises `Unsatisfiable`, or `LoadError` for a failure that may pass."""
    done = await _run(cwd, ("--quiet", *arguments), PIPE, PIPE)
    if not done.returncode:
        return done.stdout.decode()
    reason = "".join(f"\n  | {line}" for line in done.stderr.decode(errors="replace").splitlines() if line)
    if done.returncode == _UNSATISFIABLE:
        raise Unsatisfiable(reason)
    raise LoadError(f"could not install its packages; uv says:{reason}", ["environment"])


async def _run(
    cwd: Path, arguments: tuple[str, ...], stdout: int, stderr: int | None
) -> CompletedProcess[bytes]:
    from uv import find_uv_bin

    # pyenv's shims answer for versions that are not active, and then fail; its real interpreters work.
    pyenv = Path(os.environ.get("PYENV_ROOT") or "~/.pyenv").expanduser()
    folders = [
        *sorted(pyenv.glob("versions/*/bin")),
        *map(Path, os.get_exec_path()),
        Path(sys.executable).parent,
    ]
    search = os.pathsep.join(str(folder) for folder in folders if folder.name != "shims")
    # Installed files are links to uv's downloads, so pruning frees their space only if it can remove both.
    with borrowed(entry_for("downloads", "uv", "")) as downloads:
        environ = {"UV_PYTHON_SEARCH_PATH": search, "UV_CACHE_DIR": str(downloads), **os.environ}
        return await run_child(find_uv_bin(), *arguments, cwd=cwd, stdout=stdout, stderr=stderr, env=environ)

"""Choosing, and where necessary building, the interpreter that a model's workers run in."""

from __future__ import annotations

import asyncio
import hashlib
import importlib.metadata
import logging
import os
import platform
import shutil
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from tensorgate.config.schema import EnvironmentConfig
from tensorgate.errors import LoadError
from tensorgate.locations import cache_folder
from tensorgate.plugin import Backend, ModelSource, Requirements

log = logging.getLogger(__name__)

_WORKER_PACKAGES = ("numpy", "ml-dtypes")


async def interpreter_for(backend: Backend, source: ModelSource, override: EnvironmentConfig) -> str:
    if override.python is not None:
        folder = Path(override.python)
        return str(folder / "bin" / "python" if folder.is_dir() else folder)
    if obstacle := backend.obstacle():
        raise LoadError(obstacle, ["backend"])
    return await interpreter_with(backend.name, backend.requirements_for(source), override.requirements)


async def interpreter_with(name: str, needs: Requirements, overrides: Sequence[str]) -> str:
    needs = replace(needs, packages=_merge(needs.packages, overrides))
    return sys.executable if fits_here(needs) else await build(name, needs)


def fits_here(needs: Requirements) -> bool:
    return _python_fits(needs) and all(map(_is_installed, needs.packages))


def folder_for(name: str, needs: Requirements) -> Path:
    python = platform.python_version() if _python_fits(needs) else needs.python
    identity = "\n".join([python, platform.machine(), *sorted(needs.packages)])
    return cache_folder() / "environments" / f"{name}-{hashlib.sha256(identity.encode()).hexdigest()[:12]}"


async def build(name: str, needs: Requirements) -> str:
    """The interpreter of a cached environment. It gets its final name only once it is whole."""
    folder = folder_for(name, needs)
    python = folder / "bin" / "python"
    if python.exists():
        return str(python)
    from filelock import AsyncFileLock

    partial = folder.with_suffix(".partial")
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        async with AsyncFileLock(folder.with_suffix(".lock")):
            if python.exists():
                return str(python)
            log.info("building the %s environment, once, in %s", name, folder)
            try:
                await _install(partial, needs)
                shutil.rmtree(folder, ignore_errors=True)  # its interpreter was uninstalled
                partial.rename(folder)
            finally:
                shutil.rmtree(partial, ignore_errors=True)
    except OSError as error:
        raise LoadError(f"cannot build an environment in {folder.parent}: {error.strerror}") from None
    return str(python)


async def _install(folder: Path, needs: Requirements) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    python = sys.executable if _python_fits(needs) else needs.python
    if not await run_uv(
        folder.parent, "venv", "--no-project", "--relocatable", "--python", python, str(folder)
    ):
        raise LoadError(
            f"no Python {needs.python} is installed, and none could be downloaded; install one "
            "(`uv python install`, pyenv or conda), or name an interpreter in `environment.python`",
            ["environment"],
        )
    packages = _merge(_WORKER_PACKAGES, needs.packages)
    install = (
        "pip",
        "install",
        "--compile-bytecode",
        "--python",
        str(folder),
        *needs.uv_options,
        "--",
        *packages,
    )
    if not await run_uv(folder.parent, *install):
        raise LoadError(
            f"could not install {', '.join(needs.packages)}; uv's reason is above", ["environment"]
        )


async def run_uv(cwd: Path, *arguments: str) -> bool:
    from uv import find_uv_bin

    # pyenv's shims answer for versions that are not active, and then fail; its real interpreters work.
    pyenv = Path(os.environ.get("PYENV_ROOT") or "~/.pyenv").expanduser()
    folders = [*map(str, sorted(pyenv.glob("versions/*/bin"))), *os.get_exec_path()]
    search = os.pathsep.join(folder for folder in folders if Path(folder).name != "shims")
    process = await asyncio.create_subprocess_exec(
        find_uv_bin(), *arguments, cwd=cwd, stdout=2, env={"UV_PYTHON_SEARCH_PATH": search, **os.environ}
    )
    await finish_or_kill(process)
    return process.returncode == 0


async def finish_or_kill(process: asyncio.subprocess.Process, stream: int = 0) -> bytes:
    """A child's output, or for `stream` 1 its errors. The child does not outlive a cancelled caller."""
    try:
        return (await process.communicate())[stream] or b""
    finally:
        if process.returncode is None:
            process.kill()
            await process.wait()


def _python_fits(needs: Requirements) -> bool:
    return SpecifierSet(needs.python).contains(platform.python_version(), prereleases=True)


def _is_installed(line: str) -> bool:
    try:
        wanted = Requirement(line)
        if wanted.marker and not wanted.marker.evaluate():
            return True
        version = importlib.metadata.version(wanted.name)
    except (InvalidRequirement, importlib.metadata.PackageNotFoundError):
        return False
    return not (wanted.url or wanted.extras) and wanted.specifier.contains(version, prereleases=True)


def _merge(defaults: Sequence[str], overrides: Sequence[str]) -> tuple[str, ...]:
    """An override replaces the default for the same package."""
    return tuple({_package_name(line): line for line in (*defaults, *overrides)}.values())


def _package_name(line: str) -> str:
    try:
        return canonicalize_name(Requirement(line).name)
    except InvalidRequirement:
        return line

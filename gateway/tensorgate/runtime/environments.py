"""Choosing, and where necessary building, the interpreter that a model's workers run in."""

from __future__ import annotations

import importlib.metadata
import logging
import os
import platform
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from tensorgate.cache.entries import borrowed, ensure, entry_for, hold_enclosing
from tensorgate.config.schema import EnvironmentConfig
from tensorgate.errors import LoadError
from tensorgate.plugin import Backend, ModelSource, Requirements
from tensorgate.runtime.children import run_child

log = logging.getLogger(__name__)

_WORKER_PACKAGES = ("numpy", "ml-dtypes")


async def interpreter_for(backend: Backend, source: ModelSource, override: EnvironmentConfig) -> str:
    if override.python is not None:
        folder = Path(override.python)
        hold_enclosing(folder)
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
    return entry_for("environments", name, identity)


async def build(name: str, needs: Requirements) -> str:
    """The interpreter of a cached environment. It is built again if its Python has been uninstalled."""
    folder = folder_for(name, needs)

    async def fill(partial: Path) -> None:
        log.info("building the %s environment, once, in %s", name, folder)
        await _install(partial, needs)

    return str(await ensure(folder, fill, proof="bin/python") / "bin" / "python")


async def _install(folder: Path, needs: Requirements) -> None:
    python = sys.executable if _python_fits(needs) else needs.python
    create = ("venv", "--quiet", "--no-project", "--relocatable", "--allow-existing")
    if not await run_uv(folder.parent, *create, "--python", python, str(folder)):
        raise LoadError(
            f"no Python {needs.python} is installed, and none could be downloaded; install one "
            "(`uv python install`, pyenv or conda), or name an interpreter in `environment.python`",
            ["environment"],
        )
    packages = _merge(_WORKER_PACKAGES, needs.packages)
    install = ("pip", "install", "--compile-bytecode", "--python", str(folder))
    if not await run_uv(folder.parent, *install, *needs.uv_options, "--", *packages):
        raise LoadError(
            f"could not install {', '.join(needs.packages)}; uv's reason is above", ["environment"]
        )


async def run_uv(cwd: Path, *arguments: str) -> bool:
    from uv import find_uv_bin

    # pyenv's shims answer for versions that are not active, and then fail; its real interpreters work.
    pyenv = Path(os.environ.get("PYENV_ROOT") or "~/.pyenv").expanduser()
    folders = [*map(str, sorted(pyenv.glob("versions/*/bin"))), *os.get_exec_path()]
    search = os.pathsep.join(folder for folder in folders if Path(folder).name != "shims")
    # Installed files are links to uv's downloads, so pruning frees their space only if it can remove both.
    with borrowed(entry_for("downloads", "uv", "")) as downloads:
        environ = {"UV_PYTHON_SEARCH_PATH": search, "UV_CACHE_DIR": str(downloads), **os.environ}
        return (await run_child(find_uv_bin(), *arguments, cwd=cwd, stdout=2, env=environ)).returncode == 0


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

"""Choosing, and where necessary building, the interpreter that a model's workers run in."""

import asyncio
import importlib.metadata
import json
import logging
import platform
import shutil
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from tensorgate.cache.entries import ensure, entry_for, hold_enclosing
from tensorgate.config.schema import EnvironmentConfig
from tensorgate.errors import LoadError
from tensorgate.plugin import Backend, ModelSource, Requirements
from tensorgate.registry import Registry
from tensorgate.runtime.environments.decoders import OLDEST_DECODING_MINOR, decoder_requirements
from tensorgate.runtime.environments.installer import Unsatisfiable, ask_uv, run_uv
from tensorgate.runtime.environments.pythons import best_minors, minors_in

log = logging.getLogger(__name__)

WORKER_PACKAGES = ("numpy", "ml-dtypes")


async def interpreter_for(backend: Backend, source: ModelSource, override: EnvironmentConfig) -> str:
    if interpreter := named_interpreter(override):
        hold_enclosing(Path(interpreter))
        return interpreter
    if obstacle := backend.obstacle():
        raise LoadError(obstacle, ["backend"])
    needs = await asyncio.to_thread(backend.requirements_for, source)
    if version := override.python_version:
        narrowed = f"{needs.python},=={version}.*".lstrip(",")
        if not minors_in(narrowed):
            fault = f"the {backend.name} backend runs on Python {needs.python}, not on {version}"
            raise LoadError(fault, ["environment", "python"])
        needs = replace(needs, python=narrowed)
    return await interpreter_with(backend.name, needs, override.requirements, not backend.runs_plain_code)


async def default_interpreter(backend: str) -> str:
    """Returns the interpreter of this backend's models, where their config asks for nothing else."""
    source = ModelSource(Path())
    found = Registry.discover(quiet=True).backend_for(backend, source)
    return await interpreter_for(found, source, EnvironmentConfig())


def named_interpreter(environment: EnvironmentConfig) -> str | None:
    """Returns the existing interpreter that a config names, if it names one."""
    if environment.python is None or environment.python_version:
        return None
    path = Path(environment.python)
    return str(path / "bin" / "python" if path.is_dir() else path)


async def interpreter_with(
    name: str, needs: Requirements, overrides: Sequence[str], decodes: bool = False
) -> str:
    needs = replace(needs, packages=_merge(needs.packages, overrides))
    return sys.executable if fits_here(needs) else await build(name, needs, decodes)


def fits_here(needs: Requirements) -> bool:
    return _python_fits(needs) and all(map(_is_installed, needs.packages))


def folder_for(name: str, needs: Requirements, decodes: bool) -> Path:
    """Returns an environment's folder, by all that is asked for, so that finding it needs no index."""
    packages = sorted(_merge(WORKER_PACKAGES, needs.packages))
    machine = [sys.version_info[:2], platform.machine()]
    identity = json.dumps([machine, needs.python, packages, needs.uv_options, _decoders(needs, decodes)])
    return entry_for("environments", name, identity)


async def build(name: str, needs: Requirements, decodes: bool = False) -> str:
    """Builds an environment, unless it is cached with its Python intact, and returns its interpreter.

    With `decodes`, it also gets the libraries that read bodies, if they fit beside its own packages.
    """
    folder = folder_for(name, needs, decodes)
    needs = replace(needs, packages=_merge(WORKER_PACKAGES, needs.packages))

    async def fill(partial: Path) -> None:
        log.info("building the %s environment, once, in %s", name, folder)
        await _install(partial, needs)
        if _decoders(needs, decodes):
            await _add_decoders(partial, needs)

    return str(await ensure(folder, fill, proof="bin/python") / "bin" / "python")


async def _install(folder: Path, needs: Requirements) -> None:
    requirements = folder / "requirements.txt"
    requirements.write_text("\n".join(needs.packages))
    minors = await best_minors(
        needs.python, requirements, [*map(package_name, needs.packages)], needs.uv_options
    )
    create = ("venv", "--quiet", "--no-project", "--relocatable", "--allow-existing", str(folder))
    wanted = needs.python if len(minors_in(needs.python)) == 1 else f"3.{minors[0]}"
    fault = (
        f"no Python {wanted} is installed, and none could be downloaded; install one "
        "(`uv python install`, pyenv or conda), or name an interpreter in `environment.python`"
    )
    for minor in minors:
        is_ours = minor == sys.version_info.minor and _python_fits(needs)
        python = sys.executable if is_ours else f"==3.{minor}.*,{needs.python}".rstrip(",")
        if not await run_uv(folder.parent, *create, "--python", python):
            continue
        if await run_uv(folder.parent, *_install_command(folder, needs), "--", *needs.packages):
            return
        fault = f"could not install {', '.join(needs.packages)}; uv's reason is above"
        for made in ("bin", "lib"):
            shutil.rmtree(folder / made)
    raise LoadError(fault, ["environment"])


def _install_command(folder: Path, needs: Requirements) -> tuple[str, ...]:
    return ("pip", "install", "--compile-bytecode", "--python", str(folder), *needs.uv_options)


def _decoders(needs: Requirements, decodes: bool) -> dict[str, str]:
    could_install = max(minors_in(needs.python), default=0) >= OLDEST_DECODING_MINOR
    return decoder_requirements() if decodes and could_install else {}


async def _add_decoders(folder: Path, needs: Requirements) -> None:
    """Installs the decoding libraries, if they fit beside the releases of the model's own packages."""
    decoders = decoder_requirements()
    frozen = (await ask_uv(folder.parent, "pip", "list", "--format=freeze", "--python", str(folder))).split()
    kept = [line for line in frozen if package_name(line) not in decoders]
    if any(line.startswith("opencv-") for line in kept):  # two builds would overwrite each other's files
        return
    constraints = folder / "constraints.txt"
    constraints.write_text("\n".join(kept))
    options = ("--constraints", str(constraints), *(f"--only-binary={name}" for name in decoders))
    try:
        await ask_uv(
            folder.parent,
            *_install_command(folder, needs),
            *options,
            "--",
            *needs.packages,
            *decoders.values(),
        )
    except Unsatisfiable as error:
        log.debug("the libraries that read bodies do not fit this environment:%s", error)


def _python_fits(needs: Requirements) -> bool:
    return SpecifierSet(needs.python).contains(platform.python_version(), prereleases=True)


def _is_installed(line: str) -> bool:
    try:
        wanted = Requirement(line)
        if wanted.marker and not wanted.marker.evaluate():
            return True
        version = importlib.metadata.version(wanted.name)
    except InvalidRequirement, importlib.metadata.PackageNotFoundError:
        return False
    return not (wanted.url or wanted.extras) and wanted.specifier.contains(version, prereleases=True)


def _merge(defaults: Sequence[str], overrides: Sequence[str]) -> tuple[str, ...]:
    """Joins two lists of requirements. An override replaces the default for the same package."""
    return tuple({package_name(line): line for line in (*defaults, *overrides)}.values())


def package_name(line: str) -> str:
    try:
        return canonicalize_name(Requirement(line).name)
    except InvalidRequirement:
        return line

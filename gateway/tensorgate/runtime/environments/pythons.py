"""Finding the newest Python on which a set of packages installs."""

import sys
import tomllib
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from tensorgate.config.schema import OLDEST_WORKER_MINOR
from tensorgate.errors import LoadError
from tensorgate.runtime.environments.installer import Unsatisfiable, ask_uv

_OWN_MINOR = sys.version_info.minor
_MINORS = range(OLDEST_WORKER_MINOR, _OWN_MINOR + 6)


@dataclass(frozen=True)
class _Resolution:
    """What would be installed on one Python."""

    minor: int
    versions: dict[str, Version]
    """The versions of the packages that were asked for by name."""
    source_builds: int

    def is_behind(self, other: _Resolution) -> bool:
        """Whether uv fell back to an ancient release or a stub, as it does where a build is missing."""
        shared = self.versions.keys() & other.versions.keys()
        return other.minor < self.minor and any(self.versions[name] < other.versions[name] for name in shared)


def minors_in(specifier: str) -> list[int]:
    """Returns the N of each Python 3.N that the specifier admits, newest first."""
    admitted = SpecifierSet(specifier)
    return [n for n in reversed(_MINORS) if any(f"3.{n}.{patch}" in admitted for patch in range(40))]


async def best_minors(
    specifier: str, requirements: Path, names: Collection[str], options: Sequence[str]
) -> list[int]:
    """Returns the Pythons that best suit a file of requirements, newest first. `names` are its packages.

    One newer than the gateway's own is a last resort, since the gateway's libraries may not install there.
    """
    minors = minors_in(specifier)
    if not minors:
        raise LoadError(f"no Python from 3.{OLDEST_WORKER_MINOR} on is {specifier}", ["environment"])
    if len(minors) == 1:
        return minors
    usual, newer = [n for n in minors if n <= _OWN_MINOR], [n for n in minors if n > _OWN_MINOR]
    found: list[_Resolution] = []
    reasons: dict[int, str] = {}
    for minor in (*usual, *newer[-1:]):
        if minor in usual or not found:
            try:
                found.append(await _resolve(minor, requirements, names, options))
            except Unsatisfiable as error:
                reasons[minor] = str(error)
    if not found:
        first, reason = next(iter(reasons.items()))
        raise LoadError(
            f"no Python from 3.{min(reasons)} to 3.{max(reasons)} can install its packages; "
            f"for 3.{first}, uv says:{reason}",
            ["environment"],
        )
    current = [one for one in found if not any(map(one.is_behind, found))]
    fewest = min(one.source_builds for one in current)
    return [one.minor for one in current if one.source_builds == fewest]


async def _resolve(
    minor: int, requirements: Path, names: Collection[str], options: Sequence[str]
) -> _Resolution:
    """Asks uv what it would install on one Python, which need not be installed for that."""
    target = ("--no-python-downloads", "--python-version", f"3.{minor}", "--format", "pylock.toml")
    lock = await ask_uv(requirements.parent, "pip", "compile", *target, *options, str(requirements))
    packages = tomllib.loads(lock)["packages"]
    return _Resolution(
        minor,
        {
            one["name"]: Version(one["version"])
            for one in packages
            if one["name"] in names and "version" in one
        },
        sum("wheels" not in one for one in packages),
    )

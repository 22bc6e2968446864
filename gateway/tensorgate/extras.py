"""What to tell someone who uses a feature whose packages are not installed."""

import shlex
import sys
from functools import cache
from importlib.metadata import PackageNotFoundError, requires, version

from packaging.requirements import Requirement


def missing_extra(extra: str, feature: str) -> str | None:
    """Returns what to install if an extra is missing. It names the packages, which is right anywhere."""
    if not (missing := _missing("tensorgate", extra)):
        return None
    from uv import find_uv_bin  # an environment that uv has made has no pip

    command = [find_uv_bin(), "pip", "install", "--python", sys.executable, *missing]
    return f"{feature} needs tensorgate's extra `{extra}`: {shlex.join(command)}"


@cache
def _missing(package: str, extra: str) -> list[str]:
    listed = map(Requirement, requires(package) or ())
    wanted = (item for item in listed if item.marker and item.marker.evaluate({"extra": extra}))
    return [str(item).partition(";")[0] for item in wanted if not _is_installed(item)]


def _is_installed(requirement: Requirement) -> bool:
    try:
        version(requirement.name)
    except PackageNotFoundError:
        return False
    return not any(_missing(requirement.name, extra) for extra in requirement.extras)

"""The libraries that turn bodies into tensors, and whether a model's own workers can use them."""

import importlib.metadata
import pkgutil
import sys
from collections.abc import Mapping
from contextlib import suppress
from functools import cache

from packaging.requirements import Requirement

from tensorgate.interface.interface import Interface

OLDEST_DECODING_MINOR = 11

_NUMPY = "numpy>=2.4"
_LIBRARIES = (
    *("opencv-python-headless", "orjson", "pillow", "pillow-heif", "protobuf", "pybase64", "pydantic"),
    *("pydantic-core", "pysimdjson", "python-multipart", "simplejpeg", "tokenizers"),
    *("pyclipper", "pycocotools", "python-bidi"),  # for the steps that come with our backends
)


@cache
def decoder_requirements() -> dict[str, str]:
    """Pins each library to the gateway's own release, so that a picture gives one tensor anywhere."""
    pins = {"numpy": _NUMPY}
    for name in _LIBRARIES:
        with suppress(importlib.metadata.PackageNotFoundError):  # protobuf comes with the extra `grpc`
            pins[name] = f"{name}=={importlib.metadata.version(name)}"
    return pins


def step_locations(interface: Interface) -> dict[str, str]:
    """Returns the class of each of its steps, as `module:name`."""
    return {name: f"{step.__module__}:{step.__qualname__}" for name, step in interface.step_classes.items()}


def obstacle_to_decoding(
    interface: Interface, python: str, runner: str, installed: Mapping[str, str]
) -> str | None:
    """Returns why a worker in `python`, which has these versions, cannot decode bodies itself."""
    is_ours = python == sys.executable
    lent = ("tensorgate.steps.", f"{runner.partition('.')[0]}.steps.")  # a worker has its runner's package
    if interface.has_user_code and not is_ours:
        return "a step of your own runs in the gateway's interpreter"
    for name, location in step_locations(interface).items():
        if not (location.startswith(lent) or (is_ours and _is_importable(interface, name))):
            return f"the step {name} comes from a plugin"
    for name, line in decoder_requirements().items():
        if name not in installed or not Requirement(line).specifier.contains(
            installed[name], prereleases=True
        ):
            return f"its environment lacks {line}"
    return None


def _is_importable(interface: Interface, step: str) -> bool:
    """Whether a worker could import a step's class, which a plugin may have made in a function."""
    try:
        return pkgutil.resolve_name(step_locations(interface)[step]) is interface.step_classes[step]
    except ValueError, ImportError, AttributeError:
        return False

"""Wording the config line that a model needs when one of its imports fails."""

import importlib.metadata
import json
import re
import shlex
import sys
from collections.abc import Sequence

from tensorgate.config.schema import EnvironmentConfig
from tensorgate.plugin import Backend, ModelSource
from tensorgate.runtime.environments.interpreters import WORKER_PACKAGES, named_interpreter, package_name

# Modules whose package has another name.
_PACKAGES = {
    "bs4": ["beautifulsoup4"],
    "cv2": ["opencv-python-headless"],
    "dateutil": ["python-dateutil"],
    "faiss": ["faiss-cpu"],
    "fitz": ["pymupdf"],
    "google": ["protobuf"],
    "google.protobuf": ["protobuf"],
    "paddle": ["paddlepaddle", "setuptools"],  # it needs setuptools, and does not say so
    "PIL": ["pillow"],
    "pkg_resources": ["setuptools<81"],
    "skimage": ["scikit-image"],
    "sklearn": ["scikit-learn"],
    "yaml": ["pyyaml"],
}
# Modules that have left the standard library, by the last Python that has them.
_LAST_PYTHON = {
    "3.11": "asynchat asyncore distutils imp smtpd",
    "3.12": "aifc audioop cgi cgitb chunk crypt imghdr lib2to3 pipes sndhdr sunau telnetlib uu xdrlib",
}


def advise(backend: Backend, source: ModelSource, environment: EnvironmentConfig, module: str) -> str:
    """Returns what to do so that the model's workers can import `module`."""
    top = module.partition(".")[0]
    listed, version = environment.requirements, environment.python_version
    if older := next((last for last, names in _LAST_PYTHON.items() if top in names.split()), None):
        return f"Python {older} is the last that has it, so give the model this line: {_line(older, listed)}"
    packages = _packages_of(module if module in _PACKAGES else top)
    if module != top and module not in _PACKAGES:
        pinned = f"{packages[0]}==VERSION"
        others = [line for line in listed if package_name(line) != package_name(pinned)]
        return f"name a release of {packages[0]} that has it: {_line(version, [*others, pinned])}"
    if interpreter := named_interpreter(environment):
        return f"install it with: {shlex.join([interpreter, '-m', 'pip', 'install', *packages])}"
    have = {*map(package_name, (*listed, *backend.requirements.packages, *WORKER_PACKAGES))}
    if not (added := [line for line in packages if package_name(line) not in have]):
        return "add the package that holds it to `environment.requirements`"
    # A first requirement takes the model out of the gateway's interpreter, and away from what that has.
    if backend.runs_plain_code and not listed:
        further = (line for name in _imported_by(source) for line in _packages_of(name))
        added += [line for line in further if package_name(line) not in have]
    return f"give the model this line: {_line(version, list(dict.fromkeys([*listed, *added])))}"


def _packages_of(module: str) -> list[str]:
    known = _PACKAGES.get(module) or importlib.metadata.packages_distributions().get(module, [])[:1]
    return known or [module.replace("_", "-")]


def _imported_by(source: ModelSource) -> list[str]:
    """Returns the outside modules that a model's scripts import as they load."""
    scripts = [file for file in source.files() if file.suffix == ".py"]
    own = {"tensorgate", *(name for file in scripts for name in (file.stem, file.parent.name))}
    text = "\n".join(file.read_text(errors="replace") for file in scripts)
    names = re.findall(r"(?m)^(?:from (?=[\w.]+ import )|import )(\w+)", text)
    return [name for name in names if name not in own and name not in sys.stdlib_module_names]


def _line(python: str | None, requirements: Sequence[str]) -> str:
    items = (line if re.fullmatch(r"[\w.=<>-]+", line) else json.dumps(line) for line in requirements)
    keys = [f'python: "{python}"'] * bool(python) + [f"requirements: [{', '.join(items)}]"] * bool(
        requirements
    )
    return f"environment: {{{', '.join(keys)}}}"

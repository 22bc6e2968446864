"""Imports run one way, and code that runs beside a framework imports only what is there."""

import ast
import asyncio
import re
import subprocess
import sys
import tomllib
from collections import defaultdict
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise

import pytest

from support import ROOT
from tensorgate import plugin, runner, steps
from tensorgate.config.schema import OLDEST_WORKER_MINOR
from tensorgate.plugin import Requirements
from tensorgate.runtime.environments.decoders import OLDEST_DECODING_MINOR
from tensorgate.runtime.environments.interpreters import build

GATEWAY = ROOT / "gateway" / "tensorgate"


def imported_by(file):
    """Full names, wherever in the file the import stands."""
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{file} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


@pytest.fixture(scope="module")
def imports():
    modules = {".".join(f.relative_to(GATEWAY).with_suffix("").parts): f for f in GATEWAY.rglob("*.py")}
    return {(module, name) for module, file in modules.items() for name in imported_by(file)}


@pytest.fixture(scope="module")
def uses(imports):
    """Each module with each other package of the gateway that it imports."""
    pairs = {(module, name.split(".")[1]) for module, name in imports if name.startswith("tensorgate.")}
    return {(module, package) for module, package in pairs if package != module.partition(".")[0]}


def test_packages_form_no_cycle(uses):
    graph = defaultdict(lambda: defaultdict(list))
    for module, package in sorted(uses):
        graph[module.partition(".")[0]][package].append(module)
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        cycle = error.args[1]
        steps = (f"{graph[user][used]} import {used}" for used, user in pairwise(cycle))
        pytest.fail("; ".join(steps))


RUNTIME_LAYERS = ("catalog", "loading", "routing", "dispatch", "scheduling", "environments", "processes")


def test_the_runtimes_folders_import_only_those_after_them(imports):
    pairs = {
        (module.split(".")[1], name.split(".")[2])
        for module, name in imports
        if module.startswith("runtime.") and name.startswith("tensorgate.runtime.")
    }
    assert {folder.name for folder in (GATEWAY / "runtime").glob("[!_]*/")} == {*RUNTIME_LAYERS}
    place = RUNTIME_LAYERS.index
    assert {
        pair for pair in pairs if {*pair} <= {*RUNTIME_LAYERS} and place(pair[0]) > place(pair[1])
    } == set()


def test_the_gateway_imports_no_backend_and_no_framework(imports):
    frameworks = ("tensorgate_", "paddle", "oneflow", "onnx", "openvino")
    found = {module for module, name in imports if name.startswith(frameworks)}
    assert {module for module in found if not module.startswith("demo.scripts.")} == set()


WORKER_TIER = (
    "__init__.py",
    "errors.py",
    "records.py",
    "runner.py",
    "tuning.py",
    "tensors",
    "usercode",
    "worker",
)
DECODING_TIER = ("fields.py", "limits.py", "contract", "formats", "interface", "pictures", "steps")
WORKER_LIBRARIES = {"numpy", "ml_dtypes"}
DECODING_LIBRARIES = {
    *("PIL", "cv2", "google", "orjson", "pillow_heif", "pybase64", "pydantic", "pydantic_core"),
    *("python_multipart", "simdjson", "simplejpeg", "tifffile", "tokenizers"),
    *("bidi", "pyclipper", "pycocotools", "pypdfium2"),
}
FRAMEWORKS = {
    "flowvision",
    "oneflow",
    "oneflow_onnx",
    "onnx",
    "onnxruntime",
    "openvino",
    "paddle",
    "paddle2onnx",
    *("timm", "torch", "transformers", "joblib", "lightgbm", "pandas", "skops", "xgboost"),
}
# The parts of the plugins that run only in the gateway's interpreter. Their `steps` are of the decoding tier.
GATEWAY_HALVES = {"plugin.py", "cuda.py", "exports", "ocr", "paddlex_api", "apis", "configs"}
PLUGINS_STEPS = list(ROOT.glob("[bp]*s/*/tensorgate_*/steps/*.py"))


def files_of(tier):
    paths = [GATEWAY / name for name in tier]
    return [file for path in paths for file in (path.rglob("*.py") if path.is_dir() else [path])]


def runner_files():
    files = (
        file for folder in ("backends", "plugins") for file in (ROOT / folder).glob("*/tensorgate_*/**/*.py")
    )
    return [file for file in files if not {*file.relative_to(ROOT).parts} & {*GATEWAY_HALVES, "steps"}]


def decoding_files():
    return [*files_of(DECODING_TIER), *PLUGINS_STEPS]


def package_root(file):
    return next(folder for folder in file.parents if folder.name.startswith("tensorgate")).parent


def module_of(file):
    return ".".join(file.relative_to(package_root(file)).with_suffix("").parts).removesuffix(".__init__")


def strays(files, below, libraries):
    """The imports of `files` that are not of themselves, of `below`, of Python or of `libraries`."""
    modules = {module_of(file) for file in (*files, *below)}
    return {
        (module_of(file), name)
        for file in files
        for name in imported_by(file)
        if name.partition(".")[0] not in {*sys.stdlib_module_names, *libraries}
        and not {name, name.rpartition(".")[0]} & (modules - {"tensorgate"})
        and name not in ("tensorgate.BadInput", "tensorgate.LoadError")
    }


def test_the_worker_tier_imports_only_numpy():
    # The client is imported when it is first asked for, which no worker does.
    lazy = {("tensorgate", f"tensorgate.client{name}") for name in ("", ".Client", ".AsyncClient")}
    assert strays(files_of(WORKER_TIER), [], WORKER_LIBRARIES) == lazy


def test_the_runners_import_only_the_worker_tier_and_their_frameworks():
    libraries = {*WORKER_LIBRARIES, *FRAMEWORKS, "google", "safetensors"}
    assert strays(runner_files(), files_of(WORKER_TIER), libraries) == set()


def test_our_backends_use_only_the_public_api():
    public = {f"{module.__name__}.{name}" for module in (plugin, runner, steps) for name in module.__all__}
    files = [file for folder in ("backends", "plugins") for file in (ROOT / folder).rglob("*.py")]
    used = {
        (file.name, name)
        for file in files
        for name in imported_by(file)
        if name.split(".")[0] == "tensorgate"
    }
    assert len(used) > 100
    assert {(file, name) for file, name in used if name not in public} == set()


def test_the_public_api_is_documented():
    page = (ROOT / "docs" / "plugins.md").read_text()
    assert [
        name
        for name in (*plugin.__all__, *runner.__all__, *steps.__all__)
        if not re.search(rf"\b{name}\b", page)
    ] == []


def test_the_decoding_tier_imports_only_the_worker_tier_and_the_decoders():
    assert strays(decoding_files(), files_of(WORKER_TIER), WORKER_LIBRARIES | DECODING_LIBRARIES) == set()


def test_ruff_holds_each_tier_to_its_oldest_python():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["ruff"]["per-file-target-version"]
    found = {}
    for pattern, version in listed.items():
        for name in subprocess.check_output(
            ["bash", "-O", "globstar", "-c", f"echo {pattern}"], cwd=ROOT
        ).split():
            found[ROOT / name.decode()] = version
    assert {found.get(file) for file in (*files_of(WORKER_TIER), *runner_files())} == {
        f"py3{OLDEST_WORKER_MINOR}"
    }
    assert {found.get(file) for file in decoding_files()} == {f"py3{OLDEST_DECODING_MINOR}"}


def import_all(python, minor, files):
    """Imports each file in an interpreter that has no tensorgate installed."""
    script = (
        f"import importlib, sys; assert sys.version_info[:2] == (3, {minor});"
        f"sys.path += {sorted({str(GATEWAY.parent), *(str(package_root(file)) for file in files)})};"
        "list(map(importlib.import_module, sys.argv[1:]))"
    )
    done = subprocess.run(
        [python, "-IB", "-c", script, *map(module_of, files)], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr


def test_the_worker_tier_and_the_runners_import_on_their_oldest_python(oneflow_python):
    # OneFlow's environment is that Python, with the oldest numpy. It lacks only the other frameworks.
    needs_others = (
        "tensorgate_onnx.",
        "tensorgate_openvino.",
        "tensorgate_oneflow.conversion",
        "tensorgate_torch.",
        "tensorgate_hub.",
    )
    others = [file for file in runner_files() if module_of(file).startswith(needs_others)]
    for file in others:
        subprocess.run(
            [oneflow_python, "-c", "import ast, sys; ast.parse(sys.stdin.read())"],
            input=file.read_bytes(),
            check=True,
        )
    files = [file for file in (*files_of(WORKER_TIER), *runner_files()) if file not in others]
    import_all(oneflow_python, OLDEST_WORKER_MINOR, files)


def test_the_decoding_tier_imports_on_its_oldest_python():
    python = asyncio.run(
        build("decoding", Requirements(python=f"==3.{OLDEST_DECODING_MINOR}.*"), decodes=True)
    )
    import_all(python, OLDEST_DECODING_MINOR, decoding_files())

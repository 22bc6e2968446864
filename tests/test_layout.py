"""Imports between the gateway's packages run one way."""

import ast
from collections import defaultdict
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise

import pytest

from support import ROOT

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


def test_the_gateway_imports_no_backend_and_no_framework(imports):
    frameworks = ("tensorgate_", "paddle", "oneflow", "onnx", "openvino")
    found = {module for module, name in imports if name.startswith(frameworks)}
    assert {module for module in found if not module.startswith("demo.scripts.")} == set()

"""Coverage-guided fuzzing of the targets in targets.py."""

import ast
import os
import platform
import re
import subprocess
import sys
from pathlib import Path

import pytest

from support import ROOT
from support.soak import LONG, SEED, report

ATHERIS = "atheris==3.1.0"
# Read, not imported: the targets change process-wide limits, and must first be imported under atheris.
TARGETS = [
    node.name
    for node in ast.parse(Path(__file__).with_name("targets.py").read_text()).body
    if isinstance(node, ast.FunctionDef) and node.decorator_list
]


@pytest.fixture(scope="module")
def results(request, package_files, demo, tmp_path_factory):
    folder = tmp_path_factory.mktemp("fuzz")
    chosen = [item.callspec.id for item in request.session.items if item.module is request.module]
    path = os.pathsep.join(
        map(str, [ROOT / "tests", package_files(ATHERIS, python=platform.python_version())])
    )
    flags = [f"-seed={SEED}", "-max_total_time=30" if LONG else "-runs=1000"]
    subprocess.run(
        [sys.executable, "-m", "fuzz.engine", folder, demo / "housing", " ".join(chosen), *flags],
        env={**os.environ, "PYTHONPATH": path, "PYTHONHASHSEED": "0"},
        check=True,
    )
    return folder


@pytest.mark.timeout(1800)
@pytest.mark.parametrize("target", TARGETS)
def test_any_input_is_read_rightly_or_refused_in_words(results, target):
    folder = results / target
    log = (folder / "log").read_text(errors="replace")
    assert (folder / "status").read_text() == "0", log[-3000:]
    assert not "\n".join(file.read_text() for file in folder.glob("finding-*.txt")), f"inputs are in {folder}"
    report(f"fuzzing {target}", inputs=re.search(r"number_of_executed_units: (\d+)", log)[1])

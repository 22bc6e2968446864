"""plugins/example, installed as an outsider would install it, beside a wheel of the gateway."""

import re
import shutil
import subprocess
import sys

import numpy as np
import psutil
import pytest
from uv import find_uv_bin

from support import ROOT, gateway

EXAMPLE = ROOT / "plugins" / "example"


def uv(*arguments):
    subprocess.run([find_uv_bin(), "--quiet", *arguments], check=True)


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clean")
    uv("build", "--wheel", ROOT, "--out-dir", folder / "dist")
    uv("venv", "--no-project", "--python", sys.executable, folder / "venv")
    uv("pip", "install", "--python", folder / "venv", *folder.glob("dist/*.whl"))
    return folder / "venv"


@pytest.fixture
def install(environment, tmp_path, monkeypatch):
    """Installs the example, with a change to its plugin.py, and makes that environment's the command."""
    monkeypatch.setattr(gateway, "COMMAND", str(environment / "bin" / "tensorgate"))
    np.savez(tmp_path / "line.linear.npz", weight=[[1.0], [10.0]], bias=[100.0])

    def install(old="", new=""):
        plugin = shutil.copytree(EXAMPLE, tmp_path / "copy") / "tensorgate_linear" / "plugin.py"
        assert old in plugin.read_text()
        plugin.write_text(plugin.read_text().replace(old, new))
        uv(
            "pip",
            "install",
            "--python",
            environment,
            "--reinstall-package",
            "tensorgate-linear",
            tmp_path / "copy",
        )
        return gateway.run("backends").stdout

    return install


def test_it_appears_and_serves(install, serve, tmp_path):
    assert re.search(r"linear +tensorgate-linear +yes, in the gateway's interpreter", install())
    assert serve(tmp_path / "line.linear.npz").predict("line.linear", [1, 2]) == {"y": [[121]]}


@pytest.mark.soak
def test_conflicting_requirements_get_an_environment(install, serve, tmp_path):
    install('("numpy",)', '("numpy==1.26.4",)')
    served = serve(tmp_path / "line.linear.npz")
    assert served.predict("line.linear", [1, 2]) == {"y": [[121]]}
    python = psutil.Process(served.describe("line.linear")["workers"][0]).cmdline()[0]
    assert subprocess.check_output([python, "-c", "import numpy; print(numpy.__version__)"]) == b"1.26.4\n"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('name = "linear"', 'name = "paddle"', "the backend name 'paddle' already belongs to tensorgate"),
        ("TENSORGATE_API = 1", "TENSORGATE_API = 2", "built for plugin API 2, and this tensorgate has 1"),
        ("TENSORGATE_API = 1", "import absent", "No module named 'absent'"),
    ],
)
def test_a_broken_plugin_is_reported_and_skipped(install, old, new, message):
    listed = install(old, new)
    assert message in listed
    assert re.search(r"paddle +tensorgate +yes", listed)


@pytest.mark.soak
def test_the_base_install_builds_an_environment_for_paddle(install, serve, paddle_zoo):
    with np.load(paddle_zoo / "pir/linear.npz") as recorded:
        found = serve(paddle_zoo / "pir/linear").only("linear", recorded["x"])
        np.testing.assert_allclose(found, recorded["out0"], rtol=1e-4)


def test_the_tutorial_shows_the_whole_plugin_in_under_60_lines():
    texts = [file.read_text() for pattern in ("*.toml", "*/*.py") for file in EXAMPLE.glob(pattern)]
    assert sum(text.count("\n") for text in texts) < 60
    assert all(text in (ROOT / "docs" / "plugins.md").read_text() for text in texts)

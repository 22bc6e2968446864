"""The project, installed outside the checkout from a wheel and from a git URL."""

import asyncio
import json
import re
import shlex
import shutil
import subprocess
import sys
import zipfile
from functools import cache
from pathlib import Path
from urllib.parse import urljoin

import numpy as np
import psutil
import pytest
from PIL import Image

from support import ROOT, gateway
from support.gateway import plain, run, write_config
from support.pages import shell_lines
from support.pictures import encoded
from tensorgate.runtime.environments.installer import run_uv

DOUBLE = {"models": {"double": plain("double")}}


def uv(*arguments):
    assert asyncio.run(run_uv(Path.cwd(), "--quiet", *map(str, arguments)))


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """Built by way of the source distribution, so that a file which that lacks is missed here too."""
    folder = tmp_path_factory.mktemp("dist")
    uv("build", ROOT, "--out-dir", folder)
    return next(folder.glob("*.whl"))


@pytest.fixture(scope="module")
def environments(wheel, tmp_path_factory):
    @cache
    def make(purpose):
        folder = tmp_path_factory.mktemp(purpose) / "venv"
        uv("venv", "--no-project", "--python", sys.executable, folder)
        uv("pip", "install", "--python", folder, wheel)
        return folder

    return make


@pytest.fixture
def install(environments, tmp_path, monkeypatch):
    """Makes a base install's `tensorgate` the command that the test runs, from an empty folder."""

    def install(purpose="base"):
        folder = environments(purpose)
        monkeypatch.setattr(gateway, "COMMAND", str(folder / "bin" / "tensorgate"))
        monkeypatch.chdir(tmp_path)
        return folder

    return install


def test_the_wheel_holds_every_file_of_its_packages(wheel):
    with zipfile.ZipFile(wheel) as archive:
        shipped = {name for name in archive.namelist() if ".dist-info/" not in name}
    parents = [ROOT / "gateway", *ROOT.glob("backends/*"), *ROOT.glob("plugins/*")]
    files = [(file, parent) for parent in parents if parent.name != "example" for file in parent.rglob("*")]
    assert shipped == {
        str(file.relative_to(parent)) for file, parent in files if file.is_file() and file.suffix != ".pyc"
    }


def test_the_base_install_has_no_framework_and_stays_small(install):
    folder = install()
    names = {path.name for path in folder.glob("lib/*/site-packages/*")}
    assert "tensorgate" in names
    assert not names & {
        "paddle",
        "oneflow",
        "onnx",
        "onnxruntime",
        "openvino",
        "grpc",
        "ray",
        "opentelemetry",
    }
    files = (file for file in folder.rglob("*") if file.is_file() and file.suffix != ".pyc")
    assert sum(file.lstat().st_size for file in files) < 480e6


@pytest.fixture
def git_url(tmp_path):
    """Of a repository with the files as they are now, committed or not."""
    git = ["git", "--git-dir", tmp_path / "clone.git", "--work-tree", ROOT]
    subprocess.run(["git", "init", "--quiet", "--bare", tmp_path / "clone.git"], check=True)
    subprocess.run([*git, "add", "--all"], cwd=ROOT, check=True)
    author = ["-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
    subprocess.run([*git, *author, "commit", "--quiet", "--message", "All files"], cwd=ROOT, check=True)
    return f"git+file://localhost{tmp_path}/clone.git"


@pytest.mark.parametrize("origin", ["git+", ".whl"])
@pytest.mark.soak
def test_the_documented_install_runs_the_demo_with_both_frameworks_and_the_console(
    origin, wheel, git_url, serve, demo, tmp_path, monkeypatch
):
    lines = [line for line in shell_lines("docs/commands.md") if line.startswith("uv tool install")]
    _, *words, source = shlex.split(next(line for line in lines if origin in line), comments=True)
    source = re.sub(r"git\+\S+", git_url, source).replace(f"dist/{wheel.name}", str(wheel))
    folder = tmp_path / "tools"
    monkeypatch.setenv("UV_TOOL_DIR", str(folder))
    monkeypatch.setenv("UV_TOOL_BIN_DIR", str(tmp_path / "bin"))
    monkeypatch.setattr(gateway, "COMMAND", str(tmp_path / "bin" / "tensorgate"))
    monkeypatch.chdir(tmp_path)
    uv(*words, source)
    shutil.copytree(demo / "digits", tmp_path / "demo" / "digits")  # the one that is slow to train
    served = serve(None, "--dir", tmp_path / "demo", command="demo")
    photo = (tmp_path / "demo" / "coffee.png").read_bytes()
    for name, library in (("resnet-paddle", "libpaddle"), ("resnet-oneflow", "liboneflow")):
        assert served.predict(name, content=photo)["label"][0][0] == "espresso"
        worker = psutil.Process(served.describe(name)["workers"][0])
        assert library in Path(f"/proc/{worker.pid}/maps").read_text()
        assert "/environments/" in worker.cmdline()[0]
        assert str(folder) in worker.cmdline()[-1]
    assert served.describe("resnet-paddle")["decoding"]["in_worker"]

    page = served.http.get("/ui", follow_redirects=True)
    assert page.headers["content-type"].startswith("text/html")
    waiting, fetched = [page], set()
    while waiting:
        reply = waiting.pop()
        for link in re.findall(
            r"""(?:src=|href=|from |import )["']([^"':]+\.(?:js|css|svg))["']""", reply.text
        ):
            if (url := urljoin(str(reply.url), link)) not in fetched:
                fetched.add(url)
                waiting.append(served.http.get(url).raise_for_status())
    assert {Path(url).suffix for url in fetched} >= {".js", ".css"}


def test_a_missing_extra_is_named_with_a_command_that_installs_it(install, serve, tmp_path):
    install(purpose="extras")
    config = write_config(tmp_path, DOUBLE)
    for flags, extra in ((["--ray", "auto"], "ray"), (["--grpc-port", 0], "grpc")):
        refused = run("serve", config, "--port", 0, *flags, timeout=120)
        assert refused.returncode == 1
        assert "Traceback" not in refused.stderr
        command = re.search(rf"needs tensorgate's extra `{extra}`: (.*uv pip install .*)", refused.stderr)[1]
    subprocess.run(command, shell=True, check=True)
    assert serve(config, "--grpc-port", 0).grpc_address


def test_the_base_install_serves_numbers_pictures_and_text(install, serve, tmp_path):
    install()
    (tmp_path / "vocab.txt").write_text("[PAD]\n[UNK]\n[CLS]\n[SEP]\na\ncat\n##s\n")
    picture = {"dtype": "uint8", "shape": ["batch", 2, 2, 3], "layout": "NHWC", "image": {"color": "bgr"}}
    pairs = {"text": {"tokenizer": "vocab.txt", "pairs": True, "length": 8}, "feeds": {"ids": "x"}}
    models = {
        "picture": plain("echo", inputs={"x": {**picture, "steps": [{"resize": 2}]}}, outputs=None),
        "text": plain("echo", inputs={"text": pairs}, outputs=None),
    }
    served = serve(write_config(tmp_path, {"models": DOUBLE["models"] | models}))

    printed = run("predict", "double", "1,2,3,4", "--jsonl", "--url", served.url).stdout
    assert json.loads(printed)["outputs"] == {"y": [[2, 4, 6, 8]]}
    assert "expected shape [batch, 4]" in served.refusal("double", [1, 2, 3])
    file = encoded(Image.new("RGB", (40, 30), (10, 20, 30)))
    assert served.only("picture", content=file).tolist() == [[[[30, 20, 10]] * 2] * 2]
    assert served.predict("text", [["A cats", "[SEP]"], ["a", "cat"], ["a " * 9, "cat " * 7]]) == {
        "y": [[2, 4, 5, 3, 1, 1, 1, 3], [2, 4, 3, 5, 3, 0, 0, 0], [2, 4, 4, 4, 3, 5, 5, 3]],
        "truncated": [True, False, True],
    }
    assert served.stop() == 0
    assert "Traceback" not in served.log


@pytest.mark.soak
def test_after_check_serving_needs_no_network_and_writes_no_cache(paddle_zoo, tmp_path, monkeypatch):
    if not (shutil.which("unshare") and shutil.which("ip")):
        pytest.skip("needs unshare and ip")
    monkeypatch.setenv("TENSORGATE_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "cache" / "huggingface"))
    for number, model in (("1", "linear"), ("2", "cnn")):
        shutil.copytree(paddle_zoo / "pdmodel" / model, tmp_path / "versions" / number)
    shutil.make_archive(tmp_path / "packed", "zip", paddle_zoo / "pdmodel" / "linear")
    (tmp_path / "width.py").write_text(
        "import json, pathlib, six\n"
        "def predict(x, folder):\n"
        "    facts = json.loads(pathlib.Path(folder, 'config.json').read_text())\n"
        "    return x + facts['word_embedding_dimension']\n"
    )
    text = {"text": {"tokenizer": "google-bert/bert-base-uncased"}, "feeds": {"ids": "x"}}
    models = {
        "converted": {"path": "versions", "engine": "openvino"},
        "packed": {"path": "packed.zip", "load": "on_demand"},
        "text": plain("echo", inputs={"text": text}, outputs=None, load="on_demand"),
        "width": plain("", shape=("batch", 1), path="width.py:predict", load="on_demand")
        | {"environment": {"requirements": ["six==1.15.0"]}}
        | {"options": {"folder": "hf://sentence-transformers/all-MiniLM-L6-v2/1_Pooling"}},
    }
    config = write_config(tmp_path, {"models": models})
    checked = run("check", config)
    assert checked.returncode == 0, checked.stderr

    recorded = dict(np.load(paddle_zoo / "pdmodel" / "linear.npz"))
    requests = {
        "/models/converted/versions/1/predict": recorded["x"].tolist(),
        "/models/packed/predict": recorded["x"].tolist(),
        "/models/text/predict": "hello",
        "/models/width/predict": [0],
    }
    isolated = ["unshare", "--map-root-user", "--net", "--mount", sys.executable, "-m", "support.offline"]
    output = subprocess.check_output([*isolated, config, json.dumps(requests)], cwd=ROOT / "tests", text=True)
    log, _, last_line = output.strip().rpartition("\n")
    found = json.loads(last_line)
    assert (found["interfaces"], found["attempted"]) == (["lo"], False)
    assert not re.search("building|converting|ERROR", log)
    older, packed, tokens, width = (next(iter(r["outputs"].values())) for r in found["replies"].values())
    np.testing.assert_allclose([older, packed], [recorded["out0"]] * 2, rtol=1e-4, atol=1e-4)
    assert (tokens, width) == ([[101, 7592, 102]], [[384]])


def test_check_reports_an_older_version_that_cannot_load(paddle_zoo, tmp_path):
    for number in ("1", "2"):
        shutil.copytree(paddle_zoo / "pdmodel" / "linear", tmp_path / "linear" / number)
    next(tmp_path.glob("linear/1/*.pdiparams")).write_bytes(b"")
    assert "version 1: " in gateway.load_faults(tmp_path, {"linear": "linear"})["linear"]

"""Each model gets the Python that it needs, and reads its bodies there where it can."""

import asyncio
import hashlib
import platform
import re
import subprocess
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from ruamel.yaml import YAML

from support.gateway import load_faults, npy, plain, run, wait_until
from support.pages import blocks
from support.pictures import encoded
from tensorgate.config.document import ConfigError, Document
from tensorgate.config.loader import load_config
from tensorgate.errors import LoadError
from tensorgate.plugin import Requirements
from tensorgate.registry import Registry
from tensorgate.runtime.environments import decoders, interpreters
from tensorgate.runtime.environments.pythons import best_minors

OWN = sys.version_info.minor


def environment_in(folder, text):
    (folder / "config.yaml").write_text(f"models: {{m: {{path: m.py, environment: {text}}}}}")
    return load_config(Document.read(folder / "config.yaml"), Registry()).models["m"].environment


@pytest.mark.parametrize(
    ("written", "version"),
    [('"3.12"', "3.12"), ("3.12", "3.12"), ("3.10", "3.10"), ("3.12.1", "3.12.1"), ("Python3.11", "3.11")],
)
def test_a_version_is_read_as_people_type_it(tmp_path, written, version):
    environment = environment_in(tmp_path, f"{{python: {written}, requirements: six}}")
    assert environment.python_version == version
    assert type(environment).model_validate(environment.model_dump(mode="json")) == environment


def test_an_environment_whose_folder_is_named_like_a_version_stays_a_path(tmp_path):
    (tmp_path / "3.12" / "bin").mkdir(parents=True)
    (tmp_path / "3.12" / "bin" / "python").touch()
    assert environment_in(tmp_path, '{python: "3.12"}').python == str(tmp_path / "3.12")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("{python: 3.9}", "needs Python 3.10 or later"),
        ("{python: 2.7}", "needs Python 3.10 or later"),
        ("{python: 3}", "such as"),
        ("{python: venv, requirements: six}", "not added to an existing"),
    ],
)
def test_a_python_that_cannot_work_is_a_fault(tmp_path, text, cause):
    with pytest.raises(ConfigError, match=cause):
        environment_in(tmp_path, text)


def best(folder, *packages, options=()):
    (folder / "requirements.txt").write_text("\n".join(packages))
    names = list(map(interpreters.package_name, packages))
    return asyncio.run(best_minors(">=3.10", folder / "requirements.txt", names, options))[0]


@pytest.mark.parametrize(
    ("packages", "minor"),
    [
        (["six"], OWN),
        (["paddlepaddle==3.3.1", "setuptools"], 13),
        (["numpy==1.26.4"], 12),  # newer ones would compile it
        (["numpy==1.26.4", "jieba==0.42.1"], 12),  # which has no wheel for any
        (["paddle2onnx<=2.1.0"], 12),  # newer ones get 0.9.2
        (["oneflow<=0.9.0"], 10),  # newer ones get a stub
    ],
)
def test_requirements_pick_the_newest_python_that_has_their_builds(tmp_path, packages, minor):
    assert best(tmp_path, *packages) == minor


def test_a_python_newer_than_the_gateways_is_taken_where_no_other_will_do(tmp_path):
    with zipfile.ZipFile(tmp_path / f"late-1-cp3{OWN + 1}-none-any.whl", "w") as wheel:
        wheel.writestr("late-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: late\nVersion: 1\n")
    options = ("--no-index", "--find-links", str(tmp_path))
    assert best(tmp_path, "late", options=options) == OWN + 1
    with pytest.raises(LoadError, match=r"(?s)no Python from 3.10 to .* can install.*late==2"):
        best(tmp_path, "late==2", options=options)


def test_the_cache_key_holds_all_that_is_installed(monkeypatch):
    needs = Requirements(("six",))
    keys = [interpreters.folder_for("x", needs, decodes) for decodes in (False, True)]
    for changed in (replace(needs, python="<3.13"), replace(needs, uv_options=("--no-index",))):
        keys.append(interpreters.folder_for("x", changed, True))
    monkeypatch.setitem(decoders.decoder_requirements(), "pillow", "pillow==1")
    keys.append(interpreters.folder_for("x", needs, True))
    monkeypatch.setattr(interpreters, "WORKER_PACKAGES", ("numpy",))
    keys.append(interpreters.folder_for("x", needs, True))
    assert len(set(keys)) == 6


def test_an_environment_of_release_0_2_is_not_mistaken_for_one_of_ours(tmp_path, monkeypatch):
    monkeypatch.setenv("TENSORGATE_CACHE", str(tmp_path))
    for python in (platform.python_version(), ">=3.10,<3.14"):
        identity = "\n".join(
            [python, platform.machine(), "paddlepaddle>=3.3,<3.4", "safetensors", "setuptools"]
        )
        folder = tmp_path / "environments" / f"paddle-{hashlib.sha256(identity.encode()).hexdigest()[:12]}"
        (folder / "bin").mkdir(parents=True)
        (folder / "bin" / "python").symlink_to(sys.executable)
    assert re.search(r"paddle +tensorgate +yes, in an environment built at first use", run("backends").stdout)
    assert run("cache", "prune", "environments").returncode == 0
    assert not list(tmp_path.glob("environments/paddle-*/"))


@pytest.mark.soak
def test_a_model_that_fails_on_an_import_is_told_a_line_that_works(serve, tmp_path):
    (tmp_path / "model.py").write_text(
        "import paddle\nimport click\ndef predict(x):\n    return paddle.to_tensor(x).square().numpy()\n"
    )
    entry = plain("", path=tmp_path / "model.py")
    line = re.search(r"line 1: .* this line: (.*)", load_faults(tmp_path, {"m": entry})["m"])[1]
    assert line == "environment: {requirements: [paddlepaddle, setuptools, click]}"
    gateway = serve({"models": {"m": entry | YAML(typ="safe").load(line)}})
    assert gateway.predict("m", [1, 2, 3, 4]) == {"y": [[1, 4, 9, 16]]}
    assert gateway.describe("m")["python"].startswith("3.13.")


def test_each_kind_of_failed_import_gets_its_own_advice(tmp_path):
    def entry(name, text, **settings):
        (tmp_path / f"{name}.py").write_text(text)
        return plain("", path=tmp_path / f"{name}.py", **settings)

    (tmp_path / "step.py").write_text("import absent\n")
    stepped = {"x": {"dtype": "float32", "shape": ["batch", 4], "steps": ["step.py:f"]}}
    models = {
        "listed": entry("listed", "import sklearn", environment={"python": "3.12", "requirements": "six"}),
        "lazy": entry("lazy", "def predict(x):\n    import skimage\n", outputs=None),
        "removed": entry("removed", "import imp"),
        "part": entry("part", "import numpy.absent"),
        "named": entry("named", "import sklearn", environment={"python": sys.executable}),
        "step": plain("double", inputs=stepped),
    }
    faults = load_faults(tmp_path, models)
    assert 'environment: {python: "3.12", requirements: [six, scikit-learn]}' in faults["listed"]
    assert "environment: {requirements: [scikit-image]}" in faults["lazy"]
    assert 'environment: {python: "3.11"}' in faults["removed"]
    assert "a release of numpy that has it" in faults["part"]
    assert f"{sys.executable} -m pip install scikit-learn" in faults["named"]
    assert "'absent' is missing; steps run in the gateway's interpreter" in faults["step"]


def test_an_import_that_fails_during_a_request_is_explained_in_the_log(serve, tmp_path):
    (tmp_path / "late.py").write_text("def predict(x):\n    import sklearn\n")
    gateway = serve({"models": {"late": plain("", path=tmp_path / "late.py")}})
    assert "ModuleNotFoundError" in gateway.refusal("late", [1, 2, 3, 4], 500)
    gateway.wait_for_log(re.escape("environment: {requirements: [scikit-learn]}"))


def test_a_version_that_the_backend_cannot_use_is_refused(paddle_zoo, tmp_path):
    entry = {"path": paddle_zoo / "pir/linear", "environment": {"python": "3.14"}}
    assert "runs on Python >=3.10,<3.14, not on 3.14" in load_faults(tmp_path, {"m": entry})["m"]


PICTURE = {"image": {"image": "rgb", "steps": [{"resize": [224, 224]}, {"scale": "1/255"}]}}


def codec_workers(gateway):
    return [child for child in gateway.children() if "CodecService" in child.cmdline()[-1]]


@pytest.fixture(scope="module")
def photo(demo):
    return encoded(Image.open(demo / "coffee.png"), "JPEG")


@pytest.fixture(scope="module")
def scores(serve_for_module, demo, photo):
    """As codec workers read the photo, since the model's numpy is too old for the decoders."""
    entry = {
        "path": demo / "resnet-paddle",
        "inputs": PICTURE,
        "environment": {"requirements": "numpy==1.26.4"},
    }
    gateway = serve_for_module({"models": {"m": entry}})
    facts = gateway.describe("m")
    assert facts["python"].startswith("3.12.")
    assert facts["decoding"] == {"in_worker": False, "reason": "its environment lacks numpy>=2.4"}
    found = gateway.only("m", content=photo)
    assert codec_workers(gateway)
    return found


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"replicas": 1},
        {"replicas": 2},
        {"environment": {"python": "3.11"}},
    ],
)
@pytest.mark.soak
def test_paddles_own_workers_read_photos_and_large_tensors(serve, demo, photo, scores, settings):
    gateway = serve({"models": {"m": {"path": demo / "resnet-paddle", "inputs": PICTURE, **settings}}})
    facts = gateway.describe("m")
    assert facts["python"].startswith("3.11." if "environment" in settings else "3.13.")
    assert facts["decoding"] == {"in_worker": True, "reason": None}
    np.testing.assert_allclose(gateway.only("m", content=photo), scores, atol=1e-4)
    tensor = np.random.default_rng(0).random((1, 3, 224, 224), "f")
    as_json = gateway.only("m", {"image": {"data": tensor, "raw": True}})
    np.testing.assert_allclose(
        as_json, gateway.only("m", content=npy(tensor), params={"raw": "true"}), atol=1e-4
    )
    assert "expected" in gateway.refusal("m", {"image": {"data": tensor[..., 1:], "raw": True}})
    assert not codec_workers(gateway)


@pytest.mark.soak
def test_a_fixed_fleet_with_a_backlog_gets_help_from_codec_workers(serve, demo, photo, scores):
    gateway = serve({"models": {"m": {"path": demo / "resnet-paddle", "inputs": PICTURE, "replicas": 1}}})

    def has_read_a_photo():
        for found in pool.map(lambda _: gateway.only("m", content=photo), range(8)):
            np.testing.assert_allclose(found, scores, atol=1e-4)
        return any(
            "simplejpeg" in Path(f"/proc/{one.pid}/maps").read_text() for one in codec_workers(gateway)
        )

    with ThreadPoolExecutor(8) as pool:
        wait_until(has_read_a_photo)


@pytest.mark.soak
def test_a_users_step_keeps_the_gateways_packages(serve, demo, photo, scores, tmp_path):
    (tmp_path / "step.py").write_text("import starlette\ndef same(picture):\n    return picture\n")
    inputs = {
        "image": {**PICTURE["image"], "steps": [f"{tmp_path}/step.py:same", *PICTURE["image"]["steps"]]}
    }
    gateway = serve({"models": {"m": {"path": demo / "resnet-paddle", "inputs": inputs}}})
    assert "a step of your own" in gateway.describe("m")["decoding"]["reason"]
    np.testing.assert_allclose(gateway.only("m", content=photo), scores, atol=1e-4)


@pytest.mark.parametrize("package", ["pillow==12.0.0", "opencv-python==4.13.0.90"])
def test_the_decoders_never_displace_a_models_own_packages(package):
    python = asyncio.run(interpreters.build("decoding", Requirements((package,)), decodes=True))
    listed = subprocess.check_output([python, "-c", _LIST], text=True).lower().split()
    assert package in listed
    assert not any(line.startswith(("opencv-python-headless", "simplejpeg")) for line in listed)


_LIST = "import importlib.metadata as m; print(*(f'{d.name}=={d.version}' for d in m.distributions()))"


@pytest.mark.parametrize("minor", [10, OWN + 1])
@pytest.mark.soak
def test_the_documented_call_from_another_python(serve, demo, photo, minor, tmp_path):
    create = ("venv", "--quiet", "--no-project", "--python", f"3.{minor}", str(tmp_path / "venv"))
    assert asyncio.run(interpreters.run_uv(tmp_path, *create))
    outputs = {"scores": {"steps": [{"classify": {"labels": demo / "imagenet.txt"}}]}}
    gateway = serve(
        {"models": {"classify": {"path": demo / "resnet-paddle", "inputs": PICTURE, "outputs": outputs}}}
    )
    (tmp_path / "cat.jpg").write_bytes(photo)
    script = blocks("docs/client.md", "python")[1].replace(":8000", f":{gateway.port}")
    printed = subprocess.check_output([tmp_path / "venv/bin/python", "-c", script], cwd=tmp_path, text=True)
    assert printed == f"{gateway.predict('classify', content=photo)['label']}\n"

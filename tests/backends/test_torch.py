"""PyTorch models in each form, against what PyTorch answers."""

import asyncio
import subprocess
import zipfile

import numpy as np
import pytest

from support import MODELS
from support.gateway import load_faults
from tensorgate.plugin import ModelSource
from tensorgate.runtime.environments.interpreters import build, default_interpreter
from tensorgate.testing import BackendConformance, Case
from tensorgate_torch.plugin import TorchBackend

pytestmark = pytest.mark.soak

SCRIPT = MODELS / "torch_modules.py"
PICTURES = {"x": {"dtype": "float32", "shape": ["batch", 3, 8, 9]}}
WORDS = {
    "ids": {"dtype": "int64", "shape": ["batch", "n"]},
    "weights": {"dtype": "float32", "shape": ["batch", "n"]},
}


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("torch")
    subprocess.run([asyncio.run(default_interpreter("torch")), SCRIPT, folder], check=True)
    return folder


def arrays(file):
    with np.load(file) as archive:
        return dict(archive)


def assert_answers(gateway, folder, *names):
    recorded = arrays(folder / "cnn.npz")
    for name in names:
        for rows in ([0], [2, 1, 0]):
            np.testing.assert_allclose(
                gateway.only(name, recorded["x"][rows]), recorded["output"][rows], atol=1e-5
            )


def test_programs_and_modules(serve, saved):
    models = {
        "fixed": saved / "fixed.pt2",
        "checkpoint": {"path": f"{SCRIPT}:cnn", "weights": saved / "checkpoint.pth", "inputs": PICTURES},
        "program": saved / "words.pt2",
        "tied": {"path": f"{SCRIPT}:Words", "weights": saved / "words.safetensors", "inputs": WORDS},
    }
    gateway = serve({"models": models})
    assert_answers(gateway, saved, "fixed", "checkpoint")
    words = arrays(saved / "words.npz")
    logits = words.pop("logits")
    for name in ("program", "tied"):
        np.testing.assert_allclose(gateway.predict(name, words)["logits"], logits, atol=1e-5)
        for word in (-1, 50):
            assert "outside its table" in gateway.refusal(name, {"ids": [[word, 1]], "weights": [[1, 1]]})
    assert "other sizes" in gateway.refusal("program", {"ids": [[1] * 21], "weights": [[1] * 21]})


def test_what_would_answer_wrongly_or_run_code_is_refused(saved, tmp_path):
    module = {"path": f"{SCRIPT}:cnn", "inputs": PICTURES}
    models = {
        "training": saved / "training.pt2",
        "random": module | {"backend": "torch"},
        "wider": module | {"weights": saved / "cnn.safetensors", "options": {"width": 9}},
        "runs": module | {"weights": saved / "runs.pth"},
        "weights": saved / "checkpoint.pth",
    }
    faults = load_faults(tmp_path, models)
    assert "training mode" in faults["training"]
    assert "random values" in faults["random"]
    assert "the model needs [9, 3, 3, 3]" in faults["wider"]
    assert "could run code" in faults["runs"]
    assert not (saved / "ran").exists()
    assert "as `weights`" in faults["weights"]


def test_torchscript_gets_a_release_that_loads_it(serve, tmp_path):
    with zipfile.ZipFile(tmp_path / "any.pt", "w") as archive:
        archive.writestr("any/constants.pkl", "")
    needs = TorchBackend().requirements_for(ModelSource(tmp_path / "any.pt"))
    subprocess.run([asyncio.run(build("torch", needs, decodes=True)), SCRIPT, tmp_path], check=True)
    models = {
        "traced": {"path": tmp_path / "traced.pt", "inputs": PICTURES},
        "scripted": {"path": tmp_path / "scripted.pt", "inputs": PICTURES},
    }
    assert_answers(serve({"models": models}), tmp_path, *models)
    assert "training mode" in load_faults(tmp_path, {"training": tmp_path / "training.pt"})["training"]


def test_an_engine_runs_a_program_and_a_module(serve, saved):
    module = {"path": f"{SCRIPT}:cnn", "weights": saved / "cnn.safetensors", "inputs": PICTURES}
    gateway = serve(
        {"defaults": {"engine": "onnxruntime"}, "models": {"program": saved / "cnn.pt2", "module": module}}
    )
    assert_answers(gateway, saved, "program", "module")
    assert gateway.describe("module")["engine"]["name"] == "onnxruntime"


@pytest.fixture(scope="class")
def case(saved):
    recorded = arrays(saved / "cnn.npz")
    entry = {"path": saved / "cnn.pt2", "inputs": {"x": {}}}
    return Case(entry, {"x": recorded["x"]}, {"output": recorded["output"]})


class TestTorch(BackendConformance):
    pass

"""Every backend of ours under the kit that outsiders get."""

import subprocess

import numpy as np
import onnxruntime
import pytest
from huggingface_hub import hf_hub_download

from support import MODELS
from support.gateway import plain
from tensorgate.testing import BackendConformance, Case

MINILM = "Xenova/all-MiniLM-L6-v2"


@pytest.fixture(scope="module")
def minilm():
    ids = np.random.default_rng(0).integers(1000, 9000, (3, 7))
    inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": ids % 2}
    path = hf_hub_download(MINILM, "onnx/model.onnx")
    return path, inputs, {"last_hidden_state": onnxruntime.InferenceSession(path).run(None, inputs)[0]}


@pytest.fixture(scope="class")
def case(request):
    return request.cls.make(request.getfixturevalue)


class TestPython(BackendConformance):
    def make(fixture):
        rows = np.arange(12, dtype="float32").reshape(3, 4)
        return Case(plain("double", batch=True), {"x": rows}, {"y": rows * 2})


class TestPaddle(BackendConformance):
    def make(fixture):
        with np.load(fixture("paddle_zoo") / "pir/cnn.npz") as recorded:
            entry = {"path": fixture("paddle_zoo") / "pir/cnn", "outputs": {"y": {}}}
            return Case(entry, {"x": recorded["x"]}, {"y": recorded["out0"]})


class TestOneFlow(BackendConformance):
    def make(fixture):
        folder, script = fixture("tmp_path_factory").mktemp("oneflow"), MODELS / "oneflow_modules.py"
        subprocess.run([fixture("oneflow_python"), script, folder], check=True, cwd=folder)
        inputs = {"x": {"dtype": "float32", "shape": ["batch", 3, 8, 9]}}
        with np.load(folder / "cnn.npz") as recorded:
            entry = {"path": f"{script}:cnn", "weights": folder / "cnn", "inputs": inputs}
            return Case(entry, {"x": recorded["x"]}, {"output": recorded["out"]})


class TestOnnx(BackendConformance):
    def make(fixture):
        path, *tensors = fixture("minilm")
        return Case({"path": path}, *tensors)


class TestOpenVino(BackendConformance):
    def make(fixture):
        path, *tensors = fixture("minilm")
        return Case({"path": path, "backend": "openvino"}, *tensors)


@pytest.mark.parametrize("backend", ["onnx", "openvino"])
def test_a_hub_model_takes_text_and_refuses_ids_outside_its_table(serve, backend, tmp_path):
    entry = {
        "path": f"hf://{MINILM}/onnx/model.onnx",
        "backend": backend,
        "inputs": {"text": {"text": MINILM}},
    }
    outputs = {"embedding": {"steps": ["mean_pool", "l2_norm"]}}
    gateway = serve({"models": {"embed": {**entry, "outputs": outputs}}})
    cat, kitten, tax = np.array(
        gateway.predict("embed", ["a cat", "a kitten", "income tax law"])["embedding"]
    )
    assert cat @ kitten > 0.7 > 0.2 > cat @ tax
    for word in (-30523, 30522):
        raw = {"input_ids": [[word]], "attention_mask": [[1]], "token_type_ids": [[0]]}
        assert f"{word} is outside the range -30522 to 30521" in gateway.refusal("embed", raw)
    for uneven in ([[1, 1]], [[1, 1, 1]] * 2):
        raw = {"input_ids": [[1, 2, 3]], "attention_mask": uneven, "token_type_ids": [[0, 0, 0]]}
        assert "axis '" in gateway.refusal("embed", raw)

"""Real OneFlow Modules and Graphs. Expected values were computed by OneFlow, run directly."""

import pickle
import shutil
import subprocess

import numpy as np
import pytest

from support import MODELS
from support.gateway import load_faults, npy

SCRIPT = MODELS / "oneflow_modules.py"
IDS = {"dtype": "int64", "shape": ["batch", "length"]}


def entry(name, weights, shape=("batch", 3, "h", "w"), dtype="float32", **settings):
    inputs = {"x": {"dtype": dtype, "shape": shape}}
    return {"path": f"{SCRIPT}:{name}", "weights": weights, "inputs": inputs, **settings}


@pytest.fixture(scope="module")
def zoo(oneflow_python, tmp_path_factory):
    folder = tmp_path_factory.mktemp("oneflow")
    subprocess.run([oneflow_python, SCRIPT, folder], check=True, cwd=folder)
    return folder


@pytest.fixture(scope="module")
def gateway(serve_for_module, zoo):
    models = {
        "linear": entry("linear", zoo / "linear.safetensors", ["batch", 4]),
        "linear-uint8": entry("linear", zoo / "linear-weights.npz", ["batch", 4], "uint8"),
        "cnn": entry("cnn", zoo / "cnn"),
        "cnn-float64": entry("cnn", zoo / "cnn", dtype="float64"),
        "cnn-graph": entry("CnnGraph", zoo / "cnn.safetensors"),
        "cnn-saved": zoo / "saved-graph",
        "words": entry("Words", zoo / "words", inputs={"kinds": IDS, "ids": IDS}),
        "shifted": entry("Shifted", zoo / "shifted", inputs={"ids": IDS}),
    }
    return serve_for_module({"models": models})


def recorded(zoo, name):
    with np.load(zoo / f"{name.partition('-')[0]}.npz") as arrays:
        inputs = dict(arrays)
    return inputs, inputs.pop("out")


@pytest.mark.parametrize("name", ["linear", "linear-uint8", "cnn", "cnn-float64", "cnn-graph", "cnn-saved"])
@pytest.mark.parametrize("dtype", ["float32", "uint8", "int64", ">f8"])
def test_answers_equal_oneflows_for_any_dtype_order_and_row_count(gateway, zoo, name, dtype):
    inputs, expected = recorded(zoo, name)
    for rows in (5, 1, 2):
        sent = npy(np.asfortranarray(inputs["x"][:rows].astype(dtype)))
        np.testing.assert_allclose(gateway.only(name, content=sent), expected[:rows], rtol=1e-4, atol=1e-4)


def test_the_first_convolution_gives_the_layout(gateway, zoo):
    inputs, expected = recorded(zoo, "cnn")
    np.testing.assert_allclose(gateway.only("cnn", inputs["x"].transpose(0, 2, 3, 1)), expected, atol=1e-4)


def test_a_graph_class_takes_other_picture_sizes_and_a_saved_graph_refuses_them(gateway):
    other = np.ones((1, 3, 12, 7))
    np.testing.assert_allclose(gateway.only("cnn-graph", other), gateway.only("cnn", other))
    assert "expected shape [batch, 3, 8, 9]" in gateway.refusal("cnn-saved", other)


def test_each_id_is_held_to_its_own_table(gateway, zoo):
    inputs, expected = recorded(zoo, "words")
    np.testing.assert_allclose(gateway.only("words", inputs), expected, atol=1e-5)
    assert "input 'ids': 50 is outside" in gateway.refusal("words", {"ids": [[50]], "kinds": [[0]]})
    assert "input 'kinds': 2 is outside" in gateway.refusal("words", {"ids": [[2]], "kinds": [[2]]})


def test_an_id_that_leaves_the_table_inside_the_model_is_refused(gateway):
    assert gateway.post("shifted", [[39]]).status_code == 200
    assert "outside a table of 50 rows" in gateway.refusal("shifted", [[40]])


class Payload:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (self.path, "w")


def test_wrong_weights_fail_the_load_by_name(zoo, tmp_path):
    (tmp_path / "cut.safetensors").write_bytes((zoo / "linear.safetensors").read_bytes()[:-8])
    trap = shutil.copytree(zoo / "linear", tmp_path / "trap")
    (trap / "pickled_data").write_bytes(pickle.dumps({"data": Payload(str(tmp_path / "ran"))}))
    models = {
        "none": entry("linear", None, ["batch", 4]),
        "other": entry("linear", zoo / "cnn.safetensors", ["batch", 4]),
        "size": entry("linear", zoo / "linear", ["batch", 4], options={"outputs": 3}),
        "cut": entry("linear", tmp_path / "cut.safetensors", ["batch", 4]),
        "trap": entry("linear", trap, ["batch", 4]),
        "gpu": entry("linear", zoo / "linear", ["batch", 4], device="gpu:99"),
    }
    faults = load_faults(tmp_path, models)
    assert "left at random values" in faults["none"]
    assert "cnn.safetensors has no 'weight'" in faults["other"]
    assert "holds 'weight' as [2, 4], and the model needs [3, 4]" in faults["size"]
    assert "cut.safetensors is truncated" in faults["cut"]
    assert "io.open" in faults["trap"]
    assert not (tmp_path / "ran").exists()
    assert "there is no gpu:99" in faults["gpu"]


@pytest.mark.soak
def test_a_flowvision_model_by_name(serve, demo):
    steps = [{"resize": {"shorter": 256}}, {"center_crop": 224}, {"scale": "1/255"}]
    steps += [{"normalize": {"mean": [0.485, 0.456, 0.406], "std": [0.229, 0.224, 0.225]}}]
    model = {"path": "flowvision://resnet18", "weights": demo / "resnet18.safetensors"}
    gateway = serve({"models": {"resnet": {**model, "inputs": {"image": {"image": "rgb", "steps": steps}}}}})
    assert gateway.only("resnet", content=(demo / "chelsea.png").read_bytes()).argmax() == 285

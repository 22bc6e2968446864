import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import psutil
import pytest

from support import MODELS
from support.gateway import load_faults, plain, run, wait_until, write_config
from support.onnx_models import save_onnx
from tensorgate.locations import cache_folder


@pytest.fixture(scope="module")
def fresh_cache(tmp_path_factory):
    """No earlier conversions, and the environments that have been built."""
    folder = tmp_path_factory.mktemp("cache")
    (cache_folder() / "environments").mkdir(parents=True, exist_ok=True)
    (folder / "environments").symlink_to(cache_folder() / "environments")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TENSORGATE_CACHE", str(folder))
        yield folder


def libraries(pid):
    return Path(f"/proc/{pid}/maps").read_text()


@pytest.mark.parametrize(
    ("engine", "model"),
    [pytest.param("onnxruntime", "pir/cnn", marks=pytest.mark.soak), ("openvino", "pdmodel/cnn")],
)
def test_a_converted_model_keeps_its_contract_and_its_answers(serve, paddle_zoo, fresh_cache, engine, model):
    config = {"models": {"cnn": {"path": paddle_zoo / model, "engine": engine}}}
    assert "converting" in serve(config).log
    gateway = serve(config)
    facts = gateway.describe("cnn")
    assert "converting" not in gateway.log
    assert "libpaddle" not in libraries(facts["workers"][0])
    assert (facts["backend"], facts["engine"]["name"]) == ("paddle", engine)
    assert facts["engine"]["difference"] < 1e-3
    assert facts["engine"]["speed_up"].keys() == {"one_row", "batch"}
    with np.load(paddle_zoo / f"{model}.npz") as recorded:
        found = gateway.only("cnn", recorded["x"].transpose(0, 2, 3, 1))
        np.testing.assert_allclose(found, recorded["out0"], rtol=1e-4, atol=1e-2)
    if engine == "onnxruntime":
        assert (
            sum(p.memory_info().rss for p in (psutil.Process(gateway.process.pid), *gateway.children()))
            < 200e6
        )


def test_new_weights_are_converted_anew(serve, paddle_zoo, fresh_cache, tmp_path):
    folder = shutil.copytree(paddle_zoo / "pdmodel/linear", tmp_path / "linear")
    config, params = (
        {"models": {"linear": {"path": folder, "engine": "openvino"}}},
        folder / "inference.pdiparams",
    )
    before = serve(config).only("linear", [1] * 13)
    params.write_bytes(params.read_bytes()[:-4] + np.float32(1000).tobytes())
    assert serve(config).only("linear", [1] * 13) - before > 990


@pytest.mark.soak
def test_auto_moves_the_oneflow_resnet_and_keeps_its_answer(serve, demo, fresh_cache):
    steps = [{"resize": [224, 224]}, {"scale": "1/255"}]
    inputs = {"image": {"dtype": "float32", "shape": ["batch", 3, 224, 224], "image": "rgb", "steps": steps}}
    entry = {"path": demo / "resnet.py", "weights": demo / "resnet18.safetensors", "inputs": inputs}
    gateway = serve({"models": {"own": entry, "auto": {**entry, "engine": "auto"}}})
    files = [("image", (demo / name).read_bytes()) for name in ("chelsea.png", "coffee.png", "seven.pgm")]
    assert gateway.describe("auto")["engine"]["name"] in ("onnxruntime", "openvino")
    np.testing.assert_allclose(gateway.only("auto", files=files), gateway.only("own", files=files), atol=1e-4)


def test_auto_stays_on_the_framework_and_says_why(serve, paddle_zoo, fresh_cache):
    gateway = serve({"models": {"words": {"path": paddle_zoo / "pdmodel/sequences", "engine": "auto"}}})
    engine = gateway.describe("words")["engine"]
    assert engine["name"] == "paddle"
    assert "sequence tensors" in engine["passed_over"]["onnxruntime"]


@pytest.mark.soak
def test_a_named_engine_that_does_not_match_fails_the_load(paddle_zoo, oneflow_python, fresh_cache, tmp_path):
    inputs = {"x": {"dtype": "float32", "shape": ["batch", 4]}}
    models = {
        "traced": {
            "path": f"{MODELS}/oneflow_modules.py:CountsRows",
            "inputs": inputs,
            "engine": "onnxruntime",
        },
        "python": plain("echo", engine="openvino"),
        "typo": {"path": paddle_zoo / "pir/cnn", "engine": "onnxruntim"},
        "precision": {"path": paddle_zoo / "pir/cnn", "precision": "bf16"},
    }
    faults = load_faults(tmp_path, models)
    assert "output 'output' differs by" in faults["traced"]
    assert "no converter" in faults["python"]
    assert "did you mean 'onnxruntime'" in faults["typo"]
    assert "paddle does not compute in bf16" in faults["precision"]


@pytest.mark.soak
def test_compare_passes_a_true_conversion_and_fails_another_model(paddle_zoo, fresh_cache):
    same = run("compare", paddle_zoo / "pir/cnn", paddle_zoo / "pir/cnn", "--engine", "onnxruntime")
    assert same.returncode == 0, same.stderr
    assert "100.0%" in same.stdout
    assert same.stdout.count("ms a request") == 2
    other = run("compare", paddle_zoo / "pir/cnn", paddle_zoo / "pir/cnn_nhwc")
    assert (other.returncode, "Past the tolerance" in other.stderr) == (1, True)


def test_compare_takes_names_and_sample_files(tmp_path):
    config = write_config(
        tmp_path, {"models": {"a": plain("double"), "b": plain("triple"), "c": plain("absent")}}
    )
    (tmp_path / "rows.csv").write_text("1,2,3,4\n5,6,7,8\n")
    for tolerance, status in ((8, 0), (7.9, 1)):
        result = run("compare", "a", "b", tmp_path / "rows.csv", "--config", config, "--tolerance", tolerance)
        assert result.returncode == status, result.stderr


IDS = [
    0,
    4,
    5,
    7,
    504,
    505,
    999,
    1007,
    65536,
    2**24 + 1,
    2**31 - 1,
    3000000007,
    2**32 + 1,
    2**53 + 1,
    -1,
    -(2**31),
]
FLOATS = [0, -3, 0.5, 300, -1e5, 1e30, -3e38, "NaN", "Infinity", "-Infinity"]
# The ids that each model gives a row of its table, worked out here since Paddle reads garbage beyond it.
ROWS = {"hashed": lambda x: x % 1000, "shifted": lambda x: 20 - x * 2, "mixed": lambda x: x * 65536 % 997}


@pytest.mark.parametrize("engine", ["openvino", "onnxruntime"])
@pytest.mark.soak
def test_an_engine_answers_as_the_framework_does_or_refuses(
    serve, paddle_python, fresh_cache, tmp_path, engine
):
    export = [paddle_python, MODELS / "export_lookups.py", tmp_path]
    subprocess.run(export, env={**os.environ, "FLAGS_enable_pir_api": "0"}, check=True)
    names = [*ROWS, "floats"]
    models = {name: {"path": tmp_path / name} for name in names}
    gateway = serve({"models": models | {f"{name}-e": {**models[name], "engine": engine} for name in names}})
    for name in names:
        answered = []
        for value in FLOATS if name == "floats" else IDS:
            reply = gateway.post(f"{name}-e", [value])
            assert reply.status_code in (200, 400), reply.text
            if reply.status_code == 200:
                assert name == "floats" or 0 <= ROWS[name](value) < 1000, (name, value)
                assert reply.json()["outputs"] == gateway.predict(name, [value]), (name, value)
                answered.append(value)
        assert {*([0, -3, 300, -1e5] if name == "floats" else [5, 7])} <= {*answered}, (name, answered)


def test_openvino_as_a_backend_refuses_the_ids_that_it_would_get_wrong(serve, tmp_path):
    arrays = {"table": np.arange(1, 11, dtype="f"), "two": np.int64(2)}
    file = save_onnx(
        tmp_path / "m.onnx", "i = Mul(x, two) y = Gather(table, i)", "(int64[N] x) => (float[N] y)", **arrays
    )
    gateway = serve({"models": {"m": {"path": file, "backend": "openvino"}}})
    assert gateway.only("m", [4, -1]).tolist() == [9, 9]
    assert "outside its table" in gateway.refusal("m", [5])
    assert "beyond 32 bits" in gateway.refusal("m", [2**32 + 1])
    assert "2^24 or more" in gateway.refusal("m", [-(2**31)])


@pytest.mark.soak
def test_a_script_whose_own_data_has_changed_is_converted_anew(serve, oneflow_python, fresh_cache, tmp_path):
    (tmp_path / "m.py").write_text(
        "import pathlib\nimport oneflow\n"
        "FACTOR = float(pathlib.Path(__file__).with_name('factor.txt').read_text())\n"
        "class Scaled(oneflow.nn.Module):\n    def forward(self, x): return x * FACTOR\n"
    )
    (tmp_path / "factor.txt").write_text("2")
    gateway = serve({"models": {"m": plain("", path=tmp_path / "m.py", outputs=None, engine="onnxruntime")}})
    assert gateway.only("m", [1, 1, 1, 1])[0, 0] == 2
    (tmp_path / "factor.txt").write_text("3")
    wait_until(lambda: gateway.only("m", [1, 1, 1, 1])[0, 0] == 3, 200)

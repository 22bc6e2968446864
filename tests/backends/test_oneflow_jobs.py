"""`global_function` jobs on real OneFlow."""

import io
import json
import shutil
import subprocess

import numpy as np
import pytest
from PIL import Image

from support import MODELS, ROOT
from support.gateway import load_faults, npy
from tensorgate_oneflow.plugin import OneFlowBackend

SCRIPT = MODELS / "oneflow_jobs.py"


@pytest.fixture(scope="module")
def zoo(paddle_python, oneflow_python, demo, tmp_path_factory):
    folder = tmp_path_factory.mktemp("jobs")
    Image.open(demo / "chelsea.png").save(folder / "cat.jpg")
    subprocess.run([paddle_python, MODELS / "lenet_in_paddle.py", folder], check=True)
    subprocess.run(
        [oneflow_python, MODELS / "oneflow_decode.py", "cat.jpg", "cat.npz"], check=True, cwd=folder
    )
    return folder


def job(name, weights=None, **settings):
    return {"path": f"{SCRIPT}:{name}", "weights": weights, **settings}


@pytest.fixture(scope="module")
def gateway(serve_for_module, zoo):
    models = {name: job(name) for name in ("picture", "preprocess", "lengths", "centred", "synthetic")}
    models["digits"] = job("digits", zoo / "checkpoint", options={"argv": ["--batch", 4]})
    models["records"] = job("records", zoo / "checkpoint")
    return serve_for_module({"models": models})


@pytest.mark.parametrize("rows", [1, 4, 11])
def test_lenet_written_for_one_batch_size_equals_paddle_at_any(gateway, zoo, rows):
    with np.load(zoo / "lenet.npz") as expected:
        found = gateway.only(
            "digits", files={"images": npy(expected["images"][:rows])}, params={"outputs": "logits"}
        )
        np.testing.assert_allclose(found, expected["logits"][:rows], atol=1e-4)


def test_a_label_is_needed_only_for_the_loss(gateway):
    images = np.zeros((1, 1, 28, 28))
    assert "input 'labels' is missing" in gateway.refusal("digits", {"images": images})
    assert gateway.post("digits", {"images": images, "labels": [9]}).status_code == 200
    gateway.refusal("digits", {"images": images, "labels": [10]})


def test_the_decoding_job_takes_a_file_uint8_or_float64_and_returns_the_picture(gateway, zoo):
    pixels = np.asarray(Image.open(zoo / "cat.jpg"))
    with np.load(zoo / "cat.npz") as by_oneflow:
        for body in ((zoo / "cat.jpg").read_bytes(), npy(pixels), npy(pixels.astype("float64")[None])):
            np.testing.assert_array_equal(gateway.only("picture", content=body), by_oneflow["bgr"])


def test_the_decoding_job_takes_other_sizes_and_formats(gateway):
    file = io.BytesIO()
    Image.new("RGB", (3, 2), (255, 0, 0)).save(file, "GIF")
    assert gateway.predict("picture", content=file.getvalue()) == {"output": [[[[0, 0, 255]] * 3] * 2]}


def test_what_aborts_oneflows_decoder_is_a_400(gateway, zoo, demo):
    for body in (
        b"garbage",
        (zoo / "cat.jpg").read_bytes()[:9000],
        (demo / "chelsea.png").read_bytes()[:9000],
    ):
        assert "input 'image'" in gateway.refusal("picture", content=body)
    assert gateway.describe("picture")["restarts"] == 0


def test_image_operators_equal_oneflows_own(gateway, zoo):
    with np.load(zoo / "cat.npz") as by_oneflow:
        found = gateway.only("preprocess", content=(zoo / "cat.jpg").read_bytes())
        np.testing.assert_allclose(found, by_oneflow["crop"], atol=1e-4)


def test_record_fields_become_inputs(gateway):
    assert gateway.predict("records", {"ids": [0, 1, 19]}) == {"output": [[[0, 1], [2, 3], [38, 39]]]}
    assert "input 'ids': 20 is outside" in gateway.refusal("records", {"ids": [0, 1, 20]})


def test_random_data_becomes_inputs(gateway):
    assert gateway.predict("synthetic", {"input_0": [5, 7], "input_1": [1, 2]}) == {"output": [[4, 5]]}


def test_a_list_placeholder_takes_smaller_shapes(gateway):
    assert gateway.predict("lengths", [[1, 2, 3]]) == {"output": [[6]]}


def test_a_job_whose_rows_mix_keeps_its_batch_size(gateway):
    assert gateway.predict("centred", [[0, 0], [1, 1], [2, 5]]) == {"output": [[-1, -2], [0, -1], [1, 3]]}
    assert "expected shape [3, 2]" in gateway.refusal("centred", [[0, 0]])


def test_a_job_never_runs_on_random_weights_or_without_an_operator(zoo, tmp_path):
    lacking, short = (shutil.copytree(zoo / "checkpoint", tmp_path / name) for name in ("lacking", "short"))
    shutil.rmtree(lacking / "conv2-bias")
    (short / "conv2-bias" / "out").write_bytes(bytes(20))
    models = {"none": job("digits"), "lacking": job("digits", lacking), "short": job("digits", short)}
    faults = load_faults(tmp_path, {**models, "operator": job("unsupported"), "train": job("train")})
    line = SCRIPT.read_text().splitlines().index("    return flow.math.polyval([1.0], x)") + 1
    assert "the variable 'conv1-weight'" in faults["none"]
    assert "has no variable 'conv2-bias'" in faults["lacking"]
    assert "conv2-bias/out holds 20 bytes, and float32 [6] needs 24" in faults["short"]
    assert f"oneflow_jobs.py, line {line}: the operator flow.math.polyval" in faults["operator"]
    assert "type predict" in faults["train"]


def test_each_operator_equals_numpy(oneflow_python, tmp_path):
    paths = {"PYTHONPATH": f"{ROOT}/gateway:{ROOT}/backends/oneflow", **OneFlowBackend.environ}
    command = [oneflow_python, MODELS / "oneflow_operators.py", tmp_path]
    verdicts = json.loads(subprocess.check_output(command, env=paths).splitlines()[-1])
    assert {name: verdict for name, verdict in verdicts.items() if verdict != "ok"} == {}
    assert len(verdicts) > 120

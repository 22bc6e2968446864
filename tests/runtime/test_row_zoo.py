"""No model whose rows mix is batched, and every sound one is."""

import os
import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from onnxruntime.quantization import quantize_dynamic

from models.row_zoo import MIXING, SOUND, WEIGHTS, dtype_of
from support import MODELS
from support.gateway import load_faults, plain, wait_until
from support.onnx_models import save_onnx
from tensorgate.config.document import Document
from tensorgate.errors import RowsMixed
from tensorgate.runtime.embedded import Embedded
from tensorgate.worker.audit import Audit

CONSTANTS = {
    **WEIGHTS,
    "axis0": np.int64([0]),
    "axis1": np.int64([1]),
    "first": np.int64(0),
    "naught": np.float32(0),
    "unit": np.float32(1),
    "tiny": np.float32(1e-7),
    "thousand": np.float32(1000),
    "fifty": np.int64(50),
    "ones6": np.ones(6, "f"),
    "zeros6": np.zeros(6, "f"),
    "back": np.int64([-1]),
    "far": np.int64([-(1 << 40)]),
    "picture": np.int64([-1, 1, 2, 3]),
}
SCORES = "h = MatMul(x, w) r = Relu(h) s = MatMul(r, v)"
FILL = "k = Where(gap, naught, x) m = ReduceMean(k, axis0) y = Where(gap, m, x)"
LABEL, IDS = "(float[N, 6] x) => (int64[N, 1] y)", "(int64[N, 6] x) => (float[N, ?] y)"
ONNX_MIXING = {
    "centred": "m = ReduceMean(x, axis0) y = Sub(x, m)",
    "softmax_over_rows": "y = Softmax<axis = 0>(x)",
    "running_sum": "y = CumSum(x, first)",
    "flipped": "y = Slice(x, back, far, axis0, back)",
    "minus_first_row": "f = Gather(x, axis0) y = Sub(x, f)",
    "attends_to_rows": "t = Transpose(x) g = MatMul(x, t) a = Softmax(g) y = MatMul(a, x)",
    "nan_filled": f"gap = IsNaN(x) {FILL}",
    "infinity_filled": f"gap = IsInf(x) {FILL}",
    "zero_filled": f"gap = Equal(x, naught) {FILL}",
    "rare_value_filled": f"gap = Equal(x, thousand) {FILL}",
    "shifted_if_negative": "m = ReduceMin(x) low = Min(m, naught) y = Sub(x, low)",
    "barely_centred": "m = ReduceMean(x, axis0) d = Mul(m, tiny) y = Add(x, d)",
    "training_norm": "y, m, s = BatchNormalization<training_mode = 1>(x, ones6, zeros6, zeros6, ones6)",
    "divided_by_rows": "n = Shape<end = 1>(x) c = Cast<to = 1>(n) y = Div(x, c)",
    "transposed_and_centred": "t = Transpose(x) m = ReduceMean(t, axis1) c = Sub(t, m) y = Transpose(c)",
    "ids_above_least": ("m = ReduceMin(x) d = Sub(x, m) y = Cast<to = 1>(d)", IDS),
}
ONNX_SOUND = {
    "linear": "y = MatMul(x, w)",
    "two_layers": f"{SCORES} y = Identity(s)",
    "label": (f"{SCORES} y = ArgMax<axis = 1>(s)", LABEL),
    "flat_scores": f"{SCORES} t = Tanh(s) f = Mul(t, tiny) y = Softmax(f)",
    "flag": "s = ReduceSum(x, axis1) g = Greater(s, thousand) y = Cast<to = 1>(g)",
    "centred_in_row": "m = ReduceMean(x, axis1) y = Sub(x, m)",
    "unit_length": "y = LpNormalization(x)",
    "layer_norm": "y = LayerNormalization(x, ones6)",
    "stored_norm": "y = BatchNormalization(x, ones6, zeros6, zeros6, ones6)",
    "nan_zeroed": "gap = IsNaN(x) y = Where(gap, naught, x)",
    "logarithm": "y = Log(x)",
    "rows_last": "t = Transpose(x) s = Softmax<axis = 0>(t) y = Transpose(s)",
    "centred_weights": "m = ReduceMean(w, axis0) c = Sub(w, m) y = MatMul(x, c)",
    "convolved": "p = Reshape(x, picture) c = Conv(p, kernel) y = Flatten(c)",
    "ids_embedded": ("e = Gather(table, x) y = ReduceMean<keepdims = 0>(e, axis1)", IDS),
    "ids_hashed": ("i = Mod(x, fifty) e = Gather(table, i) y = ReduceSum<keepdims = 0>(e, axis1)", IDS),
}


def verdicts(folder, models):
    """Whether each is batched, and why. They load a few at a time, since each has a process."""
    found, names = {}, list(models)
    for start in range(0, len(names), 6):
        group = {name: models[name] for name in names[start : start + 6]}
        with Embedded(Document("", folder, {"models": group})) as served:
            found |= {name: served.status(name).as_json()["batching"] for name in group}
    return found


def assert_sorted(found, mixing):
    wrong = {name: facts["reason"] for name, facts in found.items() if facts["enabled"] == (name in mixing)}
    assert not wrong
    assert all("other rows" in found[name]["reason"] for name in mixing), found


@pytest.mark.parametrize(
    ("pir", "names"),
    [
        ("1", [*MIXING, *SOUND]),
        ("0", ["centred", "softmax_over_rows", "rows_last", "centred_in_row"]),
    ],
    ids=["pir", "pdmodel"],
)
def test_in_paddle(paddle_python, tmp_path, pir, names):
    export = [paddle_python, MODELS / "row_zoo.py", tmp_path, *names]
    subprocess.run(export, env={**os.environ, "FLAGS_enable_pir_api": pir}, check=True)
    found = verdicts(tmp_path, {name: {"path": name} for name in names})
    assert_sorted(found, MIXING.keys() & names)
    assert "through the operator" in found["centred"]["reason"]


@pytest.mark.soak
def test_in_oneflow(oneflow_python, tmp_path):
    entry = {"path": f"{MODELS}/row_zoo.py:build", "backend": "oneflow"}
    models = {
        name: entry
        | {"options": {"name": name}, "inputs": {"x": {"dtype": dtype_of(name), "shape": ["batch", 6]}}}
        for name in (*MIXING, *SOUND)
    }
    assert_sorted(verdicts(tmp_path, models), MIXING)


@pytest.mark.parametrize("backend", ["onnx", pytest.param("openvino", marks=pytest.mark.soak)])
def test_in_onnx(tmp_path, backend):
    for name, text in {**ONNX_MIXING, **ONNX_SOUND}.items():
        save_onnx(tmp_path / f"{name}.onnx", *[text] if isinstance(text, str) else text, **CONSTANTS)
    quantize_dynamic(tmp_path / "label.onnx", tmp_path / "quantized_label.onnx")
    models = {file.stem: {"path": file.name, "backend": backend} for file in sorted(tmp_path.glob("*.onnx"))}
    found = verdicts(tmp_path, models)
    assert_sorted(found, [*ONNX_MIXING, "quantized_label"])
    assert "through the operator" in found["quantized_label"]["reason"]


@pytest.mark.soak
def test_published_models(tmp_path, paddle_python):
    subprocess.run(
        [paddle_python, MODELS.parents[1] / "benchmarks/export_mobilenet.py", tmp_path / "m"], check=True
    )
    models = {"minilm": {"path": "hf://Xenova/all-MiniLM-L6-v2/onnx/model.onnx"}, "mobilenet": {"path": "m"}}
    assert_sorted(verdicts(tmp_path, models), [])


def test_forcing_batches_on_a_graph_that_mixes_fails_the_load(tmp_path):
    file = save_onnx(tmp_path / "m.onnx", ONNX_MIXING["rare_value_filled"], **CONSTANTS)
    assert (
        "through the operator ReduceMean" in load_faults(tmp_path, {"m": {"path": file, "batch": True}})["m"]
    )


def test_the_audit_ends_the_batching_of_a_model_that_the_probe_passed(serve):
    gateway = serve({"models": {"m": plain("fill_1234", batch=True)}})
    assert gateway.describe("m")["batching"]["enabled"]
    rows = [[1234, 1234, 1234, n] if n % 2 else [n] * 4 for n in range(16)]

    def send_all():
        return [reply["y"][0] for reply in pool.map(lambda row: gateway.predict("m", row), rows)]

    with ThreadPoolExecutor(len(rows)) as pool:
        wait_until(lambda: send_all() and not gateway.describe("m")["batching"]["enabled"], 120)
        assert send_all() == [[0 if value == 1234 else value for value in row] for row in rows]
    assert "a live row of output 'y' changed" in gateway.describe("m")["batching"]["reason"]
    assert "ERROR   [m] batching is off" in gateway.log


def audited(model, batches=40):
    audit, rng = Audit("f32"), np.random.default_rng(0)
    for _ in range(batches):
        inputs = {"x": rng.normal(size=(8, 4)).astype("f")}
        outputs = {"y": model(inputs["x"])}
        expected = outputs["y"].copy()
        assert np.array_equal(
            audit.check(lambda given: {"y": model(given["x"])}, inputs, outputs)["y"], expected
        )


@pytest.mark.parametrize("model", [lambda x: x - x.mean(0), lambda x: x / len(x), lambda x: x.argsort(0)])
def test_the_audit_finds_rows_that_depend_on_their_batch(model):
    with pytest.raises(RowsMixed):
        audited(model)


def test_the_audit_passes_rounding_chance_and_reused_buffers():
    noise, buffer = np.random.default_rng(1), np.zeros((8, 4), "f")
    audited(lambda x: x * (1 + 1e-3 * (len(x) > 1)))
    audited(lambda x: (x.sum(1) > 0.2 * (len(x) > 1)).astype(int))
    audited(lambda x: x + noise.normal(size=x.shape))
    audited(lambda x: np.multiply(x, 2, out=buffer[: len(x)]))


def test_the_audit_takes_under_a_hundredth_of_the_models_time(monkeypatch):
    clock, checking, audit = [0.0], 0.0, Audit("f32")
    monkeypatch.setattr("time.perf_counter", lambda: clock[0])

    def run(inputs):
        clock[0] += 0.004 + 0.001 * len(inputs["x"])
        return {"y": inputs["x"]}

    for rows in np.random.default_rng(0).integers(1, 33, 5000):
        started = clock[0]
        outputs = run(inputs := {"x": np.ones((rows, 2))})
        if audit.is_due((ran := clock[0]) - started):
            audit.check(run, inputs, outputs)
            checking += clock[0] - ran
    assert 0.002 < checking / (clock[0] - checking) < 0.01

"""Batch axes that are not first, fixed or unrelated, against ONNX Runtime run directly."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnxruntime
import pytest
from PIL import Image

from support import MODELS
from support.gateway import npy
from support.onnx_models import save_onnx
from support.pictures import encoded
from tensorgate import Client

RNG = np.random.default_rng(0)
WEIGHTS = {
    "W": RNG.normal(size=(1, 8, 3)).astype("f"),
    "R": RNG.normal(size=(1, 8, 2)).astype("f"),
    "M": RNG.normal(size=(2, 3)).astype("f"),
    "TABLE": np.arange(10, dtype="f").reshape(5, 2),
    "AX0": np.array([0]),
    "AX1": np.array([1]),
    "AX123": np.array([1, 2, 3]),
    "AS_STEPS": np.array([-1, 6, 4]),
}
LSTM = "s, h = LSTM<hidden_size = 2>(x, W, R) y = Squeeze(s, AX1)"
SCORES = "t = Transpose(d) y = MatMul(q, t)"
GRAPHS = {
    "named": (
        LSTM,
        "(float[seq, batch_size, 3] x) => (float[seq, batch_size, 2] y, float[1, batch_size, 2] h)",
    ),
    "unnamed": (LSTM, "(float[?, ?, 3] x) => (float[?, ?, 2] y, float[1, ?, 2] h)"),
    "five_steps": (LSTM, "(float[5, ?, 3] x) => (float[5, ?, 2] y, float[1, ?, 2] h)"),
    "scores": (SCORES, "(float[queries, 2] q, float[docs, 2] d) => (float[queries, docs] y)"),
    "scores_unnamed": (SCORES, "(float[?, 2] q, float[?, 2] d) => (float[?, ?] y)"),
    "sum": ("y = Add(a, b)", "(float[?, 2] a, float[?, 2] b) => (float[?, 2] y)"),
    "four": ("y = MatMul(x, M)", "(float[4, 2] x) => (float[4, 3] y)"),
    "one": ("y = MatMul(x, M)", "(float[1, 2] x) => (float[1, 3] y)"),
    "four_mixed": ("m = ReduceMean(x, AX0) y = Sub(x, m)", "(float[4, 2] x) => (float[4, 2] y)"),
    "half_fixed": ("y = Add(a, b)", "(float[N, 2] a, float[1, 2] b) => (float[N, 2] y)"),
    "pictures": ("y = ReduceMean<keepdims = 0>(x, AX123)", "(float[4, 3, 8, 8] x) => (float[4] y)"),
    "cache": (
        "y = Concat<axis = 1>(past, x)",
        "(float[N, past, 2] past, float[N, 1, 2] x) => (float[N, ?, 2] y)",
    ),
    "any_rank": ("y = Neg(x)", "(float[] x) => (float[] y)"),
    "lookup": ("y = Gather(TABLE, ids)", "(int64[N] ids) => (float[N, 2] y)"),
    "line": (
        "r = Reshape(x, AS_STEPS) y = Transpose<perm = [1, 0, 2]>(r)",
        "(float[N, 1, 6, 4] x) => (float[6, ?, 4] y)",
    ),
}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("axes")
    return {name: save_onnx(folder / f"{name}.onnx", *graph, **WEIGHTS) for name, graph in GRAPHS.items()}


@pytest.fixture(scope="module")
def gateway(serve_for_module, files):
    time_major = {"dtype": "float32", "shape": ["seq", "batch", 3]}
    models = {
        **files,
        "stated": {"path": f"{MODELS}/flexible.py:running_sum", "inputs": {"x": time_major}, "batch": True},
        "pictures": {"path": files["pictures"], "inputs": {"x": {"image": "rgb", "steps": [{"resize": 8}]}}},
        "line": {
            "path": files["line"],
            "inputs": {"x": {"image": "gray"}},
            "outputs": {"y": {"steps": [{"ctc": ["a", "b", "c"]}]}},
        },
    }
    stages = {"first": {"model": "named", "inputs": {"x": "x"}}}
    pipelines = {"piped": {"inputs": ["x"], "stages": stages, "outputs": {"y": "first.y"}}}
    return serve_for_module({"models": models, "pipelines": pipelines})


def directly(file, **inputs):
    return onnxruntime.InferenceSession(file).run(None, {name: np.float32(x) for name, x in inputs.items()})


def assert_same(found, expected):
    np.testing.assert_allclose(np.float32(found), expected, atol=1e-5, strict=True)


@pytest.mark.parametrize("name", ["named", "unnamed", "five_steps"])
def test_a_time_major_lstm_gets_its_batch_axis_second_and_is_batched(gateway, files, name):
    described = gateway.describe(name)
    assert (described["inputs"]["x"]["shape"][1], described["batching"]["enabled"]) == ("batch", True)
    sample = RNG.normal(size=(5, 3))
    assert_same(gateway.predict(name, sample)["y"], directly(files[name], x=sample[:, None])[0])
    requests = [RNG.normal(size=(5, rows, 3)) for rows in (1, 1, 2, 1, 3, 1, 1, 1) * 6]
    with ThreadPoolExecutor(16) as pool:
        for sent, found in zip(requests, pool.map(lambda x: gateway.predict(name, x), requests), strict=True):
            for output, expected in zip(found.values(), directly(files[name], x=sent), strict=True):
                assert_same(output, expected)


def test_the_config_may_name_the_axes(gateway):
    assert gateway.predict("stated", np.ones((3, 3))) == {"y": [[[1] * 3], [[2] * 3], [[3] * 3]]}
    assert gateway.describe("stated")["outputs"]["y"]["shape"][1] == "batch"
    many = RNG.integers(0, 9, (2, 200, 3))  # more than a batch, so it runs in slices
    assert (gateway.only("stated", many) == many.cumsum(0)).all()


def test_every_way_in_has_the_models_own_order_but_instances(gateway, files):
    x = RNG.normal(size=(4, 2, 3)).astype("f")
    expected = directly(files["named"], x=x)[0]
    assert_same(gateway.only("piped", x), expected)
    with Client(gateway.url) as client:
        assert_same(client.predict("named", x)["y"], expected)
    reply = gateway.http.post("/v1/models/named:predict", json={"instances": x.swapaxes(0, 1).tolist()})
    assert_same([row["y"] for row in reply.json()["predictions"]], expected.swapaxes(0, 1))


def test_ctc_on_a_time_major_output_gives_a_text_for_each_picture(gateway):
    picture = encoded(Image.fromarray(np.eye(4, dtype="uint8")[[1, 1, 0, 3, 0, 2]] * 9))
    found = gateway.predict("line", files=[("x", picture)] * 2)
    assert found["text"] == ["acb"] * 2
    assert found["score"] == pytest.approx([np.exp(9) / (np.exp(9) + 3)] * 2)


@pytest.mark.parametrize("name", ["scores", "scores_unnamed"])
@pytest.mark.parametrize(("queries", "docs"), [(1, 3), (3, 1), (2, 2)])
def test_unrelated_first_axes(gateway, files, name, queries, docs):
    inputs = {"q": RNG.normal(size=(queries, 2)), "d": RNG.normal(size=(docs, 2))}
    assert_same(gateway.only(name, inputs), directly(files[name], **inputs)[0])


def test_the_files_names_are_kept_and_axes_that_must_agree_are_checked(gateway):
    assert [entry["shape"][0] for entry in gateway.describe("scores")["inputs"].values()] == [
        "queries",
        "docs",
    ]
    assert "axis 'batch' is 3 here and 2" in gateway.refusal(
        "sum", {"a": np.ones((2, 2)), "b": np.ones((3, 2))}
    )


@pytest.mark.parametrize("name", ["four", "one"])
@pytest.mark.parametrize("rows", [1, 3, 4, 9])
def test_a_fixed_batch_takes_any_number_of_rows(gateway, name, rows):
    x = RNG.normal(size=(rows, 2)).astype("f")
    assert_same(gateway.only(name, x), x @ WEIGHTS["M"])


def test_a_fixed_batch_whose_rows_mix_is_never_padded(gateway, files):
    x = RNG.normal(size=(4, 2))
    assert_same(gateway.only("four_mixed", x), directly(files["four_mixed"], x=x)[0])
    assert "expected shape [4, 2], got [3, 2]" in gateway.refusal("four_mixed", x[:3])


def test_a_batch_that_is_fixed_in_one_input(gateway):
    a = RNG.normal(size=(3, 2)).astype("f")
    assert_same(gateway.only("half_fixed", {"a": a, "b": a * 2}), a * 3)
    assert_same(gateway.only("half_fixed", {"a": a, "b": a[:1]}), a + a[:1])
    assert "input 'b' needs 1 row" in gateway.refusal("half_fixed", {"a": a, "b": a[:2]})


@pytest.mark.parametrize("count", [1, 6])
def test_a_fixed_batch_of_pictures(gateway, count):
    files = [("x", encoded(Image.new("L", (9, 9), 10 * n))) for n in range(count)]
    assert gateway.only("pictures", files=files).tolist() == [10 * n for n in range(count)]


@pytest.mark.parametrize("empty", [[[]], {"data": [], "shape": [1, 0, 2]}, "npy"])
def test_an_empty_cache(gateway, empty):
    parts = {"past": npy(np.zeros((1, 0, 2))), "x": npy(np.ones((1, 1, 2)))}
    sent = {"files": parts} if empty == "npy" else {"inputs": {"past": empty, "x": [[[1, 1]]]}}
    assert gateway.predict("cache", **sent) == {"y": [[[1, 1]]]}
    assert "no rows" in gateway.refusal("cache", {"past": {"data": [], "shape": [0, 1, 2]}, "x": [[[1, 1]]]})


@pytest.mark.parametrize("value", [3, [1, 2], [[[1], [2]]]])
def test_an_input_of_unknown_rank(gateway, value):
    assert gateway.predict("any_rank", value) == {"y": np.negative(value).tolist()}


def test_a_negative_index_counts_from_the_end(gateway):
    assert gateway.predict("lookup", [-1, 0, -5]) == {"y": [[8, 9], [0, 1], [0, 1]]}
    assert "-6 is outside the range -5 to 4" in gateway.refusal("lookup", [-6])


def test_healthy_models_log_no_failure_of_a_probe(gateway):
    assert "ERROR" not in gateway.log
    assert "Traceback" not in gateway.log

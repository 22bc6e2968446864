"""Real Paddle models. Expected values were computed by Paddle as it exported them."""

import json
import shutil

import numpy as np
import pytest

from support.gateway import load_faults, npy, run

FORMATS = ("pir", "pdmodel")
COMPUTE_IDS = ("difference", "padded", "padded_int32", "countdown")
NAMES = ("linear", "cnn", "cnn_nhwc", "embedding", "pair", "centre", "upscale", "dtypes", *COMPUTE_IDS)
HOUSE = [
    0.0137,
    -0.1136,
    0.2553,
    -0.0692,
    0.0582,
    -0.0727,
    -0.1583,
    -0.0584,
    0.6283,
    0.4919,
    0.1856,
    0.0795,
    -0.0332,
]


@pytest.fixture(scope="module", params=FORMATS)
def zoo(request, paddle_zoo):
    return paddle_zoo / request.param


@pytest.fixture(scope="module")
def gateway(serve_for_module, zoo):
    return serve_for_module({"models": {name: zoo / name for name in NAMES}})


def recorded(zoo, name):
    with np.load(zoo / f"{name}.npz") as arrays:
        inputs = {key: arrays[key] for key in arrays if not key.startswith("out")}
        return inputs, [arrays[key] for key in arrays if key.startswith("out")]


def assert_close(found, expected):
    np.testing.assert_allclose(
        np.array(found, float), expected, rtol=1e-4, atol=1e-4 * np.abs(expected).max()
    )


@pytest.mark.parametrize("name", NAMES)
def test_answers_equal_paddles(gateway, zoo, name):
    inputs, expected = recorded(zoo, name)
    for found, wanted in zip(gateway.predict(name, inputs).values(), expected, strict=True):
        assert_close(found, wanted)


@pytest.mark.parametrize("dtype", ["uint8", "int64", "float64", ">f4"])
@pytest.mark.parametrize("name", ["linear", "cnn"])
def test_any_dtype_gives_the_float32_answer(gateway, zoo, name, dtype):
    inputs, (expected,) = recorded(zoo, name)
    assert_close(gateway.only(name, content=npy(np.asfortranarray(inputs["x"].astype(dtype)))), expected)


@pytest.mark.parametrize(("name", "axes"), [("cnn", (0, 2, 3, 1)), ("cnn_nhwc", (0, 3, 1, 2))])
def test_the_first_convolution_gives_the_layout(gateway, zoo, name, axes):
    inputs, (expected,) = recorded(zoo, name)
    assert_close(gateway.only(name, inputs["x"].transpose(axes)), expected)


def test_a_missing_input_is_never_filled_from_an_earlier_request(gateway):
    doubled, _ = gateway.predict("pair", {"a": [1, 2, 3], "b": [7, 7, 7]})
    assert "input 'b' is missing" in gateway.refusal("pair", {"a": [1, 2, 3]})
    assert gateway.predict("pair", json={"inputs": {"a": [1, 2, 3]}, "outputs": [doubled]}) == {
        doubled: [[2, 4, 6]]
    }


def test_a_nearly_right_size_is_refused(gateway):
    assert "input 'x': expected shape [batch, 3, 28, 28]" in gateway.refusal("cnn", np.ones((1, 3, 29, 29)))


@pytest.mark.parametrize("name", COMPUTE_IDS)
def test_a_computed_id_outside_the_embedding_is_refused(gateway, zoo, name):
    for word in (-1, -2, 50, 1000, 2**31 - 1, *([1] if name == "countdown" else [])):
        assert "an id outside its table" in gateway.refusal(name, [[9, 2], [word, 0]])
    inputs, (expected,) = recorded(zoo, name)
    assert_close(gateway.only(name, inputs), expected)
    assert gateway.describe(name)["restarts"] == 0


@pytest.mark.parametrize("word", [-1, 50])
def test_an_id_outside_the_embedding_is_refused(gateway, word):
    assert f"input 'ids': {word} is outside the range 0 to 49" in gateway.refusal("embedding", [[3, word]])


def test_only_independent_rows_are_batched(gateway):
    batched = {name: gateway.describe(name)["batching"]["enabled"] for name in NAMES}
    # Made-up ids fall outside the tables of those that compute theirs, so nothing is proven of them.
    assert batched == {name: name not in ("centre", *COMPUTE_IDS) for name in NAMES}


def test_sequences_are_ragged_lists_and_an_unneeded_label_is_not_required(serve, paddle_zoo):
    gateway = serve(paddle_zoo / "pdmodel" / "sequences")
    with np.load(paddle_zoo / "pdmodel" / "sequences.npz") as arrays:
        table = arrays["table"]
    vectors, totals, _ = gateway.describe("sequences")["outputs"]
    words = [[1, 2, 3], [19], [4, 4]]
    outputs = gateway.predict("sequences", json={"inputs": {"words": words}, "outputs": [vectors, totals]})
    for row, ids in enumerate(words):
        assert_close(np.squeeze(outputs[vectors][row]), np.squeeze(table[ids]))
        assert_close(np.squeeze(outputs[totals][row]), table[ids].sum(0))
    assert "input 'label' is missing" in gateway.refusal("sequences", {"words": words})
    assert "no rows or no values" in gateway.refusal("sequences", {"words": [[1], []], "label": [[0], [0]]})


def test_broken_files_fail_the_load_with_cause_and_remedy(paddle_zoo, tmp_path):
    def broken(name, source, file, change):
        path = shutil.copytree(paddle_zoo / source, tmp_path / name) / file
        path.write_bytes(change(path.read_bytes()))
        return name, path.parent

    def newer(text):
        program = json.loads(text)
        program["base_code"]["version"] = 99
        return json.dumps(program).encode()

    other_params = (paddle_zoo / "pir/cnn/inference.pdiparams").read_bytes()
    models = [
        broken("cut", "pir/cnn", "inference.pdiparams", lambda data: data[:-100]),
        broken("cut-old", "pdmodel/cnn", "inference.pdiparams", lambda data: data[:-4]),
        broken("swapped", "pir/linear", "inference.pdiparams", lambda _: other_params),
        broken("half", "pir/cnn", "inference.json", lambda data: data[:500]),
        broken("half-old", "pdmodel/cnn", "inference.pdmodel", lambda data: data[:500]),
        broken("newer", "pir/cnn", "inference.json", newer),
        broken("unknown", "pir/cnn", "inference.json", lambda data: data.replace(b"1.pool2d", b"1.fool2d")),
        broken("unknown-old", "pdmodel/cnn", "inference.pdmodel", lambda d: d.replace(b"pool2d", b"fool2d")),
    ]
    faults = load_faults(tmp_path, dict(models))
    for name, cause in {
        "cut": "inference.pdiparams is truncated",
        "cut-old": "inference.pdiparams is truncated",
        "swapped": "inference.pdiparams holds shape",
        "half": "inference.json is truncated",
        "half-old": "inference.pdmodel is truncated",
        "newer": "environment.requirements",
        "unknown": "the operator 'fool2d'",
        "unknown-old": "the operator 'fool2d'",
    }.items():
        assert cause in faults[name]


def test_a_1x_model_with_paddle_servings_aliases(serve, paddle_zoo, tmp_path):
    folder = tmp_path / "old"
    folder.mkdir()
    shutil.copy(paddle_zoo / "pdmodel/linear/inference.pdmodel", folder / "__model__")
    shutil.copy(paddle_zoo / "pdmodel/linear/inference.pdiparams", folder / "__params__")
    (folder / "serving_server_conf.prototxt").write_text(
        'feed_var {\n name: "x"\n alias_name: "features"\n}\n'
    )
    inputs, (expected,) = recorded(paddle_zoo / "pdmodel", "linear")
    assert_close(serve(folder).only("old", {"features": inputs["x"]}), expected)


def test_paddle_servings_own_housing_model(serve, shared_data):
    gateway = serve(shared_data / "uci_housing_model")
    for array in (np.float32(HOUSE), np.float64(HOUSE), np.float64([HOUSE])):
        assert gateway.predict("uci_housing_model", content=npy(array)) == {
            "price": [[pytest.approx(18.901152)]]
        }
    pixels = npy(np.arange(13, dtype="uint8"))
    assert gateway.only("uci_housing_model", content=pixels) == pytest.approx(-159.48161)


def test_inspect_prints_a_config_that_serves(zoo, tmp_path):
    printed = run("inspect", zoo / "cnn").stdout
    assert "x: float32 [batch, 3, 28, 28] NCHW" in printed
    (tmp_path / "start.yaml").write_text(printed[printed.index("# A config") :])
    assert run("check", tmp_path / "start.yaml").returncode == 0

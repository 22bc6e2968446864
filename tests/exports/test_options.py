"""Optional inputs, parameters and JSON rows, on every protocol."""

import json
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import onnx
import pytest
from jsonschema import Draft202012Validator
from PIL import Image

from support import MODELS
from support.gateway import load_faults, npy, plain, run
from support.onnx_models import save_onnx
from support.pictures import encoded
from tensorgate import Client
from tensorgate.formats.paddle_protobuf import PIPELINE_MESSAGES as PADDLE
from tensorgate.formats.v2_grpc import MESSAGES as V2

OURS = f"{MODELS}/flexible.py"
PAIR = {"dtype": "float32", "shape": ["batch", 2]}
LABELS = {"y": {"steps": [{"classify": {"labels": list("abc")}}]}}
ZIPMAP = """<ir_version: 10, opset_import: ["" : 20, "ai.onnx.ml" : 1]>
model (float[N, 2] x) => (int64[N] label, seq(map(int64, float)) probability) {
    label = ArgMax<axis = 1, keepdims = 0>(x)
    p = Softmax(x)
    probability = ai.onnx.ml.ZipMap<classlabels_int64s = [0, 1]>(p)
}"""


@pytest.fixture(scope="module")
def gateway(serve_for_module, tmp_path_factory):
    folder = tmp_path_factory.mktemp("options")
    onnx.save(onnx.parser.parse_model(ZIPMAP), folder / "zipmap.onnx")
    maybe = "has = OptionalHasElement(extra) f = Cast<to = 1>(has) y = Add(x, f)"
    colours = "y = ReduceMean<keepdims = 0>(x, AXES)"
    models = {
        "scale": {"path": f"{OURS}:scale", "inputs": {"x": PAIR, "factor": {}, "shift": PAIR, "unit": {}}},
        "add": {
            "path": f"{OURS}:add",
            "inputs": {"x": PAIR, "offset": {**PAIR, "default": [10, 20]}},
            "batch": True,
        },
        "stored": save_onnx(
            folder / "s.onnx",
            "y = Mul(x, gain)",
            "(float[N, 2] x, float gain) => (float[N, 2] y)",
            gain=np.float32(3),
        ),
        "needed": {
            "path": save_onnx(
                folder / "n.onnx", "y = Mul(x, gain)", "(float[N, 2] x, float gain) => (float[N, 2] y)"
            ),
            "inputs": {"gain": {"default": 5, "range": [0, 9]}},
        },
        "maybe": save_onnx(
            folder / "m.onnx", maybe, "(float[N, 2] x, optional(float[2]) extra) => (float[N, 2] y)"
        ),
        "best": plain("obey", ["batch", 3], outputs=LABELS, batch=True, options={"pause": 0.02}),
        "colour": {
            "path": save_onnx(
                folder / "c.onnx",
                colours,
                "(float[N, 3, 256, 256] x) => (float[N, 3] y)",
                AXES=np.array([2, 3]),
            ),
            "inputs": {"x": {"image": "rgb", "steps": [{"resize": 256}]}},
            "outputs": LABELS,
            "batch": {"max_size": 8, "max_wait_ms": 50},
        },
        "greet": {"path": f"{OURS}:greet", "inputs": {"person": {"dtype": "json"}}},
        "keys": {"path": f"{OURS}:count_keys", "inputs": {"doc": {"dtype": "json"}}, "batch": True},
        "zipmap": folder / "zipmap.onnx",
        "only_label": {"path": folder / "zipmap.onnx", "outputs": {"label": {}}},
    }
    stages = {"a": {"model": "best", "inputs": {"x": "x"}}}
    pipelines = {"piped": {"inputs": ["x"], "stages": stages, "outputs": {"label": "a.label"}}}
    return serve_for_module({"server": {"grpc_port": 0}, "models": models, "pipelines": pipelines})


@pytest.mark.parametrize(
    ("name", "body", "y"),
    [
        ("scale", {"inputs": [1, 2]}, [2, 4]),
        ("scale", {"inputs": {"x": [1, 2], "factor": 3, "shift": [1, 0]}}, [4, 6]),
        ("scale", {"inputs": [1, 2], "parameters": {"factor": 0.5}}, [0.5, 1]),
        ("add", {"inputs": [1, 2]}, [11, 22]),
        ("add", {"inputs": {"x": [1, 2], "offset": [1, 1]}}, [2, 3]),
        ("stored", {"inputs": [1, 2]}, [3, 6]),
        ("stored", {"inputs": [1, 2], "parameters": {"gain": 4}}, [4, 8]),
        ("needed", {"inputs": [1, 2]}, [5, 10]),
        ("needed", {"inputs": {"x": [1, 2], "gain": 1}}, [1, 2]),
        ("maybe", {"inputs": [1, 2]}, [1, 2]),
        ("maybe", {"inputs": {"x": [1, 2], "extra": [0, 0]}}, [2, 3]),
    ],
)
def test_optional_inputs(gateway, name, body, y):
    for _ in range(3):  # later ones are decoded in bulk
        assert gateway.predict(name, json=body)["y"] == [y]


def test_no_request_gets_anothers_optional_input(gateway):
    assert gateway.describe("stored")["batching"]["enabled"]
    gains = [None, 1, None, None, 7, 2] * 30
    with ThreadPoolExecutor(16) as pool:
        found = pool.map(lambda g: gateway.only("stored", [1, 1], params={"gain": g} if g else {}), gains)
        assert [y[0, 0] for y in found] == [gain or 3 for gain in gains]


def test_a_default_that_does_not_fit_fails_the_load(tmp_path):
    def adding(default):
        inputs = {"x": PAIR, "offset": {**PAIR, "default": default, "range": [0, 5]}}
        return {"path": f"{OURS}:add", "inputs": inputs, "outputs": {"y": PAIR}}

    faults = load_faults(tmp_path, {"long": adding([1, 2, 3]), "large": adding(6)})
    assert "default: the default does not fit: it does not fill [batch, 2]" in faults["long"]
    assert "outside the range 0 to 5" in faults["large"]


def over_grpc(gateway, method, message):
    with grpc.insecure_channel(gateway.grpc_address) as channel:
        return channel.unary_unary(method)(message.SerializeToString())


def test_parameters_on_every_protocol(gateway):
    x, post = [[1, 3, 2]], gateway.http.post
    tensor = {"name": "x", "datatype": "FP32", "shape": [1, 3]}
    infer = V2.new("ModelInferRequest", model_name="best", parameters={"top": {"int64_param": 2}})
    infer.inputs.add(**tensor, contents={"fp32_contents": x[0]})
    pipeline = {"key": ["x", "top", "pipeline.profile"], "value": ["1, 3, 2", "2", "1"]}
    replies = [
        gateway.post("best", json={"inputs": x, "parameters": {"top": 2}}).json()["outputs"]["label"][0],
        gateway.predict("best", content=npy(x), params={"top": "2"})["label"][0],
        gateway.predict("best", files={"x": npy(x), "top": "2"})["label"][0],
        gateway.predict("piped", x, params={"top": 2})["label"][0],
        post("/v1/models/best:predict", json={"instances": x, "parameters": {"top": 2}}).json()[
            "predictions"
        ][0]["label"],
        post(
            "/v2/models/best/infer", json={"inputs": [{**tensor, "data": x}], "parameters": {"top": 2}}
        ).json()["outputs"][0]["data"],
        json.loads(post("/best/prediction", json=pipeline).json()["value"][0].replace("'", '"'))[0],
    ]
    assert replies == [["b", "c"]] * len(replies)
    reply = over_grpc(gateway, "/inference.GRPCInferenceService/ModelInfer", infer)
    assert V2.parse("ModelInferResponse", reply).outputs[0].shape == [1, 2]
    reply = over_grpc(
        gateway, f"/{PADDLE.name}.PipelineService/inference", PADDLE.new("Request", name="best", **pipeline)
    )
    assert "'b', 'c'" in PADDLE.parse("Response", reply).value[0]
    with Client(gateway.url) as client:
        assert client.predict("best", x, parameters={"top": 9})["label"].tolist() == [[b"b", b"c", b"a"]]
    printed = run("predict", "best", "1,3,2", "top=2", "--jsonl", "--url", gateway.url).stdout
    assert json.loads(printed)["outputs"]["label"] == [["b", "c"]]


@pytest.mark.parametrize(
    ("name", "parameters", "cause"),
    [
        ("best", {"topk": 2}, "unknown parameter 'topk'; did you mean 'top'?"),
        ("best", {"labels": "/etc/passwd"}, "unknown parameter 'labels'"),
        ("best", {"top": 0}, "parameter 'top': 0 is outside the range"),
        ("best", {"top": 1.5}, "parameter 'top': expected whole numbers"),
        ("best", {"top": True}, "parameter 'top': expected one number"),
        ("best", {"top": [1, 2]}, "parameter 'top': expected one number"),
        ("best", {"sequence_id": 7}, "unknown parameter 'sequence_id'"),
        ("needed", {"gain": 10}, "parameter 'gain': 10.0 is outside the range 0 to 9"),
        ("add", {"top": 1}, "this model takes none"),
    ],
)
def test_a_parameter_that_is_unknown_or_out_of_range_is_refused(gateway, name, parameters, cause):
    x = [1, 2, 3] if name == "best" else [1, 2]
    assert cause in gateway.refusal(name, json={"inputs": x, "parameters": parameters})
    body = {
        "inputs": [{"name": "x", "datatype": "FP32", "shape": [1, len(x)], "data": x}],
        "parameters": parameters,
    }
    reply = gateway.http.post(f"/v2/models/{name}/infer", json=body)
    assert (reply.status_code, cause in reply.json()["error"]) == (400, True)


@pytest.mark.parametrize("name", ["best", "colour"])
def test_requests_with_different_parameters_share_a_batch(gateway, name):
    picture, before = encoded(Image.new("RGB", (9, 9), (1, 3, 2))), gateway.describe(name)["statistics"]
    sent = {"content": picture} if name == "colour" else {"inputs": [1, 3, 2]}
    tops = range(1, 33)  # no two alike
    with ThreadPoolExecutor(16) as pool:
        found = pool.map(lambda top: gateway.predict(name, params={"top": top}, **sent)["label"], tops)
        assert list(found) == [[list("bca"[:top])] for top in tops]
    assert gateway.describe(name)["statistics"]["runs"] - before["runs"] < len(tops)


PERSON = {"name": "Ada", "data": [1, 2], "b64": 2**70, "half": 0.5, "none": None}
GREETING = {"greeting": "Hello, Ada", "echo": PERSON, "score": "NaN"}


def test_a_python_model_takes_and_gives_json_objects(gateway):
    for sent in (PERSON, [PERSON], {"person": PERSON}, {"person": [PERSON]}):
        reply = gateway.post("greet", sent)
        assert reply.json()["outputs"] == {"output": [GREETING]}
        assert '"data":[1,2]' in reply.text
    instances = gateway.http.post("/v1/models/greet:predict", json={"instances": [PERSON] * 2})
    assert instances.json() == {"predictions": [GREETING] * 2}
    with Client(gateway.url) as client:
        assert client.predict("greet", [PERSON] * 2)["output"].tolist() == [GREETING] * 2
    assert "input 'person': invalid JSON" in gateway.refusal("greet", files={"person": "{broken"})
    found = gateway.predict("keys", [{}, {"a": 1}])
    assert found == {"keys": [0, 1], "summary": [{"empty": True}, {"empty": False}]}
    assert gateway.http.post("/v1/models/keys:predict", json={"instances": [{}]}).json()["predictions"] == [
        {"keys": 0, "summary": {"empty": True}}
    ]


def test_a_zipmap_is_json_and_may_be_left_out(gateway):
    found = gateway.predict("zipmap", [[0, 0], [0, 100]])
    assert found == {"label": [0, 1], "probability": [{"0": 0.5, "1": 0.5}, pytest.approx({"0": 0, "1": 1})]}
    assert gateway.describe("zipmap")["batching"]["enabled"]
    assert gateway.predict("only_label", [0, 1]) == {"label": [1]}


def test_the_contract_and_openapi_know_all_three(gateway):
    described, api = gateway.describe("scale"), gateway.http.get("/openapi.json").json()
    assert [name for name, entry in described["inputs"].items() if entry.get("optional")] == [
        "factor",
        "shift",
        "unit",
    ]
    assert list(described["parameters"]) == ["factor", "unit"]
    assert gateway.describe("greet")["outputs"]["output"]["dtype"] == "json"

    def is_valid(name, body):
        schema = api["paths"][f"/models/{name}/predict"]["post"]["requestBody"]["content"][
            "application/json"
        ]["schema"]
        return Draft202012Validator({**schema, "components": api["components"]}).is_valid(body)

    assert is_valid("scale", {"inputs": [1, 2], "parameters": {"unit": "km"}})
    assert is_valid("greet", {"inputs": {"person": [PERSON]}})
    assert not is_valid("best", {"inputs": [1, 2, 3], "parameters": {"top": 0}})
    assert gateway.predict("scale", [1, 2], params={"unit": "km"})["unit"] == ["km"]

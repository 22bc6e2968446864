"""What is particular to each HTTP dialect."""

import base64
import gzip
import io
import json

import numpy as np
import pytest
from PIL import Image

from support.pictures import encoded
from tensorgate.formats.paddle_protobuf import GENERAL_MESSAGES as MESSAGES

HOUSE = (
    "0.0137, -0.1136, 0.2553, -0.0692, 0.0582, -0.0727, -0.1583, "
    "-0.0584, 0.6283, 0.4919, 0.1856, 0.0795, -0.0332"
)
RED = base64.b64encode(encoded(Image.new("RGB", (1, 1), "red"))).decode()


def test_v1_instances_and_b64(gateway):
    def predict(model, **body):
        return gateway.http.post(f"/v1/models/{model}/versions/1:predict", json=body).json()

    rows = [{"a": [5, 3], "b": [1, 1]}, {"b": [0, 0], "a": [1, 2]}]
    expected = [{"difference": [4, 2], "sum": [6, 4]}, {"difference": [1, 2], "sum": [1, 2]}]
    assert predict("subtract", instances=rows, signature_name="serving_default") == {"predictions": expected}
    assert predict("subtract", inputs=rows[0]) == {"outputs": {"difference": [[4, 2]], "sum": [[6, 4]]}}
    assert predict("pixels", instances=[{"b64": RED}]) == {"predictions": [[[[255, 0, 0]]]]}
    assert "either `instances` or `inputs`" in predict("obey", instances=[1], inputs=[1])["error"]
    assert gateway.http.get("/v1/models/obey").json()["model_version_status"][0]["state"] == "AVAILABLE"


def test_v2_pictures_sole_bodies_and_bad_framing(gateway):
    def infer(model, head, raw=b""):
        head = json.dumps(head).encode() if head else b""
        headers = {"inference-header-content-length": str(len(head))}
        return gateway.http.post(f"/v2/models/{model}/infer", content=head + raw, headers=headers)

    picture = {"name": "image", "datatype": "BYTES", "shape": [1, 1], "data": [RED]}
    assert infer("pixels", {"inputs": [picture]}).json()["outputs"][0]["data"] == [255, 0, 0]
    assert infer("obey", None, np.float32([1, 2, 3, 4]).tobytes()).content.endswith(
        np.float32([2, 4, 6, 8]).tobytes()
    )
    tensor = {"name": "x", "datatype": "FP32", "shape": [1, 4], "parameters": {"binary_data_size": 16}}
    for change, size, cause in [
        ({}, 12, "a size that the body holds"),
        ({}, 20, "4 bytes that belong to no input"),
        ({"shape": [2**40, 2**40]}, 16, "the data holds 16"),
        ({"datatype": "FP33"}, 16, "unknown datatype"),
    ]:
        assert cause in infer("obey", {"inputs": [tensor | change]}, bytes(size)).json()["error"]


def test_the_body_limit_holds_after_decompression(gateway):
    bomb = gzip.compress(bytes(257 << 20), 1)
    assert "inflates to more than" in gateway.refusal(
        "obey", content=bomb, headers={"content-encoding": "gzip"}, status=413
    )


def pipeline(gateway, service, **pairs):
    reply = gateway.http.post(
        f"/{service}/prediction", json={"key": list(pairs), "value": list(pairs.values())}
    )
    assert (reply.status_code, reply.json()["err_no"]) == (200, 0), reply.text
    return dict(zip(reply.json()["key"], reply.json()["value"], strict=True))


def test_paddle_servings_housing_request(serve, shared_data):
    gateway = serve({"models": {"uci": shared_data / "uci_housing_model"}})
    assert pipeline(gateway, "uci", x=HOUSE) == {"price": "[[18.901152]]"}
    assert pipeline(gateway, "uci", x=f"{HOUSE};{HOUSE}") == {"price": "[[18.901152]\n [18.901152]]"}


def test_paddle_sentences_pictures_and_long_outputs(gateway, demo):
    assert pipeline(gateway, "sentences", **{"0": "[one]", "1": "第二"}) == {"y": "['[one]', '第二']"}
    seven = base64.b64encode((demo / "seven.pgm").read_bytes()).decode()
    assert pipeline(gateway, "digits", image_0=seven, other=seven)["label"] == "['digit 7', 'digit 7']"
    assert Image.open(io.BytesIO(base64.b64decode(pipeline(gateway, "png", image=RED)["y"]))).getpixel(
        (0, 0)
    ) == (255, 0, 0)
    numbers = list(map(str, range(5000)))
    assert pipeline(gateway, "int32", x=",".join(numbers))["y"].strip("[] ").split() == numbers


@pytest.mark.parametrize(
    ("method", "path", "body", "status", "number"),
    [
        ("POST", "/absent/prediction", "{}", 200, 3002),
        ("POST", "/obey/anything", '{"key": ["x"], "value": ["1, two"]}', 200, 5000),
        ("POST", "/obey/prediction", '{"key": ["x"], "value": ["-1,0,0,0"]}', 200, 9000),
        (
            "POST",
            "/obey/prediction",
            '{"tensors": [{"name": "x", "elemType": 0, "int64Data": ["1","2","3","4"]}]}',
            200,
            0,
        ),
        (
            "POST",
            "/obey/prediction",
            '{"tensors": [{"name": "x", "int64_data": [1], "lod": [0, 5]}]}',
            200,
            5000,
        ),
        ("POST", "/obey/prediction", "{", 400, 5000),
        ("POST", "/nope", "{}", 404, None),
        ("GET", "/obey/prediction", "", 405, None),
    ],
)
def test_paddle_errors(gateway, method, path, body, status, number):
    reply = gateway.http.request(method, path, content=body)
    assert (reply.status_code, reply.json().get("err_no")) == (status, number)


def test_paddle_servings_cpp_endpoint(serve, demo):
    gateway, path = serve(demo / "housing"), "/GeneralModelService/inference"
    tensor = {"float_data": [1.0] * 13, "elem_type": 1, "name": "x", "alias_name": "x", "shape": [1, 13]}
    request = {"tensor": [tensor], "fetch_var_names": ["price"], "log_id": 5}
    (found,) = gateway.http.post(path, json=request).json()["outputs"][0]["tensor"]
    assert (found["alias_name"], found["shape"]) == ("price", [1, 1])
    assert found["float_data"] == pytest.approx(gateway.only("housing", [1] * 13)[0])
    body = MESSAGES.new("Request", **request).SerializeToString()
    reply = gateway.http.post(path, content=body, headers={"content-type": "application/proto"})
    assert MESSAGES.parse("Response", reply.content).outputs[0].tensor[0].float_data == pytest.approx(
        found["float_data"]
    )

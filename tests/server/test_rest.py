"""The REST API. Each test runs through the short lane and through the ASGI app."""

import base64
import io
import json

import numpy as np
import pytest

from support.gateway import npy, plain

PAIR = {"dtype": "float32", "shape": ["batch", 2]}
ROW = [1, 2, 3, 4]


@pytest.fixture(scope="module")
def started(serve_for_module):
    models = {
        "double": plain("double", batch=True),
        "divide": plain("divide"),
        "ints": plain("echo", ["batch", 2], "int64"),
        "bytes": plain("echo", ["batch"], "bytes"),
        "wide": plain("echo", ["batch", "width"]),
        "planes": plain(
            "echo", inputs={"x": {**PAIR, "shape": ["batch", 2, 2, 2], "layout": "NCHW"}}, outputs=None
        ),
        "subtract": plain("subtract", inputs={"a": PAIR, "b": PAIR}, outputs=None),
        "data": plain("double", inputs={"data": {**PAIR, "tensor": "x"}}, outputs=None),
    }
    return serve_for_module({"server": {"max_body": "40MB"}, "models": models})


@pytest.fixture(params=["keep-alive", "close"], ids=["lane", "asgi"])
def gateway(request, started):
    started.http.headers["connection"] = request.param  # the lane leaves closing requests to uvicorn
    return started


def test_a_reply_names_its_model_and_version(gateway):
    reply = gateway.http.post("/models/double/versions/1/predict", json={"inputs": {"x": [ROW]}})
    assert reply.json() == {"model": "double", "version": "1", "outputs": {"y": [[2, 4, 6, 8]]}}


@pytest.mark.parametrize(
    "request_",
    [
        {"inputs": ROW},
        {"inputs": {"x": {"data": ROW, "shape": [1, 4], "dtype": "uint8"}}},
        {"inputs": {"data": ROW}},
        {"inputs": "1, 2, 3, 4"},
        {"inputs": {"b64": base64.b64encode(npy(np.array(ROW))).decode()}},
        {"content": npy(np.array([ROW], ">f8"))},
        {"content": b'\xef\xbb\xbf\r\n{"inputs":\r\n[1,2,3,4]}\r\n'},
        {"content": json.dumps({"inputs": ROW}).encode("utf-16")},
        {
            "content": b'{"inputs": [1,2,3,4]}',
            "headers": {"content-type": "application/x-www-form-urlencoded"},
        },
        {"files": {"x": npy(np.array(ROW, "uint8"))}},
        {"files": {"x": (None, "[1, 2, 3, 4]")}},
    ],
)
def test_every_body_form(gateway, request_):
    assert gateway.predict("double", **request_) == {"y": [[2, 4, 6, 8]]}


def test_repeated_parts_are_a_batch(gateway):
    files = [("x", npy(np.full(4, value))) for value in (1, 2)]
    assert gateway.predict("double", files=files) == {"y": [[2] * 4, [4] * 4]}


def test_an_input_named_data_wins(gateway):
    assert gateway.predict("data", {"data": [1, 2]}) == {"y": [[2, 4]]}


def test_inputs_match_by_name_and_outputs_can_be_chosen(gateway):
    body = {"inputs": {"b": [1, 1], "a": [5, 3]}, "outputs": ["difference"]}
    assert gateway.predict("subtract", json=body) == {"difference": [[4, 2]]}


def test_nan_and_infinity_travel_as_words(gateway):
    assert gateway.predict("divide", [0, 1, -1, "NaN"]) == {"y": [["NaN", "Infinity", "-Infinity", "NaN"]]}


def test_large_integers_never_pass_through_a_float(gateway):
    for row in ([1, 2], [2**63 - 1, -(2**53) - 1], [1, 2]):
        assert gateway.predict("ints", row) == {"y": [row]}


def test_bytes_come_back_whole(gateway):
    sent = ["text\0\0", {"b64": base64.b64encode(b"\xff\x00").decode()}, "", "汉字"]
    assert gateway.predict("bytes", sent) == {"y": sent}


def test_binary_replies(gateway):
    one = gateway.post("double", ROW, headers={"accept": "application/x-npy"})
    np.testing.assert_array_equal(np.load(io.BytesIO(one.content)), np.float32([[2, 4, 6, 8]]), strict=True)
    both = gateway.post("subtract", {"a": [5, 3], "b": [1, 1]}, headers={"accept": "application/x-npz"})
    assert {k: v.tolist() for k, v in np.load(io.BytesIO(both.content)).items()} == {
        "difference": [[4, 2]],
        "sum": [[6, 4]],
    }


def test_a_layout_may_be_a_query_parameter(gateway):
    cube = np.arange(8).reshape(1, 2, 2, 2)
    assert (
        gateway.only("planes", content=npy(cube), params={"layout": "NHWC"}) == cube.transpose(0, 3, 1, 2)
    ).all()


def test_explain_says_what_was_done(gateway):
    reply = gateway.post("double", content=npy(np.array(ROW, "uint8")), params={"explain": "true"})
    assert reply.json()["normalized"] == {"x": ["added the batch axis", "cast uint8 to float32"]}


def test_large_tensors_are_exact_as_json_and_as_binary(gateway):
    array = np.random.default_rng(0).random((3, 100_000), "float32")
    np.testing.assert_array_equal(gateway.only("wide", array).astype("float32"), array)
    large = np.arange(9_000_000, dtype="float32").reshape(1, -1)  # past the memory that a channel keeps
    assert gateway.post("wide", content=npy(large), headers={"accept": "application/x-npy"}).content == npy(
        large
    )


@pytest.mark.parametrize(
    ("model", "body", "code", "cause"),
    [
        (
            "double",
            '{"inputs": [[1,2,3],[4,5,6]]}',
            "bad_shape",
            "input 'x': expected shape [batch, 4], got [2, 3]",
        ),
        ("double", '{"inputs": {"X": [1,2,3,4]}}', "unknown_input", "did you mean 'x'"),
        ("double", '{"inputs": [1,2,3,4], "outputs": ["z"]}', "unknown_output", "'z'"),
        ("double", '{"instances": [1]}', "bad_request", "unknown key 'instances'"),
        ("double", '{"inputs": [1,2,3,', "bad_request", "invalid JSON"),
        ("double", '{"inputs": [1,2,3,1e999]}', "bad_value", "too large"),
        ("double", "", "bad_request", "empty"),
        ("double", npy(np.ones(4))[:-3], "bad_value", "promises 32 bytes"),
        ("double", npy(np.array([{}])), "bad_value", "objects"),
        ("subtract", '{"inputs": {"a": [1,2]}}', "missing_input", "input 'b' is missing"),
        (
            "subtract",
            '{"inputs": {"a": [1,2], "b": [[1,2],[3,4]]}}',
            "bad_shape",
            "axis 'batch' is 2 here and 1",
        ),
        ("subtract", '{"inputs": [1,2]}', "bad_request", "name each one: a, b"),
    ],
)
def test_bad_requests_name_their_cause(gateway, model, body, code, cause):
    reply = gateway.post(model, content=body)
    assert (reply.status_code, reply.json()["code"]) == (400, code)
    assert cause in reply.json()["error"]


def test_a_body_like_an_accepted_one_is_still_checked(gateway):
    for text, status in [
        ("1,2", 200),
        ("3,4", 200),
        ("1,2.5", 400),
        ("1,", 400),
        ("1,2 3", 400),
        ("1,1e30", 400),
    ]:
        assert gateway.post("ints", content=f'{{"inputs":[{text}]}}').status_code == status


def test_errors_stay_short_whatever_was_sent(gateway):
    assert "unknown input" in gateway.refusal("double", {'\n"é' * 50_000: ROW})


def test_unknown_urls_and_methods(gateway):
    assert "did you mean 'double'" in gateway.refusal("duoble", ROW, 404)
    assert gateway.http.post("/models/double/versions/2/predict", json={"inputs": ROW}).status_code == 404
    assert gateway.http.get("/models/double/predict").json()["code"] == "method_not_allowed"
    assert gateway.http.get("/nothing").json()["code"] == "not_found"


def test_a_body_past_the_limit_is_refused(gateway):
    assert "server.max_body" in gateway.refusal("wide", content=bytes(40_000_001), status=413)


def test_every_model_shows_an_example_that_works(gateway):
    for facts in gateway.http.get("/models").json()["models"]:
        assert gateway.post(facts["name"], json=facts["example"]).status_code == 200
        assert gateway.http.get(f"/models/{facts['name']}/ready").status_code == 200

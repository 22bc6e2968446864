import re
import socket
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import pytest

from models.plain import ABORT, RAISE, SLOW
from support.gateway import npy, plain, wait_until
from support.metrics import scrape
from tensorgate.formats.v2_grpc import MESSAGES

ROW = [1, 2, 3, 4]
INFER = "/inference.GRPCInferenceService/ModelInfer"


def infer_message(model):
    tensor = {"name": "x", "datatype": "FP32", "shape": [1, 4]}
    raw = np.float32(ROW).tobytes()
    return MESSAGES.new(
        "ModelInferRequest", model_name=model, inputs=[tensor], raw_input_contents=[raw]
    ).SerializeToString()


@pytest.fixture(scope="module")
def gateway(serve_for_module):
    stages = {
        "first": {"model": "ids", "inputs": {"x": "x"}},
        "second": {"model": "slow", "inputs": {"x": "first.y"}},
    }
    models = {name: plain("obey", batch=True) for name in ("counted", "repaired", "ids", "fragile")}
    return serve_for_module(
        {
            "server": {"grpc_port": 0},
            "models": {**models, "slow": plain("obey", options={"pause": 0.05})},
            "pipelines": {"both": {"inputs": ["x"], "stages": stages, "outputs": {"y": "second.y"}}},
        }
    )


def test_every_request_is_counted_once_under_its_protocol_and_status(gateway):
    with ThreadPoolExecutor(16) as pool:
        list(pool.map(lambda n: gateway.predict("counted", [n] * 4), range(1500)))
    gateway.predict("counted", ROW, headers={"connection": "close"})
    gateway.refusal("counted", [1])
    gateway.refusal("counted", ROW, params={"unknown": 1})
    gateway.refusal("counted", ROW, 403, headers={"origin": "https://page.example"})
    gateway.refusal("counted", [RAISE] * 4, 500)
    gateway.http.post("/v1/models/counted:predict", json={"instances": [ROW]})
    gateway.http.post("/counted/prediction", json={"key": ["x"], "value": ["1"]})
    with grpc.insecure_channel(gateway.grpc_address) as channel:
        for _ in range(3):
            channel.unary_unary(INFER)(infer_message("counted"))
    total = scrape(gateway)
    counts = {
        (s.labels["protocol"], s.labels["status"]): s.value
        for s in total.samples
        if s.name == "tensorgate_requests_total" and s.labels["model"] == "counted"
    }
    assert counts == {
        ("rest", "200"): 1501,
        ("rest", "400"): 2,
        ("rest", "403"): 1,
        ("rest", "500"): 1,
        ("v1", "200"): 1,
        ("paddle", "400"): 1,
        ("v2-grpc", "200"): 3,
    }
    for name in ("request_seconds_count", "model_requests_total", "batch_rows_sum"):
        assert total(name, model="counted") == 1505
    for stage in ("parse", "steps", "queue", "model", "encode"):
        assert total("stage_seconds_total", model="counted", stage=stage) > 0
    assert total("worker_memory_bytes", model="counted") > 10e6


def test_normalizations_are_counted_by_kind(gateway):
    for array in (
        np.float32([ROW]),
        np.float32(ROW),
        np.uint8(ROW),
        np.uint8([ROW]),
        *[np.float64([ROW])] * 5,
    ):
        gateway.predict("repaired", content=npy(array))
    total = scrape(gateway)
    assert [
        total("normalizations_total", model="repaired", kind=kind) for kind in ("cast", "batch_axis")
    ] == [7, 2]


def test_clients_cannot_make_up_labels(gateway):
    for name in ("made-up", "counted/versions/made-up"):
        gateway.refusal(name, ROW, 404)
    gateway.refusal("counted", {"made-up": ROW})
    gateway.http.post("/made-up/prediction", json={})
    with grpc.insecure_channel(gateway.grpc_address) as channel, pytest.raises(grpc.RpcError):
        channel.unary_unary(INFER)(infer_message("made-up"))
    assert "made-up" not in gateway.http.get("/metrics").text
    assert scrape(gateway)("requests_total", model="", status="404") == 3


def test_restarts_departures_and_their_causes_show(gateway):
    gateway.refusal("fragile", [ABORT] * 4, 500, headers={"x-request-id": "order-7"})
    latest = gateway.http.get("/metrics/errors").json()["errors"][0]
    assert (latest["model"], latest["code"], latest["request_id"]) == ("fragile", "worker_died", "order-7")
    assert "request order-7" in gateway.log
    wait_until(lambda: scrape(gateway)("worker_restarts_total", model="fragile") == 2)
    body = b'{"inputs": [%d, 0, 0, 0]}' % SLOW
    with socket.create_connection(("127.0.0.1", gateway.port)) as leaving:
        leaving.sendall(b"POST /models/fragile/predict HTTP/1.1\r\nHost: localhost\r\n")
        leaving.sendall(b"Content-Length: %d\r\n\r\n%b" % (len(body), body))
    wait_until(lambda: scrape(gateway)("requests_total", model="fragile", status="499") == 1)


@pytest.mark.parametrize("connection", ["keep-alive", "close"])
def test_request_ids_go_in_and_out(gateway, connection):
    def id_of(inputs=ROW, **headers):
        return gateway.post("ids", inputs, headers={"connection": connection, **headers}).headers[
            "x-request-id"
        ]

    assert len({id_of() for _ in range(5)} | {id_of([1])}) == 6
    assert id_of(**{"x-request-id": "abc-1"}) == id_of([1], **{"x-request-id": "abc-1"}) == "abc-1"
    assert re.fullmatch(r"[0-9a-f-]+", id_of(**{"x-request-id": "<b>\x1b[0m two words"}))


def test_grpc_has_ids_and_timing_in_its_trailers(gateway):
    with grpc.insecure_channel(gateway.grpc_address) as channel:
        metadata = [("x-request-id", "abc-2"), ("tensorgate-timing", "1")]
        _, call = channel.unary_unary(INFER).with_call(infer_message("ids"), metadata=metadata)
    trailers = dict(call.trailing_metadata())
    assert trailers["x-request-id"] == "abc-2"
    assert "model;dur=" in trailers["server-timing"]


def timing(gateway, name):
    header = gateway.post(name, ROW, headers={"tensorgate-timing": "1"}).headers["server-timing"]
    return {name: float(value) for name, value in re.findall(r"([\w.-]+);dur=([\d.]+)", header)}


def test_server_timing_comes_on_request(gateway):
    assert "server-timing" not in gateway.post("slow", ROW).headers
    stages = timing(gateway, "slow")
    assert list(stages) == ["parse", "steps", "queue", "model", "encode", "total"]
    assert 50 <= stages["model"] <= stages["total"]
    stages = timing(gateway, "both")
    assert 50 <= stages["second.model"] <= stages["second"] <= stages["total"]
    assert "first.queue" in stages


def test_metrics_need_a_key_for_every_model(serve):
    keys = ["wide", {"key": "narrow", "models": ["echo"]}]
    gateway = serve({"server": {"auth": {"keys": keys}}, "models": {"echo": plain("echo")}})
    for path in ("/metrics", "/metrics/errors"):
        replies = [
            gateway.http.get(path, headers={"authorization": f"Bearer {k}"}) for k in ("wide", "narrow", "x")
        ]
        assert [reply.status_code for reply in replies] == [200, 403, 401]

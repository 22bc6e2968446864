"""One real Ray cluster through its life. The tests run in order, since the later ones take a node away."""

import gzip
import io
import os
import pickle
import re
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import httpx
import numpy as np
import pytest
from PIL import Image
from ruamel.yaml import YAML

from support import MODELS, ROOT
from support.gateway import COMMAND, npy, plain, wait_until, write_config
from support.nodes import ADDRESS, BIN, HEAD, Cluster
from support.on_node import OnNode, client_on, needs_namespaces

pytestmark = [needs_namespaces, pytest.mark.soak]

KEY, NARROW_KEY = "a-key-that-no-worker-sees", "only-for-housing"
AUTHORIZED = {"authorization": f"Bearer {KEY}"}
BOTH_NODES = [HEAD, "10.77.0.2"]
ROW = [[1, 2, 3, 4]]
# Ray takes up to a minute to give up on a silent node.
IMPATIENT = {
    "RAY_health_check_period_ms": "500",
    "RAY_health_check_timeout_ms": "2000",
    "RAY_health_check_failure_threshold": "4",
}
HELD = '''
import os, time
from pathlib import Path

def predict(x, folder):
    """A row that starts with -2 aborts. One with 7 is held while `folder` has a file for this node."""
    if x[0, 0] == -2:
        os.abort()
    hold = Path(folder, os.readlink("/proc/self/ns/net"))
    if x[0, 0] == 7 and hold.exists():
        hold.write_text("holding")
        while hold.exists():
            time.sleep(0.02)
    return {"y": x * 2, "environ": "\\n".join(os.environ.values())}
'''
KILL_INGRESS = """
import sys, time, ray

ray.init(sys.argv[1], namespace="serve")
names = {name for name in ray.util.list_named_actors() if "#_ingress#" in name}
assert names, ray.util.list_named_actors()
for name in names:
    ray.kill(ray.get_actor(name))
while names & set(ray.util.list_named_actors()):
    time.sleep(0.1)
"""


@pytest.fixture(scope="module")
def files(oneflow_python, tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    subprocess.run([oneflow_python, MODELS / "oneflow_modules.py", folder], check=True, cwd=folder)
    (folder / "held.py").write_text(HELD)
    (folder / "keys.txt").write_text("soon-revoked\n")
    for number in (1, 2):
        (folder / "scale" / str(number)).mkdir(parents=True)
        (folder / "scale" / str(number) / "model.py").write_text(
            f"def predict(x):\n    return {{'y': x * {number}0}}\n"
        )
    return folder


@pytest.fixture(scope="module")
def config(files, demo):
    def held(name, **settings):
        (files / name).mkdir()
        entry = plain("", path=f"{files}/held.py:predict", outputs=None, **settings)
        return entry | {"options": {"folder": files / name}}

    keys = ["${TENSORGATE_KEY}", {"key": NARROW_KEY, "models": "housing"}, {"file": files / "keys.txt"}]
    picture = {"dtype": "float32", "shape": ["batch", 3, 8, 9], "layout": "NCHW", "image": "rgb"}
    return {
        "server": {"auth": {"keys": keys}},
        "models": {
            "housing": {"path": demo / "housing", "replicas": 2},
            "cnn": {
                "path": f"{MODELS}/oneflow_modules.py:cnn",
                "weights": files / "cnn.safetensors",
                "inputs": {"x": picture},
                "replicas": 2,
            },
            "scale": plain("", path=f"{files}/scale:predict"),
            "held": held("held", max_replicas=2, timeout="5m"),
            "held-once": held("held-once", replicas=2, retry=False),
        },
        "routes": {"older": {"split": {"scale@1": 1}}},
        "pipelines": {
            "both": {
                "inputs": ["x"],
                "stages": {
                    "first": {"model": "held", "inputs": {"x": "x"}},
                    "second": {"model": "scale", "inputs": {"x": "first.y"}},
                },
                "outputs": {"y": "second.y"},
            }
        },
    }


@pytest.fixture(scope="module")
def cluster():
    variables = {"TENSORGATE_KEY": KEY, "HEADER": f"Bearer {KEY}", "BYSTANDER": "not-a-key"}
    with Cluster(12, IMPATIENT | variables) as cluster:
        cluster.add_node()
        yield cluster


@pytest.fixture(scope="module")
def gateway(cluster, config, tmp_path_factory):
    folder = tmp_path_factory.mktemp("ray")
    with OnNode(
        cluster.head, folder, COMMAND, "serve", write_config(folder, config), "--ray", ADDRESS
    ) as gateway:
        gateway.wait_for_log("Serving at", 400)
        gateway.http.headers.update(AUTHORIZED)
        wait_until(lambda: all(len(nodes_of(gateway, name)) == 2 for name in ("housing", "cnn", "held-once")))
        yield gateway


@pytest.fixture(scope="module")
def one_machine(serve_for_module, config):
    models = {name: {**entry, "replicas": 1} for name, entry in config["models"].items()}
    gateway = serve_for_module({**config, "models": models}, env={"TENSORGATE_KEY": KEY})
    gateway.http.headers.update(AUTHORIZED)
    return gateway


def nodes_of(gateway, name):
    return sorted(replica["node"] for replica in gateway.describe(name)["replicas"])


def jpeg():
    pixels = np.random.default_rng(0).integers(0, 256, (8, 9, 3), "uint8")
    Image.fromarray(pixels).save(file := io.BytesIO(), "JPEG")
    return file.getvalue()


def test_both_frameworks_answer_as_they_do_alone_from_replicas_on_both_nodes(gateway, one_machine, files):
    with np.load(files / "cnn.npz") as recorded:
        pictures, scores = recorded["x"].astype("uint8").transpose(0, 2, 3, 1), recorded["out"]
    houses = np.random.default_rng(0).random((5, 1, 13))
    prices = [one_machine.only("housing", house) for house in houses]

    def ask(row):
        np.testing.assert_allclose(gateway.only("housing", houses[row]), prices[row], rtol=1e-5)
        np.testing.assert_allclose(gateway.only("cnn", content=npy(pictures[row])), scores[[row]], 1e-4, 1e-4)

    def every_replica_has_answered():
        list(pool.map(ask, [0, 1, 2, 3, 4] * 8))
        replicas = [replica for name in ("housing", "cnn") for replica in gateway.describe(name)["replicas"]]
        return all(replica["requests"] for replica in replicas)

    with ThreadPoolExecutor(20) as pool:
        wait_until(every_replica_has_answered)
    assert len(nodes_of(gateway, "held")) == 1
    assert nodes_of(gateway, "housing") == nodes_of(gateway, "cnn") == BOTH_NODES


HOUSE = [list(range(13))]
V2_HOUSE = {"id": "a", "inputs": [{"name": "x", "shape": [1, 13], "datatype": "FP32", "data": HOUSE[0]}]}
REQUESTS = {
    "json": (200, "/models/housing/predict?explain=true", {"json": {"inputs": HOUSE[0]}}),
    "csv": (200, "/models/scale/predict", {"content": "1,2,3,4\n5,6,7,8\n"}),
    "large": (200, "/models/scale/predict", {"json": {"inputs": ROW * 30_000}}),
    "npy": (200, "/models/scale/predict", {"content": npy(ROW), "headers": {"accept": "application/x-npy"}}),
    "gzip": (
        200,
        "/models/scale/predict",
        {"content": gzip.compress(npy(ROW)), "headers": {"content-encoding": "gzip"}},
    ),
    "jpeg": (200, "/models/cnn/predict", {"content": jpeg()}),
    "multipart": (200, "/models/cnn/predict", {"files": [("x", jpeg())]}),
    "v2": (200, "/v2/models/housing/infer", {"json": V2_HOUSE}),
    "v1": (200, "/v1/models/housing:predict", {"json": {"instances": HOUSE}}),
    "paddle": (200, "/housing/prediction", {"json": {"key": ["x"], "value": [str(HOUSE[0])[1:-1]]}}),
    "version": (200, "/models/scale/versions/1/predict", {"json": {"inputs": ROW}}),
    "route": (200, "/models/older/predict", {"json": {"inputs": ROW}}),
    "pipeline": (200, "/models/both/predict", {"json": {"inputs": ROW}}),
    "bad shape": (400, "/models/housing/predict", {"json": {"inputs": ROW}}),
    "pickle": (400, "/models/housing/predict", {"content": pickle.dumps(np.array(HOUSE))}),
    "no such version": (404, "/models/scale/versions/3/predict", {"json": {"inputs": ROW}}),
    "no such model": (404, "/models/housin/predict", {"json": {"inputs": ROW}}),
    "wrong key": (401, "/models/scale/predict", {"headers": {"authorization": "Bearer no"}}),
    "narrow key": (403, "/models/scale/predict", {"headers": {"authorization": f"Bearer {NARROW_KEY}"}}),
}


@pytest.mark.parametrize("case", REQUESTS)
def test_a_reply_is_one_machines_to_the_byte(gateway, one_machine, case):
    status, path, request = REQUESTS[case]
    on_ray, alone = (server.http.post(path, **request) for server in (gateway, one_machine))
    assert (on_ray.status_code, alone.status_code) == (status, status), on_ray.text
    assert on_ray.content == alone.content
    assert on_ray.headers["content-type"] == alone.headers["content-type"]


def test_the_listing_has_one_machines_contracts(gateway, one_machine):
    keys = ("name", "kind", "state", "version", "versions", "backend", "inputs", "outputs", "example")
    on_ray, alone = (
        [[facts.get(key) for key in keys] for facts in server.http.get("/models").json()["models"]]
        for server in (gateway, one_machine)
    )
    assert on_ray == alone


def test_metrics_and_timings_cover_the_replicas(gateway):
    def counts():
        lines = gateway.http.get("/metrics").text.splitlines()
        found = dict(line.rsplit(" ", 1) for line in lines if '{model="cnn",version="1"}' in line)
        return {name.partition("{")[0]: float(value) for name, value in found.items()}

    reply = gateway.post("cnn", content=jpeg(), headers={"tensorgate-timing": "1"})
    assert re.search(r"queue;dur=.* model;dur=", reply.headers["server-timing"])
    assert len(set(reply.headers.get_list("x-request-id"))) == 1
    assert counts()["tensorgate_workers"] == 2
    assert counts()["tensorgate_worker_memory_bytes"] > 2e8
    answered = sum(replica["requests"] for replica in gateway.describe("cnn")["replicas"])
    assert counts()["tensorgate_model_requests_total"] >= answered > 0


def test_no_key_reaches_a_worker(gateway, cluster):
    environ = gateway.predict("held", ROW)["environ"]
    assert "not-a-key" in environ.splitlines()
    assert KEY not in environ
    assert cluster.token not in environ


def status_with(key, node):
    with client_on(node) as http:
        return http.get("/models/housing", headers={"authorization": f"Bearer {key}"}).status_code


def test_a_key_is_revoked_on_every_node(gateway, cluster, files):
    def statuses(key):
        return {status_with(key, node) for node in cluster.nodes for _ in range(10)}

    assert (statuses("soon-revoked"), statuses("its-successor")) == ({200}, {401})
    (files / "keys.txt").write_text("its-successor\n")
    wait_until(lambda: statuses("soon-revoked") == {401})
    assert statuses("its-successor") == statuses(KEY) == {200}


def test_a_request_that_kills_its_worker_costs_no_replica(gateway):
    assert gateway.post("held-once", [[-2, 0, 0, 0]]).json()["code"] == "worker_died"
    assert [gateway.predict("held-once", ROW)["y"] for _ in range(4)] == [[[2, 4, 6, 8]]] * 4
    wait_until(lambda: gateway.describe("held-once")["restarts"] >= 1)
    gateway.wait_for_log(r"\[held-once\] .*killed by signal 6")


@contextmanager
def holding(folder, *nodes):
    """Gives each node's file, into which its worker writes once it holds a request."""
    holds = [folder / os.readlink(f"/proc/{node.pid}/ns/net") for node in nodes]
    for hold in holds:
        hold.touch()
    try:
        yield holds
    finally:
        for hold in holds:
            hold.unlink()


def pile_up(pool, gateway, name, until):
    """One by one, since requests that come together share a call, and Ray spreads and counts calls."""
    replies = []

    def add_one():
        if len(replies) < 40:
            replies.append(pool.submit(gateway.post, name, [[7, len(replies), 0, 0]]))
        time.sleep(0.2)
        return until()

    wait_until(add_one, 150)
    return replies


def assert_each_has_its_answer(replies):
    answers = [reply.result().json().get("outputs", {}).get("y") for reply in replies]
    assert answers == [[[14, 2 * row, 0, 0]] for row in range(len(replies))]


def test_a_client_that_leaves_takes_no_other_request_with_it(gateway, cluster, files):
    def send(row, seconds):
        return gateway.post("held", [[7, row, 0, 0]], timeout=seconds)

    with ThreadPoolExecutor(24) as pool, holding(files / "held", *cluster.nodes):
        pairs = [(pool.submit(send, 0, 1), pool.submit(send, row, 180)) for row in range(12)]
        assert all(isinstance(leaving.exception(), httpx.TimeoutException) for leaving, _ in pairs)
    assert_each_has_its_answer([staying for _, staying in pairs])


def test_a_model_that_cannot_keep_up_gains_a_replica(gateway, cluster, files):
    with ThreadPoolExecutor(40) as pool, holding(files / "held", *cluster.nodes):
        late = gateway.post("held", [[7, 0, 0, 0]], headers={"tensorgate-deadline": "0.2s"})
        replies = pile_up(pool, gateway, "held", until=lambda: nodes_of(gateway, "held") == BOTH_NODES)
    assert late.status_code == 504
    assert_each_has_its_answer(replies)


def test_requests_lost_with_a_node_are_rerun_if_allowed_and_service_comes_back(gateway, cluster, files):
    doomed = cluster.nodes[1]
    price, scores = gateway.only("housing", HOUSE), gateway.only("cnn", content=jpeg())
    counted = gateway.describe("housing")["statistics"]["requests"]

    with (
        ThreadPoolExecutor(80) as pool,
        holding(files / "held", *cluster.nodes) as (_, held),
        holding(files / "held-once", *cluster.nodes) as (_, held_once),
    ):
        rerun = pile_up(pool, gateway, "held", until=held.read_text)
        not_rerun = pile_up(pool, gateway, "held-once", until=held_once.read_text)
        doomed.cut_off()
        doomed.kill()
    assert_each_has_its_answer(rerun)
    failed = [reply.result() for reply in not_rerun if reply.result().is_error]
    assert {(reply.status_code, reply.json()["code"]) for reply in failed} == {(500, "worker_died")}

    np.testing.assert_array_equal(gateway.only("housing", HOUSE), price)
    np.testing.assert_array_equal(gateway.only("cnn", content=jpeg()), scores)
    wait_until(lambda: all(nodes_of(gateway, name) == [HEAD, HEAD] for name in ("housing", "cnn")), 180)
    wait_until(lambda: gateway.http.get("/health/ready").is_success, 180)
    assert gateway.predict("both", ROW)["y"] == [[40, 80, 120, 160]]
    assert gateway.describe("housing")["statistics"]["requests"] >= counted


def test_a_new_ingress_does_not_take_a_revoked_key(gateway, cluster):
    cluster.head.run(BIN / "python", "-c", KILL_INGRESS, ADDRESS)
    seen = []
    wait_until(lambda: seen.append(status_with("soon-revoked", cluster.head)) or seen[-1] == 401, 180)
    assert 200 not in seen
    assert status_with("its-successor", cluster.head) == 200
    wait_until(lambda: gateway.http.get("/health/ready").is_success)


def test_it_does_not_join_a_serve_that_listens_elsewhere(gateway, cluster, tmp_path):
    config = write_config(tmp_path, {"models": {"double": plain("double")}})
    result = cluster.head.run(COMMAND, "serve", config, "--ray", ADDRESS, "--port", "8001", check=False)
    assert result.returncode == 1
    assert "Ray Serve already listens on 127.0.0.1:8000" in result.stdout
    assert gateway.http.get("/health/ready").is_success


def test_stopping_the_command_removes_its_models_and_their_workers(gateway, cluster):
    assert "bootstrap.py" in cluster.head.command_lines()
    assert gateway.stop() == 0
    wait_until(lambda: gateway.http.get("/-/routes").json() == {})
    wait_until(lambda: "bootstrap.py" not in cluster.head.command_lines())


def test_a_model_that_cannot_load_fails_the_command_with_its_line(cluster, tmp_path):
    config = write_config(tmp_path, "models:\n  lost:\n    path: nowhere\n")
    result = cluster.head.run(COMMAND, "serve", config, "--ray", ADDRESS, check=False)
    assert result.returncode == 1
    fault = f"{config}:3: models.lost.path: {tmp_path}/nowhere does not exist\n(on the node {HEAD})"
    assert f"\n{fault}\n" in result.stdout


def test_the_rayservices_serve_config_runs(cluster, tmp_path):
    service = YAML().load(ROOT / "deploy/kubernetes/rayservice.yaml")["spec"]["serveConfigV2"]
    config = write_config(tmp_path, service.replace("/srv/service", str(ROOT / "deploy/service")))
    with OnNode(cluster.head, tmp_path, BIN / "serve", "run", "--address", ADDRESS, config) as gateway:
        wait_until(lambda: gateway.http.get("/health/ready").is_success or gateway.process.poll(), 180)
        gateway.refusal("double", ROW, 401)
        assert gateway.predict("double", ROW, headers=AUTHORIZED) == {"y": [[2, 4, 6, 8]]}

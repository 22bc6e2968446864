"""Changing models and routes under live traffic."""

import os
import shutil
import signal
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import psutil
import pytest

from support.gateway import plain, wait_until, write_config
from tensorgate import Client

ROW = [1, 1, 1, 1]
ADMIN = {"authorization": "Bearer admin"}


def write_model(path, factor):
    path.parent.mkdir(exist_ok=True, parents=True)
    path.write_text(f"def predict(x):\n    return {{'y': x * {factor}}}\n")
    return path


def entry(path, **settings):
    return plain("", path=path, **settings)


def factor(gateway, name="m"):
    return gateway.only(name, ROW)[0, 0]


@contextmanager
def traffic(gateway, name, connections=32):
    """Yields a count of (version, factor). A failed request, or a mixed answer, fails the test."""
    seen, stop = Counter(), threading.Event()

    def work(seed):
        rows = np.full((1 + seed % 3, 4), seed + 1.0)
        while not stop.wait(0.005):
            outputs = client.predict(name, rows)
            (found,) = set((outputs["y"] / rows).flat)
            seen[outputs.version, found] += 1

    with Client(gateway.url, retries=0) as client, ThreadPoolExecutor(connections) as pool:
        workers = [pool.submit(work, seed) for seed in range(connections)]
        try:
            yield seen
        finally:
            stop.set()
        for worker in workers:
            worker.result()


@pytest.mark.soak
def test_50_swaps_under_32_connections_fail_nothing_and_leave_nothing(serve, tmp_path):
    write_model(tmp_path / "m/1/model.py", 10)
    server = {"admin_keys": ["admin"], "watch": False}
    gateway = serve({"server": server, "models": {"m": entry(tmp_path / "m", batch=True)}})
    process = psutil.Process(gateway.process.pid)

    def swap():
        shutil.rmtree(tmp_path / "m/2") if (tmp_path / "m/2").exists() else write_model(
            tmp_path / "m/2/model.py", 20
        )
        assert gateway.http.post("/admin/reload", headers=ADMIN).json() == {"reloaded": True, "faults": []}

    def use():
        wait_until(lambda: len(gateway.children()) == 1)
        return process.num_fds(), process.memory_info().rss

    with traffic(gateway, "m") as seen:
        swap(), swap()
        descriptors, memory = use()
        for _ in range(50):
            swap()
        assert use()[0] <= descriptors + 1
        assert use()[1] < memory + 10e6
    assert seen.keys() == {("1", 10), ("2", 20)}


def test_the_highest_version_serves_and_clients_and_routes_may_pin_one(serve, tmp_path):
    for number in (1, 2, 10):
        write_model(tmp_path / f"m/{number}/model.py", number)
    gateway = serve({"models": {"m": entry(tmp_path / "m")}, "routes": {"old": {"split": {"m@2": 1}}}})
    assert (factor(gateway), factor(gateway, "old"), factor(gateway, "m/versions/1")) == (10, 2, 1)
    assert gateway.describe("m")["versions"] == ["1", "2", "10"]
    gateway.refusal("m/versions/3", ROW, 404)
    with traffic(gateway, "m", 4):
        write_model(tmp_path / "m/11/model.py", "(")
        assert "SyntaxError" in wait_until(lambda: gateway.describe("m").get("reload_error"))
        assert (factor(gateway), gateway.http.get("/health/ready").status_code) == (10, 200)
        write_model(tmp_path / "m/11/model.py", 11)
        wait_until(lambda: factor(gateway) == 11)
    assert "reload_error" not in gateway.describe("m")


def test_changed_files_are_noticed_and_only_what_changed_restarts(serve, tmp_path):
    models = {"m": entry(write_model(tmp_path / "a.py", 2)), "other": plain("triple")}
    gateway = serve({"models": models})
    workers = gateway.describe("other")["workers"]
    with traffic(gateway, "m", 4):
        write_model(tmp_path / "a.py", 5)
        wait_until(lambda: factor(gateway) == 5)
        write_config(gateway.folder, {"models": models, "routes": {"new": {"split": {"m": 1}}}})
        wait_until(lambda: gateway.post("new", ROW).status_code == 200)
    assert gateway.describe("other")["workers"] == workers
    write_config(gateway.folder, {"models": {"m": models["m"]}})
    wait_until(lambda: gateway.post("other", ROW).status_code == 404 and not psutil.pid_exists(workers[0]))


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"models": {"m": {"pth": 1}}}, "did you mean 'path'"),
        ({"models": {"m": plain("absent"), "twin": plain("double")}}, "has no 'absent'"),
        ({"models": {"m": plain("echo", ["batch", 5]), "twin": plain("double")}}, "look different"),
        ({"server": {"watch": False, "grpc_port": 0}}, "only at a restart"),
    ],
)
def test_a_bad_change_leaves_the_old_one_serving_and_says_why(serve, change, reason):
    config = {"server": {"watch": False}, "models": {"m": plain("double"), "twin": plain("double")}}
    config["routes"] = {"both": {"split": {"m": 1, "twin": 1}}}
    gateway = serve(config)
    with traffic(gateway, "both", 4):
        write_config(gateway.folder, config | change)
        gateway.process.send_signal(signal.SIGHUP)
        assert reason in wait_until(lambda: gateway.describe("m").get("reload_error"))
        wait_until(lambda: len(gateway.children()) == 2)
    assert reason in gateway.log
    assert (factor(gateway), gateway.http.get("/health/ready").status_code) == (2, 200)


def test_half_copied_paddle_weights_never_take_traffic(serve, paddle_zoo, tmp_path):
    params = shutil.copytree(paddle_zoo / "pir/linear", tmp_path / "m") / "inference.pdiparams"
    gateway, whole = serve(tmp_path / "m"), params.read_bytes()
    before = gateway.only("m", [1] * 13)
    os.truncate(params, len(whole) - 9)
    assert "truncated" in wait_until(lambda: gateway.describe("m").get("reload_error"))
    assert gateway.only("m", [1] * 13) == before
    params.write_bytes(whole[:-4] + np.float32(1000).tobytes())
    wait_until(lambda: gateway.only("m", [1] * 13) - before > 990)


def test_management_is_off_without_an_admin_key_and_knows_only_the_config(serve):
    closed = serve({"models": {"m": plain("double")}})
    for path in ("/admin/reload", "/admin/models/m/unload", "/v2/repository/models/m/load"):
        assert closed.http.post(path, headers=ADMIN).status_code == 403
    gateway = serve({"server": {"admin_keys": ["admin"]}, "models": {"m": plain("double")}})
    assert gateway.http.post("/admin/models/m/unload").status_code == 401
    assert gateway.http.post("/admin/models/plain.py/load", headers=ADMIN).status_code == 404
    assert gateway.http.post("/admin/models/m/unload", headers=ADMIN).json()["state"] == "unloaded"
    assert (gateway.children(), "was unloaded" in gateway.refusal("m", ROW, 503)) == ([], True)
    assert gateway.http.post("/admin/models/m/load", headers=ADMIN).json()["state"] == "ready"
    assert factor(gateway) == 2


@pytest.mark.soak
def test_50_models_in_a_folder_serve_under_a_budget_that_fits_5(serve, tmp_path):
    for number in range(50):
        write_model(tmp_path / f"zoo/m{number}/model.py", number)
    defaults = {**entry(None), "load": "on_demand"}
    config = {"server": {}, "models": tmp_path / "zoo", "defaults": defaults}
    gateway = serve(config)
    assert (gateway.children(), gateway.http.get("/health/ready").status_code) == ([], 200)
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(lambda _: factor(gateway, "m7"), range(8))) == [7] * 8
        (worker,) = gateway.children()
        config["server"]["memory_budget"] = int(5.5 * worker.memory_info().rss)
        write_config(gateway.folder, config)
        write_model(tmp_path / "zoo/m50/model.py", 50)
        wait_until(lambda: gateway.post("m50", ROW).status_code == 200)
        found = list(pool.map(lambda n: (factor(gateway, f"m{n}"), len(gateway.children())), range(50)))
    assert [value for value, _ in found] == list(range(50))
    assert max(count for _, count in found) == 5


def test_an_idle_model_gives_its_memory_back_and_returns(serve):
    gateway = serve({"models": {"m": plain("double", idle_unload="300ms")}})
    wait_until(lambda: not gateway.children())
    assert (gateway.describe("m")["state"], factor(gateway)) == ("unloaded", 2)


def test_a_worker_past_max_memory_is_replaced_without_a_failed_request(serve):
    gateway = serve({"models": {"m": plain("Hoarder", max_memory="150MB")}})
    (first,) = gateway.describe("m")["workers"]
    with traffic(gateway, "m", 1):
        wait_until(lambda: not psutil.pid_exists(first))
    assert gateway.describe("m")["restarts"] == 0

import itertools
import os
import signal
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest

from models.plain import HANG, SLOW
from support.gateway import is_running, load_faults, plain, wait_until
from tensorgate import Client
from tensorgate.runtime.processes.machine import usable_cores

ROW = [1, 2, 3, 4]


def test_a_killed_worker_is_replaced_and_no_request_fails(serve):
    gateway = serve({"models": {"double": plain("double", batch=True), "other": plain("triple")}})
    (before,), other = gateway.describe("double")["workers"], gateway.describe("other")["workers"]

    def call(n):
        if n == 100:
            os.kill(before, signal.SIGKILL)
        return gateway.only("double", [n] * 4)[0, 0]

    with ThreadPoolExecutor(16) as pool:
        assert list(pool.map(call, range(400))) == list(range(0, 800, 2))
    assert gateway.describe("double")["restarts"] == 1
    assert gateway.describe("other")["workers"] == other
    assert gateway.http.get("/health/ready").status_code == 200


def test_readiness_tells_the_truth_while_a_model_cannot_restart(serve, tmp_path):
    fault = tmp_path / "fault"
    gateway = serve({"models": {"fragile": plain("Fragile", options={"fault": str(fault)})}})
    fault.touch()
    os.kill(gateway.describe("fragile")["workers"][0], signal.SIGKILL)
    reply = gateway.post("fragile", ROW)
    assert (reply.status_code, reply.headers["retry-after"]) == (503, "1")
    assert gateway.http.get("/models/fragile/ready").status_code == 503
    assert gateway.http.get("/health/ready").status_code == 503
    assert "the licence server is down" in gateway.log
    fault.unlink()
    wait_until(lambda: gateway.http.get("/health/ready").status_code == 200)
    assert gateway.predict("fragile", ROW) == {"y": [ROW]}


def test_a_model_that_fails_to_load_leaves_the_others_serving(serve):
    gateway = serve({"models": {"broken": plain("absent"), "noisy": plain("noisy")}})
    assert gateway.predict("noisy", ROW) == {"y": [ROW]}
    assert "failed to load" in gateway.refusal("broken", ROW, 503)
    assert "has no 'absent'" in gateway.describe("broken")["error"]
    assert [gateway.http.get(f"/health/{kind}").status_code for kind in ("live", "ready")] == [200, 503]
    gateway.wait_for_log(r"\[noisy\] a framework's banner")


@pytest.fixture
def busy(serve, tmp_path):
    """A gateway with a request in flight, and every process below it."""

    def start(order):
        journal = tmp_path / "journal"
        gateway = serve({"models": {"obey": plain("obey", options={"journal": str(journal)}, replicas=2)}})
        reply = pool.submit(gateway.post, "obey", [order] * 4)
        wait_until(journal.exists)
        return gateway, reply, gateway.children()

    with ThreadPoolExecutor() as pool:
        yield start


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_finishes_requests_and_leaves_no_process(busy, number):
    gateway, reply, children = busy(SLOW)
    assert gateway.stop(number) == 0
    assert reply.result().status_code == 200
    assert len(children) == 2
    assert not any(map(is_running, children))


def test_kill_9_of_the_gateway_leaves_nothing_even_with_a_hung_worker(busy):
    gateway, _, children = busy(HANG)
    for process in (psutil.Process(gateway.process.pid), *children):  # what has no name cannot be left behind
        assert not any(area.path.startswith(("/dev/shm", "/SYSV")) for area in process.memory_maps())
        assert not any(link.laddr for link in process.net_connections("unix"))
    gateway.stop(signal.SIGKILL)
    wait_until(lambda: not any(map(is_running, children)), 10)


def test_a_model_may_have_an_environment_of_its_own(serve):
    entry = plain("facts", outputs=None, environment={"requirements": ["six==1.16.0"]})
    gateway = serve({"models": {"facts": entry}})
    assert gateway.predict("facts", ROW)["python"]
    assert "environments/python-" in psutil.Process(gateway.describe("facts")["workers"][0]).cmdline()[0]


def test_a_missing_shared_library_fails_the_load_with_the_remedy(tmp_path):
    (tmp_path / "model.py").write_text("import ctypes\nctypes.CDLL('libabsent.so.1')\n")
    (fault,) = load_faults(tmp_path, {"m": plain("", path=tmp_path / "model.py")}).values()
    assert "the shared library libabsent.so.1 is missing; install the system package" in fault


def test_a_busy_model_gains_a_replica_unasked(serve, demo):
    gateway = serve({"models": {"resnet": demo / "resnet-paddle"}})
    photos = itertools.repeat(np.zeros((3, 224, 224), "float32"))
    with Client(gateway.url) as client:
        for _ in itertools.islice(client.map("resnet", photos, concurrency=8), 3000):
            if len(gateway.children()) == min(2, usable_cores()):
                return
    pytest.fail("no replica was added")


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_a_model_can_terminate_its_children(serve, method):
    built = {"requirements": ["six==1.16.0"]}
    entry = plain("terminate_children", options={"method": method}, timeout=30, environment=built)
    gateway = serve({"models": {"m": entry}})
    assert gateway.predict("m", [1, 2, 3, 4]) == {"y": [[-signal.SIGTERM] * 4]}
    assert "Traceback" not in gateway.log

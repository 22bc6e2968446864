import os
import signal
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from models.plain import ABORT, HANG
from support.gateway import plain, wait_until

ROW = [1, 2, 3, 4]


def test_a_request_that_kills_is_recognised_when_it_comes_again(serve):
    gateway = serve({"models": {"obey": plain("obey", batch=True)}})
    with ThreadPoolExecutor(16) as pool:
        replies = list(
            pool.map(lambda n: gateway.post("obey", [ABORT] * 4 if n % 2 else [n] * 4), range(600))
        )
    assert [reply.status_code for reply in replies] == [200, 500] * 300
    assert [reply.json()["outputs"]["y"][0][0] for reply in replies[::2]] == list(range(0, 1200, 4))
    assert gateway.describe("obey")["restarts"] == 2


@pytest.mark.parametrize("order", [ABORT, HANG])
@pytest.mark.parametrize("keys", [True, False])
def test_a_client_with_ever_new_poison_gets_a_worker_of_its_own(serve, order, keys):
    server = {"auth": {"keys": ["good", "bad"]}} if keys else {}
    gateway = serve({"server": server, "models": {"obey": plain("obey", batch=True, timeout="500ms")}})
    gateway.http.headers["authorization"] = "Bearer good"
    # With a key it is known across connections. Without, it shares the others' address.
    headers = {"authorization": "Bearer bad", "connection": "close" if keys else "keep-alive"}
    with httpx.Client(base_url=gateway.url, headers=headers, trust_env=False, timeout=60) as poisoner:

        def send(*row):
            return poisoner.post("/models/obey/predict", json={"inputs": row})

        for n in range(3):
            assert send(order, n, 0, 0).status_code in (500, 504)
        workers = wait_until(lambda: gateway.describe("obey")["workers"])
        for n in range(3, 5):
            assert send(order, n, 0, 0).status_code in (500, 504)
            assert gateway.predict("obey", ROW) == {"y": [[2, 4, 6, 8]]}
        assert send(*ROW).json()["outputs"] == {"y": [[2, 4, 6, 8]]}
    assert gateway.describe("obey")["workers"] == workers
    children = gateway.children()
    assert len(children) == 2
    assert gateway.stop() == 0
    assert not any(child.is_running() for child in children)


def test_a_worker_that_was_stopped_from_outside_is_no_requests_fault(serve):
    gateway = serve({"models": {"obey": plain("obey", timeout="1s")}})
    os.kill(gateway.describe("obey")["workers"][0], signal.SIGSTOP)
    assert gateway.predict("obey", ROW) == {"y": [[2, 4, 6, 8]]}

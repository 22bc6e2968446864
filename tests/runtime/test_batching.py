from concurrent.futures import ThreadPoolExecutor

import httpx
import numpy as np
import pytest

from models.plain import ABORT, HANG, RAISE, REFUSE, SLOW
from support.gateway import load_faults, plain, wait_until

ANY_WIDTH = ["batch", "width"]
OUTPUTS = {"y": {"dtype": "float32", "shape": ANY_WIDTH}, "rows": {"dtype": "int64", "shape": ["batch", 1]}}


def obeying(**settings):
    """Its output `rows` shows the batch, so only `y` is listed where a probe must pass."""
    return plain("obey", ANY_WIDTH, **{"batch": {"max_size": 32}, "options": {"pause": 0.05}, **settings})


@pytest.fixture(scope="module")
def journal(tmp_path_factory):
    return tmp_path_factory.mktemp("journal") / "orders.txt"


@pytest.fixture(scope="module")
def gateway(serve_for_module, journal):
    models = {
        "obey": obeying(timeout="1s"),
        "logged": obeying(options={"journal": str(journal)}),
        "once": obeying(retry=False, batch=False, options={"journal": str(journal)}),
        "alone": obeying(batch=None, outputs=OUTPUTS),
        "filter": plain("drop_rows_of_77", batch=True, outputs=None),
        "counter": plain("Counter", options={"start": 10}),
    }
    return serve_for_module({"models": models})


def together(gateway, name, inputs):
    with ThreadPoolExecutor(len(inputs)) as pool:
        return list(pool.map(lambda value: gateway.post(name, value), inputs))


def test_64_clients_with_different_rows_and_shapes_each_get_their_own(gateway):
    rng = np.random.default_rng(0)
    inputs = [rng.integers(0, 1000, (1 + n % 5 * (n % 2), 2 + n % 3)) for n in range(64)]
    for sent, reply in zip(inputs, together(gateway, "obey", inputs), strict=True):
        assert reply.json()["outputs"]["y"] == (sent * 2).tolist()


def test_a_request_larger_than_a_batch_comes_back_in_order(gateway):
    rows = np.arange(200).reshape(100, 2)
    assert (gateway.only("obey", rows) == rows * 2).all()


@pytest.mark.parametrize(
    ("order", "status", "code"),
    [
        (RAISE, 500, "model_failed"),
        (REFUSE, 400, "bad_input"),
        (ABORT, 500, "worker_died"),
        (HANG, 504, "timed_out"),
    ],
)
def test_only_the_guilty_request_fails(gateway, order, status, code):
    replies = together(gateway, "obey", [[order if n == 9 else n, 0] for n in range(16)])
    guilty = replies.pop(9)
    assert (guilty.status_code, guilty.json()["code"]) == (status, code)
    assert "plain.py" not in guilty.text
    assert [reply.json()["outputs"]["y"][0][0] for reply in replies] == [2 * n for n in range(16) if n != 9]


def test_without_retry_a_request_runs_once(gateway, journal):
    journal.write_text("")
    gateway.refusal("once", [ABORT, 0], 500)
    assert journal.read_text() == f"{ABORT}\n"


def test_work_of_a_client_that_gave_up_is_dropped(gateway, journal):
    journal.write_text("")
    with ThreadPoolExecutor() as pool:
        slow = pool.submit(gateway.predict, "logged", [SLOW, 0])
        wait_until(journal.read_text)
        for connection in ("keep-alive", "close"):
            with pytest.raises(httpx.ReadTimeout):
                gateway.post("logged", [77, 0], timeout=0.1, headers={"connection": connection})
        slow.result()
    gateway.predict("logged", [1, 0])
    assert journal.read_text().split() == [str(SLOW), "1"]


def test_a_deadline_answers_504_and_drops_the_queued_work(gateway, journal):
    journal.write_text("")
    with ThreadPoolExecutor() as pool:
        slow = pool.submit(gateway.predict, "logged", [SLOW, 0])
        wait_until(journal.read_text)
        assert "deadline" in gateway.refusal("logged", [77, 0], 504, headers={"tensorgate-deadline": "50ms"})
        slow.result()
    gateway.predict("logged", [1, 0])
    assert journal.read_text().split() == [str(SLOW), "1"]


def test_plain_code_is_not_batched_or_run_unasked(gateway):
    assert {r.json()["outputs"]["rows"][0][0] for r in together(gateway, "alone", [[1, 2]] * 8)} == {1}
    assert gateway.predict("counter", [0] * 4) == {"y": [[11] * 4]}


def test_a_model_that_returns_other_rows_stops_being_batched(gateway):
    assert gateway.describe("filter")["batching"]["enabled"]
    inputs = [[n if n % 3 else 77] * 4 for n in range(24)]
    for sent, reply in zip(inputs, together(gateway, "filter", inputs), strict=True):
        assert reply.json()["outputs"]["y"] == ([sent] if sent[0] != 77 else [])
    assert not gateway.describe("filter")["batching"]["enabled"]


def test_batching_a_model_whose_rows_mix_fails_the_load(tmp_path):
    faults = load_faults(tmp_path, {"centre": plain("centre", batch=True), "alone": plain("centre")})
    assert faults.keys() == {"centre"}
    assert "changes with the other rows" in faults["centre"]

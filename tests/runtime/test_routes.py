from collections import Counter

import pytest

from models.plain import ABORT, RAISE, REFUSE
from support.gateway import load_faults, plain

ROW = [1, 2, 3, 4]


@pytest.fixture(scope="module")
def gateway(serve_for_module):
    models = {"obey": plain("obey"), "triple": plain("triple", dtype="float64"), "broken": plain("absent")}
    routes = {
        "split": {"split": {"obey": 90, "triple": 10}},
        "covered": {"split": {"obey": 1}, "fallback": "triple"},
        "rescued": {"split": {"broken": 1}, "fallback": "triple"},
    }
    return serve_for_module({"models": models, "routes": routes})


def test_a_split_follows_its_weights_and_names_who_answered(gateway):
    replies = [gateway.post("split", ROW).json() for _ in range(1000)]
    counts = Counter((reply["model"], reply["outputs"]["y"][0][0]) for reply in replies)
    assert counts.keys() == {("obey", 2), ("triple", 3)}
    assert abs(counts["triple", 3] - 100) < 50  # five standard deviations


def test_the_fallback_covers_exceptions_and_unloaded_models(gateway):
    assert gateway.post("covered", [RAISE] * 4).json()["model"] == "triple"
    assert gateway.post("rescued", ROW).json()["model"] == "triple"


def test_the_fallback_never_gets_a_refused_or_deadly_request(gateway):
    gateway.refusal("covered", [REFUSE] * 4, 400)
    gateway.refusal("covered", [ABORT] * 4, 500)


def test_targets_must_look_alike(tmp_path):
    models = {"four": plain("echo"), "five": plain("echo", ["batch", 5])}
    faults = load_faults(tmp_path, models, routes={"both": {"split": {"four": 1, "five": 1}}})
    assert "input 'x' is numbers [any, 4] in four, and numbers [any, 5] in five" in faults["both"]

from collections import Counter

import pytest

from models.plain import ABORT, HANG, RAISE, REFUSE
from support.gateway import load_faults, plain, wait_until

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


def test_a_sticky_user_never_flips_and_rules_come_first(serve):
    rules = [{"header": "X-Tier", "equals": ["beta"], "to": "inner"}]
    routes = {
        "r": {"split": {"double": 90, "triple": 10}, "sticky": "X-User", "rules": rules},
        "inner": {"split": {"echo": 1}},
    }
    config = {"models": {name: plain(name) for name in ("double", "triple", "echo")}, "routes": routes}

    def who(gateway, **headers):
        return [
            gateway.post("r", ROW, headers={"x-user": str(n), **headers}).json()["model"] for n in range(300)
        ]

    first, restarted = serve(config), serve(config)
    assert who(first) == who(first, connection="close") == who(restarted, **{"x-tier": "other"})
    assert 10 < who(first).count("triple") < 55
    assert set(who(first, **{"x-tier": "beta"})) == {"echo"}


def test_a_shadow_is_compared_and_cannot_harm_the_primary(serve):
    routes = {"r": {"split": {"triple": 1}, "shadow": "obey"}}
    gateway = serve({"models": {"triple": plain("triple"), "obey": plain("obey")}, "routes": routes})
    gateway.predict("r", ROW)
    shadow = wait_until(lambda: (found := gateway.describe("r")["shadow"])["compared"] and found)
    assert shadow["outputs"] == {"y": {"largest_difference": 4, "top1_agreement": 1}}
    assert shadow["median_ms"].keys() == {"primary", "shadow"}
    for order in [ABORT] * 6 + [HANG] + [1] * 30:
        assert gateway.predict("r", [order] * 4, timeout=5) == {"y": [[3 * order] * 4]}
    wait_until(lambda: gateway.describe("r")["shadow"]["failed"])
    assert gateway.http.get("/health/ready").status_code == 200
    assert gateway.describe("r")["shadow"]["shed"] > 0

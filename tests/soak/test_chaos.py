"""Mixed traffic while workers are killed, stopped and reloaded. Each answer is checked against its input."""

import random
import signal
import subprocess
import sys
import threading
import time
from collections import Counter
from contextlib import closing, suppress

import numpy as np
import psutil
import pytest

from models.plain import ABORT, RAISE, REFUSE
from soak.speakers import PATIENCE, Refused, Speaker
from support import MODELS
from support.gateway import is_running, plain, wait_until, write_config
from support.soak import LONG, SEED, report

ROWS = np.random.default_rng(0).random((4096, 4), np.float32)
FRAMEWORKS = ("paddle", "oneflow", "python")
CLIENTS_EACH = 3
BAD_SHARE = 0.05
TIMEOUT = 5


@pytest.fixture
def networks(paddle_python, oneflow_python, tmp_path):
    np.save(tmp_path / "rows.npy", ROWS)
    exports = [
        subprocess.Popen(
            [python, MODELS / "soak_models.py", name, tmp_path, tmp_path / "rows.npy"], cwd=tmp_path
        )
        for name, python in (("paddle", paddle_python), ("oneflow", oneflow_python))
    ]
    assert [export.wait() for export in exports] == [0, 0]
    return tmp_path


def config_for(folder):
    oneflow = {"path": f"{MODELS}/soak_models.py:in_oneflow", "weights": folder / "oneflow.npz"}
    stages = {
        "first": {"model": "python", "inputs": {"x": "x"}},
        "second": {"model": "halve", "inputs": {"x": "first.y"}},
    }
    halved = {"x": {"steps": [{"scale": 0.5}]}}
    return {
        "server": {"grpc_port": 0, "auth": {"keys": ["client", "poisoner"]}, "admin_keys": ["admin"]},
        "defaults": {"timeout": TIMEOUT, "outputs": {"y": {}}},
        "models": {
            "paddle": {"path": folder / "paddle"},
            "halve": {"path": folder / "paddle", "inputs": halved},
            "oneflow": {**oneflow, "backend": "oneflow", "inputs": plain("obey")["inputs"]},
            "python": plain("obey", batch=True, replicas=2),
        },
        "routes": {"route": {"split": {"paddle": 1, "pipeline": 1}, "shadow": "oneflow"}},
        "pipelines": {"pipeline": {"inputs": ["x"], "stages": stages, "outputs": {"y": "second.y"}}},
    }


class Client(threading.Thread):
    def __init__(self, gateway, model, answers, seed):
        super().__init__()
        self.model, self.answers = model, answers
        self.speaker, self.random = Speaker(gateway, "client"), random.Random(seed)
        self.replies, self.bad, self.faults, self.protocols, self.stopping = 0, 0, [], set(), False

    def run(self):
        with closing(self.speaker):
            while not self.stopping:
                protocol = self.random.choice(Speaker.PROTOCOLS)
                send = self._send_bad if self.random.random() < BAD_SHARE else self._send_good
                try:
                    send(getattr(self.speaker, protocol))
                except (Exception, pytest.fail.Exception) as error:
                    self.faults.append(f"{time.strftime('%X')} {self.model} by {protocol}: {error!r:.300}")
                self.protocols.add(protocol)
                self.replies += 1
                time.sleep(self.random.random() / 50)

    def _rows(self):
        # Now and then a body is large enough to be read in another process.
        count = 2000 if self.random.random() < 0.01 else self.random.randint(1, 4)
        return self.random.choices(range(len(ROWS)), k=count)

    def _send_good(self, send):
        rows = self._rows()
        found = np.ravel(send(self.model, "x", ROWS[rows].astype(float)))
        np.testing.assert_allclose(found, self.answers[rows].ravel(), atol=1e-5)

    def _send_bad(self, send):
        self.bad += 1
        array = ROWS[self._rows()].astype(float)
        cases = [
            ("x", array[:, :3], "expected shape"),
            ("x", array + 1e300, "too large for float32"),
            ("z", array, "unknown input"),
        ]
        if self.model in ("python", "pipeline"):  # these reach the model, and spoil the batch that they join
            cases += [("x", array * 0 + RAISE, "RuntimeError"), ("x", array * 0 + REFUSE, "will not take")]
        name, array, cause = self.random.choice(cases)
        with pytest.raises(Refused, match=cause):
            send(self.model, name, array)


class Chaos:
    """Strikes one at a time, since a request that sees two workers die is taken for their killer."""

    def __init__(self, gateway, config, clients):
        self.gateway, self.config, self.clients = gateway, config, clients
        self.random, self.strikes, self.struck = random.Random(SEED), Counter(), []

    def strike(self, kind, model):
        print(time.strftime("%X"), kind, model, file=sys.stderr)
        getattr(self, kind)(model)
        self.strikes[kind] += 1
        self.wait_for_replies(2)

    def wait_for_replies(self, count):
        goals = {client: client.replies + count for client in self.clients}
        wait_until(lambda: all(client.replies >= goal for client, goal in goals.items()), 2 * PATIENCE)

    def _workers(self, model):
        return wait_until(lambda: self.gateway.describe(model).get("workers"))

    def _signal(self, pid, number):
        """A spare replica may retire by itself at any moment."""
        for child in self.gateway.children():
            if child.pid == pid:
                with suppress(psutil.NoSuchProcess):
                    child.send_signal(number)
                    self.struck.append(child)

    def _wait_for_successor(self, model, pid):
        wait_until(lambda: pid not in self._workers(model))

    def kill(self, model):
        self._signal(pid := self.random.choice(self._workers(model)), signal.SIGKILL)
        self._wait_for_successor(model, pid)

    def freeze(self, model):
        self._signal(pid := self.random.choice(self._workers(model)), signal.SIGSTOP)
        self._wait_for_successor(model, pid)

    def pause(self, model):
        self._signal(pid := self.random.choice(self._workers(model)), signal.SIGSTOP)
        time.sleep(self.random.random() / 2)
        self._signal(pid, signal.SIGCONT)

    def reload(self, model):
        before = set(self._workers(model))
        self.config["models"][model]["timeout"] = TIMEOUT + (self.strikes["reload"] + 1) / 1000
        scratch = self.gateway.folder / "next"
        scratch.mkdir(exist_ok=True)
        write_config(scratch, self.config).replace(self.gateway.config)
        reply = self.gateway.http.post("/admin/reload")
        assert reply.status_code == 200, reply.text
        assert not before & set(self._workers(model))

    def kill_codec(self, _):
        owned = {pid for model in self.config["models"] for pid in self._workers(model)}
        for child in self.gateway.children():
            with suppress(psutil.NoSuchProcess):
                if child.pid not in owned and "codec" in " ".join(child.cmdline()):
                    return self._signal(child.pid, signal.SIGKILL)
        return None

    def poison(self, _):
        with closing(Speaker(self.gateway, "poisoner")) as speaker:
            send = getattr(speaker, self.random.choice(Speaker.PROTOCOLS))
            with pytest.raises(Refused, match="worker"):
                send("python", "x", np.array([[ABORT, self.random.random(), 0, 0]]))


@pytest.mark.timeout(1800)
@pytest.mark.soak
def test_no_answer_is_wrong_or_lost_and_no_good_request_fails(serve, networks):
    config = config_for(networks)
    gateway = serve(config)
    gateway.http.headers["authorization"] = "Bearer admin"
    answers = {name: np.load(networks / f"{name}-answers.npy") for name in ("paddle", "oneflow")}
    answers |= {"python": ROWS * 2, "route": answers["paddle"], "pipeline": answers["paddle"]}
    clients = [
        Client(gateway, model, expected, f"{SEED} {model} {number}")
        for model, expected in answers.items()
        for number in range(CLIENTS_EACH)
    ]
    chaos, end = Chaos(gateway, config, clients), time.monotonic() + 600 * LONG
    for client in clients:
        client.start()
    try:
        chaos.wait_for_replies(20)
        opening = "kill paddle, reload paddle, kill oneflow, pause oneflow, freeze python, reload python"
        for kind, model in map(str.split, f"{opening}, poison python, kill_codec oneflow".split(",")):
            chaos.strike(kind, model)
        while time.monotonic() < end:
            kinds = ["kill", "kill", "freeze", "pause", "reload", "poison", "kill_codec"]
            chaos.strike(chaos.random.choice(kinds), chaos.random.choice(FRAMEWORKS))
            time.sleep(chaos.random.random() * 2)
        wait_until(lambda: all(len(client.protocols) == len(Speaker.PROTOCOLS) for client in clients))
    finally:
        for client in clients:
            client.stopping = True
        for client in clients:
            client.join()

    faults = sorted(fault for client in clients for fault in client.faults)
    requests, bad = (sum(getattr(client, count) for client in clients) for count in ("replies", "bad"))
    report("chaos", requests=requests, bad_requests=bad, faults=len(faults), **chaos.strikes)
    assert not faults, "\n".join(faults[:30])
    wait_until(lambda: gateway.http.get("/health/ready").status_code == 200)
    processes = gateway.children() + chaos.struck
    assert gateway.stop() == 0
    wait_until(lambda: not any(map(is_running, processes)))

"""Hostile neighbours, refused updates and revocations, with each answer held to its request's alone."""

import os
import random
import shutil
import signal
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import numpy as np
import pytest
from onnxruntime.quantization import quantize_dynamic
from PIL import Image

from soak.speakers import Refused, Speaker
from support.gateway import plain, wait_until
from support.onnx_models import save_onnx
from support.pictures import encoded
from support.soak import LONG, SEED, report

HOSTILE = [np.nan, np.inf, -np.inf, 9999, -9999, 1e30, 0]
PROTOCOLS = ("npy", "v2_grpc", "v2_grpc_gzip", "paddle_grpc")
CLIENTS = 12


def config_for(folder, paddle_zoo):
    rng = np.random.default_rng(0)
    arrays = {"w": rng.normal(size=(13, 9)).astype("f"), "naught": np.float32(0), "rows": np.int64([0])}
    signature = "(float[N, 13] x) => (float[N, ?] y)"
    fill = "gap = IsNaN(x) k = Where(gap, naught, x) m = ReduceMean(k, rows) y = Where(gap, m, x)"
    save_onnx(folder / "filling.onnx", fill, signature, **arrays)
    save_onnx(folder / "sound.onnx", "y = MatMul(x, w)", signature, **arrays)
    save_onnx(
        folder / "label.onnx",
        "s = MatMul(x, w) i = ArgMax<axis = 1>(s) y = Cast<to = 1>(i)",
        signature,
        **arrays,
    )
    quantize_dynamic(folder / "label.onnx", folder / "quantized.onnx")
    for name in ("linear", "cnn"):
        shutil.copytree(paddle_zoo / "pir" / name, folder / name)
    (folder / "script.py").write_text("def predict(x): return x * 2")
    (folder / "keys.txt").write_text("")
    height, width = np.load(paddle_zoo / "pir/cnn.npz")["x"].shape[2:]
    picture = {"x": {"image": "rgb", "steps": [{"resize": [height, width]}, {"scale": "1/255"}]}}
    models = {name: {"path": folder / f"{name}.onnx"} for name in ("filling", "sound", "quantized")}
    models |= {
        "linear": {"path": folder / "linear", "outputs": {"y": {}}},
        "pictures": {"path": folder / "cnn", "inputs": picture, "outputs": {"y": {}}},
        "script": plain("", ["batch", 13], path=folder / "script.py", batch=True),
    }
    return {
        "server": {"grpc_port": 0, "auth": {"keys": ["client", {"file": folder / "keys.txt"}]}},
        "models": models,
    }


def made_requests(models, rng):
    """Each as a model, a protocol and what is sent. Half of the tables hold an extreme value."""
    for model in models:
        for number in range(24):
            if model == "pictures":
                pixels = rng.integers(0, 256, (*rng.integers(20, 400, 2), 3), dtype="uint8")
                yield model, ("file", "v2_grpc_file")[number % 2], encoded(Image.fromarray(pixels), "JPEG")
                continue
            rows = rng.normal(size=(rng.integers(1, 4), 13))
            if number % 2:
                rows[0, rng.integers(13)] = HOSTILE[number // 2 % len(HOSTILE)]
            yield model, str(rng.choice(PROTOCOLS)), rows


class Strikes:
    def __init__(self, gateway, folder):
        self.gateway, self.folder = gateway, folder
        self.done, self.slowest_revocation = Counter(), 0

    def refused_update(self, model):
        """The model's file is spoiled, and its workers are killed while that lasts."""
        file = {"script": "script.py", "sound": "sound.onnx", "linear": "linear/inference.pdiparams"}[model]
        whole = (file := self.folder / file).read_bytes()
        file.write_bytes(b"def predict(x): return x - x.mean(0)" if model == "script" else whole[:-9])
        wait_until(lambda: self.gateway.describe(model).get("reload_error"))
        pid = self.gateway.describe(model)["workers"][0]
        with suppress(ProcessLookupError):  # a spare replica may have retired
            os.kill(pid, signal.SIGKILL)
        wait_until(lambda: (workers := self.gateway.describe(model)["workers"]) and pid not in workers)
        time.sleep(0.5)
        file.write_bytes(whole)
        wait_until(lambda: "reload_error" not in self.gateway.describe(model))
        self.done["refused_updates"] += 1

    def revocation(self, protocol):
        key, config = f"passing-{self.done['revocations']}", self.gateway.config.read_text()
        with closing(Speaker(self.gateway, key)) as speaker:

            def is_let_in():
                try:
                    return len(getattr(speaker, protocol)("sound", "x", np.ones((1, 13)))) > 0
                except Refused as refusal:
                    assert "valid key" in str(refusal)  # noqa: PT017
                    return False

            (self.folder / "keys.txt").write_text(key)
            wait_until(is_let_in)
            if self.done["revocations"] % 2:
                self.gateway.config.write_text(config + "}")
            (self.folder / "keys.txt").write_text("")
            started = time.monotonic()
            wait_until(lambda: not is_let_in())
            self.slowest_revocation = max(self.slowest_revocation, time.monotonic() - started)
            self.gateway.config.write_text(config)
            wait_until(lambda: "reload_error" not in self.gateway.describe("sound"))
            assert not is_let_in()
        self.done["revocations"] += 1


@pytest.mark.timeout(1800)
def test_every_answer_is_that_of_its_request_alone(serve, paddle_zoo, tmp_path):
    config = config_for(tmp_path, paddle_zoo)
    gateway, stop, rng = serve(config), threading.Event(), random.Random(SEED)
    gateway.http.headers["authorization"] = "Bearer client"
    requests = list(made_requests(config["models"], np.random.default_rng(SEED)))
    with closing(Speaker(gateway, "client")) as speaker:
        alone = [np.ravel(getattr(speaker, protocol)(model, "x", sent)) for model, protocol, sent in requests]

    def send_until_stopped(seed):
        order, count = random.Random(seed), 0
        with closing(Speaker(gateway, "client")) as speaker:
            while not stop.is_set():
                # The clients keep to one model for a while, so that their requests meet.
                index = int(time.monotonic() * 4) % len(config["models"]) * 24 + order.randrange(24)
                model, protocol, sent = requests[index]
                found = np.ravel(getattr(speaker, protocol)(model, "x", sent))
                np.testing.assert_allclose(found, alone[index], 1e-3, 1e-3, err_msg=f"{model} by {protocol}")
                count += 1
        return count

    strikes, end = Strikes(gateway, tmp_path), time.monotonic() + 180 * LONG
    with ThreadPoolExecutor(CLIENTS) as pool:
        clients = [pool.submit(send_until_stopped, f"{SEED} {number}") for number in range(CLIENTS)]
        try:
            for model in ("script", "linear"):
                strikes.refused_update(model)
                strikes.revocation(rng.choice(PROTOCOLS))
            while time.monotonic() < end and not any(client.done() for client in clients):
                strikes.refused_update(rng.choice(["script", "sound", "linear"]))
                strikes.revocation(rng.choice(PROTOCOLS))
        finally:
            stop.set()
        answers = sum(client.result() for client in clients)

    slowest = round(strikes.slowest_revocation, 2)
    report("isolation", answers=answers, slowest_revocation_seconds=slowest, **strikes.done)
    batched = {name for name in config["models"] if gateway.describe(name)["batching"]["enabled"]}
    assert batched == {"sound", "linear", "pictures", "script"}
    shared = gateway.describe("pictures")["statistics"]
    assert shared["requests"] > shared["runs"]

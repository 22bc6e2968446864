"""A small request is answered while a large one, or a noisy model, is still at work."""

import gzip
import os
import re
import resource
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import numpy as np
import psutil
from PIL import Image

from support.gateway import is_running, npy, plain, wait_until
from support.pictures import encoded
from support.sockets import Connection, post

PICTURE = {
    "dtype": "uint8",
    "shape": ["batch", 2, 2, 3],
    "layout": "NHWC",
    "image": "rgb",
    "steps": [{"resize": 2}],
}


def codec_workers(gateway):
    return [child for child in gateway.children() if "CodecService" in " ".join(child.cmdline())]


def test_large_bodies_leave_a_codec_worker_for_others_and_end_with_their_senders(serve):
    models = {
        "echo": plain("echo", ["batch", 1]),
        "picture": plain("echo", inputs={"x": PICTURE}, outputs=None),
    }
    gateway, cores = serve({"models": models}), len(os.sched_getaffinity(0))
    request = post(gzip.compress(b"0\n" * 16_000_000, 1), b"Content-Encoding: gzip\r\n")

    def reading():
        return [worker for worker in codec_workers(gateway) if worker.memory_info().rss > 95e6]

    with ExitStack() as stack:
        for _ in range(min(cores, 4) + 2):
            stack.enter_context(closing(Connection(gateway.port))).send(request)
        busy = wait_until(lambda: len(found := reading()) >= min(cores, 4) and found)
        for worker in busy:  # so that they outlast the small requests, however quick the machine
            worker.send_signal(signal.SIGSTOP)
        assert gateway.only("picture", content=encoded(Image.new("RGB", (9, 9), "white"))).min() == 255
        assert gateway.predict("echo", content=b'{"inputs": [3]}' + b" " * 500_000) == {"y": [[3]]}
    wait_until(lambda: not any(map(is_running, busy)))
    assert "WARNING" not in gateway.log


def test_a_model_that_prints_megabytes_takes_little_of_the_gateway(serve):
    gateway = serve({"models": {"m": plain("chatter")}})
    assert gateway.predict("m", [1, 2, 3, 4]) == {"y": [[1, 2, 3, 4]]}
    left_out = int(gateway.wait_for_log(r"prints more than the log takes; (\d+) bytes")[1])
    assert left_out > 1e6
    assert 1000 < len(re.findall(r"\[m\] line \d+", gateway.log)) < 20_000


def test_a_small_request_passes_one_of_100000_rows(serve, tmp_path):
    journal = tmp_path / "journal"
    gateway = serve(
        {
            "models": {
                "m": plain("obey", ["batch", 1], batch={"max_size": 16}, options={"journal": str(journal)})
            }
        }
    )
    journal.write_text("")
    rows = np.arange(100_000, dtype="f").reshape(-1, 1)
    with ThreadPoolExecutor() as pool:
        large = pool.submit(gateway.only, "m", content=npy(rows))
        wait_until(journal.read_text)
        (worker,) = map(psutil.Process, gateway.describe("m")["workers"])
        worker.suspend()
        small = pool.submit(gateway.predict, "m", [0.5])
        wait_until(lambda: gateway.describe("m")["queued"] == 2)
        before = len(journal.read_text().split())
        worker.resume()
        assert small.result() == {"y": [[1]]}
        assert (large.result() == rows * 2).all()
    assert journal.read_text().split().index("0.5") - before <= 3 * 16


def test_running_out_of_memory_while_reading_is_not_laid_on_the_model(serve):
    gateway = serve({"models": {"m": plain("echo", ["batch", "n"], "float64")}})
    assert gateway.predict("m", content=b'{"inputs": [3]}' + b" " * 500_000) == {"y": [[3]]}
    for worker in codec_workers(gateway):
        worker.rlimit(resource.RLIMIT_DATA, (worker.memory_info().data + (200 << 20),) * 2)
    packed = gzip.compress(npy(np.zeros((1, 60_000_000), "uint8")), 1)
    refusal = gateway.refusal("m", status=413, content=packed, headers={"content-encoding": "gzip"})
    assert refusal == "the gateway has too little memory for this request; send less at once"
    assert gateway.predict("m", [1]) == {"y": [[1]]}

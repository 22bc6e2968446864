"""Who takes part, and how each is installed, started, asked and checked."""

import asyncio
import json
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import httpx
import numpy as np
import psutil

from benchmarks.workloads import FOLDER
from tensorgate.plugin import Requirements
from tensorgate.runtime.environments import build
from tensorgate_oneflow.plugin import OneFlowBackend
from tensorgate_paddle.plugin import PaddleBackend

PEERS = Path(__file__).parent / "peers"
PACKAGES = {
    "mosec": ("mosec==0.9.8",),
    "triton": ("nvidia-pytriton", "numpy<2"),
    "fastapi": ("fastapi", "uvicorn[standard]"),
    "kserve": ("kserve",),
}
CODECS = ("pysimdjson", "orjson", "simplejpeg", "opencv-python-headless")
ALLOCATOR = {"MALLOC_MMAP_THRESHOLD_": str(32 << 20), "MALLOC_TRIM_THRESHOLD_": str(64 << 20)}
NO_TELEMETRY = {"DO_NOT_TRACK": "1", "OTEL_SDK_DISABLED": "true"}

# (processes, threads in each, largest batch): the best of a sweep on two cores.
TUNING = json.loads((PEERS / "tuning.json").read_text())


@dataclass
class Entrant:
    name: str
    peer: str | None
    tuned: bool = True
    python: str = sys.executable


@cache
def environment(peer, oneflow):
    needs = (OneFlowBackend if oneflow else PaddleBackend).requirements
    packages = (*needs.packages, *PACKAGES[peer], *CODECS)
    return asyncio.run(build(f"peer-{peer}", Requirements(packages, needs.python)))


def entrants(workload):
    yield Entrant("tensorgate", None)
    # Triton's and KServe's protobuf cannot share a process with OneFlow's.
    for peer in ("mosec", "fastapi") if workload.name == "oneflow" else PACKAGES:
        python = environment(peer, workload.name == "oneflow")
        yield Entrant(peer, peer, True, python)
        yield Entrant(f"quick start {peer}", peer, False, python)


def settings_for(workload, peer, tuned):
    processes, threads, batch = TUNING[peer][workload.name] if tuned else (1, 1, 1)
    body = FOLDER / f"{workload.name}.body"
    body.write_bytes(workload.body())
    facts = {"workload": workload.name, "form": workload.form, "path": workload.entry["path"], "body": body}
    facts |= {
        "shape": getattr(workload.value, "shape", (1, 3, 224, 224))[1:],
        "weights": workload.entry.get("weights"),
    }
    facts |= {"tuned": tuned, "processes": processes, "threads": threads, "batch": batch}
    facts["engine_environ"] = {**PaddleBackend.environ, **OneFlowBackend.environ}
    return {
        **os.environ,
        **(ALLOCATOR if tuned else {}),
        **NO_TELEMETRY,
        "PEER": json.dumps(facts, default=str),
    }


def request_for(peer, workload):
    """The path, headers and body in which a peer takes the workload's input."""
    kind = {"json": "application/json", "jpeg": "image/jpeg", "npy": "application/octet-stream"}[
        workload.form
    ]
    paths = {None: "/models/model/predict", "mosec": "/inference", "kserve": "/v1/models/model:predict"}
    if peer != "triton":
        return paths.get(peer, "/predict"), {"Content-Type": kind}, workload.body()
    value, path = workload.value, "/v2/models/model/infer"
    if workload.form == "jpeg":
        tensor, raw = {"shape": [1, 1], "datatype": "BYTES"}, len(value).to_bytes(4, "little") + value
    else:
        tensor, raw = {"shape": value.shape, "datatype": "FP32"}, value.tobytes()
    if workload.form == "json":
        body = {"inputs": [{"name": "x", **tensor, "data": value.ravel().tolist()}]}
        return path, {"Content-Type": kind}, json.dumps(body).encode()
    head = json.dumps(
        {"inputs": [{"name": "x", **tensor, "parameters": {"binary_data_size": len(raw)}}]}
    ).encode()
    return path, {"Inference-Header-Content-Length": str(len(head))}, head + raw


@dataclass
class Server:
    name: str
    tuned: bool
    process: psutil.Process
    url: str
    headers: dict
    body: bytes

    def family(self):
        return [self.process, *self.process.children(recursive=True)]

    def memory(self):
        """Megabytes that would be freed if the server ran alone and stopped, counting shared files once."""
        files, private = {}, 0
        for process in self.family():
            for area in process.memory_maps():
                private += area.anonymous
                files[area.path] = max(files.get(area.path, 0), area.rss - area.anonymous)
        return round((private + sum(files.values())) / 1e6)

    def signal(self, number):
        for process in self.family():
            with suppress(psutil.NoSuchProcess):
                process.send_signal(number)

    @contextmanager
    def alone_among(self, servers):
        """Some servers poll while idle, so the others are paused."""
        others = [server for server in servers if server is not self]
        for server in others:
            server.signal(signal.SIGSTOP)
        try:
            yield
        finally:
            for server in others:
                server.signal(signal.SIGCONT)


@contextmanager
def launch(name, tuned, command, environ, request):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with (FOLDER / f"{name}.log").open("w") as log:
        process = psutil.Popen([*command, "--port", str(port)], stdout=log, stderr=log, env=environ)
    path, headers, body = request
    server = Server(name, tuned, process, f"http://127.0.0.1:{port}{path}", headers, body)
    try:
        yield server, first_reply(server)
    finally:
        family = server.family() if process.poll() is None else []
        for leader in family[:1]:
            leader.terminate()
        for survivor in psutil.wait_procs(family, 3)[1]:
            survivor.kill()


def first_reply(server):
    deadline = time.monotonic() + 180
    while time.monotonic() < deadline and server.process.poll() is None:
        with suppress(httpx.TransportError):
            reply = httpx.post(server.url, headers=server.headers, content=server.body, trust_env=False)
            if reply.status_code == 200:
                return reply
        time.sleep(0.2)
    raise SystemExit(f"{server.name} gave no answer; see {FOLDER / server.name}.log")


@contextmanager
def start(entrant, workload, **other_models):
    """A running server whose answer equals the framework's own."""
    if entrant.peer is None:
        config = FOLDER / "tensorgate.yaml"
        config.write_text(json.dumps({"models": {"model": workload.entry, **other_models}}, default=str))
        command, environ = [sys.executable, "-m", "tensorgate", "serve", config], None
    else:
        command = [entrant.python, PEERS / f"{entrant.peer}_server.py"]
        environ = settings_for(workload, entrant.peer, entrant.tuned)
    with launch(
        entrant.name, entrant.tuned, command, environ, request_for(entrant.peer, workload)
    ) as started:
        server, reply = started
        outputs = reply.json()["outputs"]
        values = [tensor["data"] for tensor in outputs] if isinstance(outputs, list) else outputs.values()
        found = np.sort(np.concatenate([np.ravel(value) for value in values]))
        np.testing.assert_allclose(found, np.sort(bare_work(workload)["answer"]), 1e-3, err_msg=entrant.name)
        yield server


_bare_work = {}


def bare_work(workload):
    """The framework's answer, and the CPU seconds that decoding and the engine take with no server."""
    if workload.name not in _bare_work:
        command = [environment("fastapi", workload.name == "oneflow"), PEERS / "work.py"]
        environ = settings_for(workload, "fastapi", True)
        output = subprocess.run(command, env=environ, capture_output=True, check=True, text=True).stdout
        _bare_work[workload.name] = json.loads(output.splitlines()[-1])
    return _bare_work[workload.name]

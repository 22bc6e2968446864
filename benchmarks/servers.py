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
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

import httpx
import numpy as np
import psutil

from benchmarks.workloads import FOLDER
from tensorgate.config.document import Document
from tensorgate.locations import download
from tensorgate.plugin import Requirements
from tensorgate.runtime.embedded import Embedded
from tensorgate.runtime.environments.interpreters import build
from tensorgate.worker.allocator import HUGE_PAGES
from tensorgate_oneflow.plugin import OneFlowBackend
from tensorgate_paddle.plugin import PaddleBackend

PEERS = Path(__file__).parent / "peers"
PACKAGES = {
    "mosec": ("mosec==0.9.8", "tokenizers"),
    "triton": ("nvidia-pytriton", "numpy<2"),
    "fastapi": ("fastapi", "uvicorn[standard]", "tokenizers"),
    "kserve": ("kserve",),
    "mlserver": ("mlserver", "uvloop<0.22"),
}
FRAMEWORKS = {
    "paddle": PaddleBackend.requirements,
    "oneflow": OneFlowBackend.requirements,
    "engines": Requirements(("onnxruntime", "openvino")),
}
ON_ENGINES = ("digits", "photo", "ocr", "oneflow")
CODECS = (
    "pysimdjson",
    "orjson",
    "simplejpeg",
    "opencv-python-headless",
    "pyclipper",
    "pydantic",
    "ml-dtypes",
)
ALLOCATOR = {"MALLOC_MMAP_THRESHOLD_": str(32 << 20), "MALLOC_TRIM_THRESHOLD_": str(64 << 20), **HUGE_PAGES}
NO_TELEMETRY = {"DO_NOT_TRACK": "1", "OTEL_SDK_DISABLED": "true", "ORT_DISABLE_TELEMETRY": "1"}

# (processes, threads in each, largest batch): the best of a sweep on two cores.
TUNING = json.loads((PEERS / "tuning.json").read_text())


@dataclass
class Entrant:
    name: str
    peer: str | None = None
    tuned: bool = True
    python: str = sys.executable
    grpc: bool = False
    module: str = "tensorgate"
    key: dict | None = None
    settings: dict = field(default_factory=dict)
    """For tensorgate, what is added to its config. For a peer, what is added to its SETTINGS."""


@cache
def environment(peer, framework):
    needs = FRAMEWORKS[framework]
    return asyncio.run(
        build(f"peer-{peer}", Requirements((*needs.packages, *PACKAGES[peer], *CODECS), needs.python))
    )


def framework_of(workload):
    return "oneflow" if workload.name == "oneflow" else "paddle"


def entrants(workload, only, baseline):
    """`only` are the beginnings of the names that take part. Other peers are not even installed."""
    return [entrant for entrant in _entrants(workload, only, baseline) if entrant.name.startswith(only or "")]


def _entrants(workload, only, baseline):
    def is_wanted(name):
        return name.startswith(only or "")

    yield Entrant("tensorgate")
    if baseline:
        yield Entrant("tensorgate baseline", python=baseline)
    # Triton and KServe trail on every light workload, and cannot share a process with OneFlow's protobuf.
    for peer in ("mosec", "fastapi") if workload.slowness > 1 else ("mosec", "triton", "fastapi", "kserve"):
        if is_wanted(peer) or is_wanted(f"quick start {peer}"):
            python = environment(peer, framework_of(workload))
            yield Entrant(peer, peer, True, python)
            yield Entrant(f"quick start {peer}", peer, False, python)
    if baseline:  # two releases are compared at their defaults
        return
    if workload.name in ON_ENGINES:
        yield Entrant("tensorgate auto", settings={"engine": "auto"})
        if converted := conversions(workload):  # `auto` may find that the framework is as fast
            python = environment("mosec", "engines")
            yield Entrant("mosec on that engine", "mosec", True, python, settings={"converted": converted})
    if workload.name == "photo" and "avx512_bf16" in Path("/proc/cpuinfo").read_text():
        lossy = {"engine": "openvino", "precision": "bf16", "reduced_decoding": True}
        conversions(workload, **lossy)
        yield Entrant("tensorgate bf16 and reduced decoding", settings=lossy)


def conversions(workload, **settings):
    """The engine that `auto` picks for each model, and the folder of its files, by the model's path."""
    config = json.loads(json.dumps(workload.config_with(**settings or {"engine": "auto"}), default=str))
    with Embedded(Document("", FOLDER, config)) as served:
        loaded = {model.config.path: model.default.loaded for model in served.gateway.catalog.models.values()}
        return {
            path: (one.engine["name"], one.dispatcher.pool.source.path)
            for path, one in loaded.items()
            if "speed_up" in one.engine
        }


def settings_for(workload, peer, tuned, **more):
    processes, threads, batch = TUNING.get(peer, {}).get(workload.name, (2, 1, 1)) if tuned else (1, 1, 1)
    body = FOLDER / f"{workload.name}.body"
    body.write_bytes(workload.body())
    facts = {
        "workload": workload.name,
        "form": workload.form,
        "body": body,
        "shape": getattr(workload.value, "shape", (1, 3, 224, 224))[1:],
        "paths": [entry["path"] for entry in workload.entries],
        "weights": workload.entry.get("weights"),
        "tokenizer": workload.form == "text"
        and download("hf://sentence-transformers/all-MiniLM-L6-v2/tokenizer.json"),
        "engine_environ": {**PaddleBackend.environ, **OneFlowBackend.environ},
        "tuned": tuned,
        "processes": processes,
        "threads": threads,
        "batch": batch,
        "converted": {},
        "grpc_port": None,
        **more,
    }
    return {
        **os.environ,
        **(ALLOCATOR if tuned else {}),
        **NO_TELEMETRY,
        "PEER": json.dumps(facts, default=str),
    }


def request_for(peer, workload):
    """The path, headers and body in which a peer takes the workload's input."""
    if peer in ("triton", "mlserver"):
        return v2_request(replace(workload, form="json") if peer == "mlserver" else workload, "x")
    kind = {"jpeg": "image/jpeg", "npy": "application/x-npy"}.get(workload.form, "application/json")
    paths = {None: "/models/model/predict", "mosec": "/inference", "kserve": "/v1/models/model:predict"}
    return paths.get(peer, "/predict"), {"Content-Type": kind}, workload.body()


def v2_request(workload, name):
    value, path = workload.value, "/v2/models/model/infer"
    if workload.form == "jpeg":
        tensor, raw = {"shape": [1, 1], "datatype": "BYTES"}, len(value).to_bytes(4, "little") + value
    else:
        tensor, raw = {"shape": value.shape, "datatype": "FP32"}, value.tobytes()
    if workload.form == "json":
        body = {"inputs": [{"name": name, **tensor, "data": value.ravel().tolist()}]}
        return path, {"Content-Type": "application/json"}, json.dumps(body).encode()
    head = json.dumps(
        {"inputs": [{"name": name, **tensor, "parameters": {"binary_data_size": len(raw)}}]}
    ).encode()
    return path, {"Inference-Header-Content-Length": str(len(head))}, head + raw


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@dataclass
class Server:
    name: str
    tuned: bool
    process: psutil.Process
    url: str
    headers: dict
    body: bytes
    grpc_port: int | None = None

    @property
    def root(self):
        return "/".join(self.url.split("/")[:3])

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
        """Some servers poll while idle, so the others are paused. Triton is not, since it then crashes."""
        others = [server for server in servers if server is not self and "triton" not in server.name]
        for server in others:
            server.signal(signal.SIGSTOP)
        try:
            yield
        finally:
            for server in others:
                server.signal(signal.SIGCONT)


@contextmanager
def launch(name, tuned, command, environ, request):
    port = free_port()
    with (FOLDER / f"{name}.log").open("w") as log:
        process = psutil.Popen(
            [*command, "--port", str(port)], stdout=log, stderr=log, env=environ, start_new_session=True
        )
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
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)  # Triton orphans its stubs


def first_reply(server):
    deadline = time.monotonic() + 180
    while time.monotonic() < deadline and server.process.poll() is None:
        with suppress(httpx.TransportError):
            reply = httpx.post(
                server.url, headers=server.headers, content=server.body, timeout=60, trust_env=False
            )
            if reply.status_code == 200:
                return reply
            # Their "not ready" is a 400.
            if reply.status_code in (400, 422, 500) and not server.name.startswith(("triton", "MLServer")):
                break
        time.sleep(0.2)
    raise SystemExit(f"{server.name} gave no answer; see {FOLDER / server.name}.log")


@contextmanager
def start(entrant, workload):
    """A running server whose answer equals the framework's own."""
    grpc_port = free_port() if entrant.grpc else None
    if entrant.peer is None:
        config = FOLDER / f"{entrant.name}.yaml"
        server = {"grpc_port": grpc_port, "auth": entrant.key and {"keys": [entrant.key]}}
        sections = {"server": server, **workload.config_with(**entrant.settings)}
        config.write_text(json.dumps(sections, default=str))
        command, environ = [entrant.python, "-m", entrant.module, "serve", config], None
    else:
        command = [entrant.python, PEERS / f"{entrant.peer}_server.py"]
        environ = settings_for(workload, entrant.peer, entrant.tuned, grpc_port=grpc_port, **entrant.settings)
    request = request_for(entrant.peer, workload)
    if entrant.key:
        request[1]["Authorization"] = f"Bearer {entrant.key['key']}"
    with launch(entrant.name, entrant.tuned, command, environ, request) as (server, reply):
        outputs = reply.json()["outputs"]
        values = [tensor["data"] for tensor in outputs] if isinstance(outputs, list) else outputs.values()
        found = np.concatenate([array for value in values if (array := np.ravel(value)).dtype.kind in "if"])
        allowed = 0.2 if "precision" in entrant.settings else 1e-3
        np.testing.assert_allclose(
            np.sort(found), np.sort(bare_work(workload)["answer"]), allowed, 1e-5, err_msg=entrant.name
        )
        yield replace(server, grpc_port=grpc_port)


_bare_work = {}


def bare_work(workload):
    """The framework's answer, and the CPU seconds that decoding and the engine take with no server."""
    if workload.name not in _bare_work:
        command = [environment("fastapi", framework_of(workload)), PEERS / "work.py"]
        environ = settings_for(workload, "fastapi", True)
        output = subprocess.run(command, env=environ, capture_output=True, check=True, text=True).stdout
        _bare_work[workload.name] = json.loads(output.splitlines()[-1])
    return _bare_work[workload.name]

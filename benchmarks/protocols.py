"""Each protocol and the client, on the housing model and on a large tensor."""

import asyncio
import json
import re
import subprocess
import sys
from collections import defaultdict
from contextlib import ExitStack
from dataclasses import replace
from statistics import median

import grpc
import numpy as np

from benchmarks import servers, workloads
from benchmarks.load import drive
from tensorgate.formats.paddle_protobuf import PIPELINE_MESSAGES as PADDLE
from tensorgate.formats.v2_grpc import MESSAGES as V2
from tensorgate.plugin import Requirements
from tensorgate.runtime.environments.interpreters import build

INFER = "/inference.GRPCInferenceService/ModelInfer"
PEERS = ("triton", "kserve", "mlserver")


def install():
    for peer in (*PEERS, "fastapi"):
        servers.environment(peer, "paddle")
    return asyncio.run(build("client-triton", Requirements(("tritonclient[http,grpc]==2.76.0",))))


def over_http(server, request):
    path, headers, body = request
    aimed = replace(server, url=server.root + path, headers=headers, body=body)
    assert not json.loads(servers.first_reply(aimed).content).get("err_no")
    return lambda seconds: drive(aimed, 64, seconds)["rate"]


def over_grpc(server, method, message, is_right):
    payload, file = message.SerializeToString(), workloads.FOLDER / f"{id(message)}-{server.grpc_port}.grpc"
    with grpc.insecure_channel(f"127.0.0.1:{server.grpc_port}") as channel:
        assert is_right(channel.unary_unary(method)(payload, wait_for_ready=True, timeout=60)), server.name
    file.write_bytes(b"\0" + len(payload).to_bytes(4, "big") + payload)

    def measure(seconds):
        headers = ["-H", "content-type: application/grpc", "-H", "te: trailers"]
        command = ["h2load", "-c4", "-m16", f"-D{seconds}", "-d", file, *headers]
        report = subprocess.check_output(
            [*command, f"http://127.0.0.1:{server.grpc_port}{method}"], text=True
        )
        return float(re.search(r"([\d.]+) req/s", report)[1])

    return measure


def cases(workload, running):
    """(row, column, server, measure) for every pair that exists."""
    ours, array = running[0], np.float32(workload.value)
    name, expected = "x" if workload.name == "housing" else "image", servers.bare_work(workload)["answer"][-1]
    json_type, text = (
        {"Content-Type": "application/json"},
        ",".join(map(str, workload.value.ravel().tolist())),
    )

    def has_answer(reply):
        reply = V2.parse("ModelInferResponse", reply)
        raws = reply.raw_output_contents
        found = np.frombuffer(raws[-1], "f") if raws else reply.outputs[-1].contents.fp32_contents
        return np.isclose(found[0], expected, 1e-3)

    yield (
        "Native REST, JSON",
        "tensorgate",
        ours,
        over_http(ours, servers.request_for(None, replace(workload, form="json"))),
    )
    for label, form in (("JSON", "json"), ("binary", "npy")):
        for server, input_name in ((ours, name), (running[1], "x")):
            request = servers.v2_request(
                replace(workload, form=form, value=workload.value if form == "json" else array), input_name
            )
            yield f"v2 REST, {label}", server.name, server, over_http(server, request)
    body = json.dumps({"instances": workload.value.tolist()}).encode()
    yield "v1 REST", "tensorgate", ours, over_http(ours, ("/v1/models/model:predict", json_type, body))
    for server in running:
        tensor = {"name": name if server is ours else "x", "datatype": "FP32", "shape": array.shape}
        message = V2.new(
            "ModelInferRequest", model_name="model", inputs=[tensor], raw_input_contents=[array.tobytes()]
        )
        yield "v2 gRPC", server.name, server, over_grpc(server, INFER, message, has_answer)
    tensor = {
        "name": name,
        "elem_type": 1,
        "shape": array.shape,
        "float_data": workload.value.ravel().tolist(),
    }
    fields = {"key": [name], "value": [text]} if array.ndim == 2 else {"tensors": [tensor]}
    yield (
        "Paddle Serving, HTTP",
        "tensorgate",
        ours,
        over_http(ours, ("/model/prediction", json_type, json.dumps(fields).encode())),
    )
    method, message = f"/{PADDLE.name}.PipelineService/inference", PADDLE.new("Request", **fields)
    yield (
        "Paddle Serving, gRPC",
        "tensorgate",
        ours,
        over_grpc(ours, method, message, lambda r: not PADDLE.parse("Response", r).err_no),
    )
    np.save(file := workloads.FOLDER / "client.npy", array)
    for library, python in (("tensorgate", sys.executable), ("tritonclient", install())):
        command = [
            python,
            servers.PEERS / "client_loop.py",
            library,
            ours.root.partition("//")[2],
            file,
            name,
        ]
        yield (
            "Python client, one thread",
            library,
            ours,
            lambda s, c=command: float(subprocess.check_output([*c, str(s)])),
        )


def compare(rounds, seconds):
    rates = defaultdict(lambda: defaultdict(lambda: defaultdict(list)))
    for name in ("housing", "tensor-binary"):
        workload = workloads.prepare(name)
        entrants = [servers.Entrant("tensorgate", grpc=True)]
        entrants += [
            servers.Entrant(peer, peer, python=servers.environment(peer, "paddle"), grpc=True)
            for peer in PEERS
        ]
        with ExitStack() as stack:
            running = [stack.enter_context(servers.start(entrant, workload)) for entrant in entrants]
            drive(running[0], 64, 3)  # its replicas start under load
            # Idle servers are not paused here: Triton crashed in the runs where they were.
            for row, column, _, measure in list(cases(workload, running)) * min(rounds, 3):
                if not rates[row][name][column]:
                    measure(1)
                rates[row][name][column].append(measure(seconds))
    lines = ["| Protocol | Housing | Peers | 3x224x224 tensor | Peers |", "| --- | --: | --- | --: | --- |"]
    for row, by_workload in rates.items():
        cells = [row]
        for found in by_workload.values():
            own = median(found.pop("tensorgate"))
            others = (f"{peer} {median(r):,.0f} ({own / median(r):.1f}x)" for peer, r in found.items())
            cells += [f"{own:,.0f}", ", ".join(others)]
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines) + "\n"

"""What Ray costs a request: the same config and cores, served alone and on a Ray cluster of one node.

Run it as root, with `python -m benchmarks.cluster`. It all happens in a network namespace of its own.
"""

import json
import os
import sys
from dataclasses import replace

import numpy as np

from benchmarks import servers, workloads
from benchmarks.load import drive
from benchmarks.report import TITLES, number, table
from tests.support.nodes import ADDRESS, Cluster, obstacle

CONNECTIONS = {"housing": 64, "photo": 32}
SECONDS = 4
CORES = len(os.sched_getaffinity(0))


def measure(cluster, loads, title, *flags, **settings):
    """For each workload: its answer, requests a second under load, and a lone client's milliseconds."""
    config = cluster.folder / f"{title}.yaml"
    models = {load.name: load.entry | settings.get(load.name, {}) for load in loads}
    config.write_text(json.dumps({"models": models}, default=str))
    command = cluster.head.command(sys.executable, "-m", "tensorgate", "serve", config, *flags)
    requests = [(f"/models/{load.name}/predict", *servers.request_for(None, load)[1:]) for load in loads]
    found = {}
    with servers.launch(title, True, command, cluster.environ, requests[0]) as (first, _):
        for load, (path, headers, body) in zip(loads, requests, strict=True):
            server = replace(first, url=first.root + path, headers=headers, body=body)
            answer = servers.first_reply(server).json()["outputs"]
            drive(server, CONNECTIONS[load.name], SECONDS)  # replicas arrive, and kernels are compiled
            busy, alone = drive(server, CONNECTIONS[load.name], SECONDS), drive(server, 1, 2)
            if busy["errors"] or alone["errors"]:
                raise SystemExit(f"requests failed; see {workloads.FOLDER / title}.log")
            found[load.name] = answer, busy["rate"], alone["p50"]
    return found


def row(name, alone, on_ray):
    (expected, rate, latency), (answer, ray_rate, ray_latency) = alone[name], on_ray[name]
    for output, value in expected.items():
        np.testing.assert_allclose(answer[output], value, rtol=1e-4)
    added = 1000 * CORES * (1 / ray_rate - 1 / rate)
    return [TITLES[name], *map(number, (rate, ray_rate, latency, ray_latency, added))]


def main():
    if reason := obstacle():
        raise SystemExit(reason)
    workloads.FOLDER.mkdir(parents=True, exist_ok=True)
    loads = [workloads.prepare(name) for name in CONNECTIONS]
    with Cluster(CORES + 1) as cluster, cluster.head.network():
        alone = measure(cluster, loads, "alone")
        on_ray = measure(cluster, loads, "on-ray", "--ray", ADDRESS, photo={"replicas": CORES})
    columns = [
        "Workload",
        "Requests a second, one machine",
        "On Ray",
        "Lone ms, one machine",
        "On Ray",
        "Core ms that Ray adds to a request",
    ]
    print(table(columns, [row(name, alone, on_ray) for name in CONNECTIONS]), end="")


if __name__ == "__main__":
    main()

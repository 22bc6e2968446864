"""Load from wrk, and the floor."""

import json
import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks import servers

SCRIPT = """
wrk.method = "POST"
wrk.body = io.open("{body}", "rb"):read("*a")
{headers}
function done(s, latency)
  local e = s.errors
  print(string.format('{{"rate": %f, "p50": %f, "p99": %f, "errors": %d, "requests": %d}}',
    s.requests / s.duration * 1e6, latency:percentile(50) / 1e3, latency:percentile(99) / 1e3,
    e.connect + e.read + e.write + e.status + e.timeout, s.requests))
end
"""


def drive(server, connections, seconds):
    with tempfile.TemporaryDirectory() as folder:
        body, script = Path(folder, "body"), Path(folder, "post.lua")
        body.write_bytes(server.body)
        headers = "\n".join(f'wrk.headers["{name}"] = "{value}"' for name, value in server.headers.items())
        script.write_text(SCRIPT.format(body=body, headers=headers))
        command = [
            "wrk",
            "-t1",
            f"-c{connections}",
            f"-d{seconds}s",
            "--timeout=60s",
            "-s",
            script,
            server.url,
        ]
        output = subprocess.check_output(command, text=True)
    servers.first_reply(server)  # waits out what the closed connections left queued
    return {"connections": connections, **json.loads(output.splitlines()[-1])}


def floor_of(workload):
    """The rate if a bare httptools echo, wrk, decoding and the engine had the cores to themselves."""
    command = [sys.executable, servers.PEERS / "echo_server.py"]
    with servers.launch("echo", True, command, None, servers.request_for(None, workload)) as (echo, _):

        def used():
            return sum(echo.process.cpu_times()[:2]) + sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

        before = used()
        requests = drive(echo, 64, 2)["requests"]
        transport = (used() - before) / requests
    return len(os.sched_getaffinity(0)) / (transport + servers.bare_work(workload)["seconds"])

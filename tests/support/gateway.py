"""The real `tensorgate` command, as a test sees it."""

import io
import json
import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import httpx
import numpy as np
import psutil

from support import MODELS

COMMAND = str(Path(sys.executable).with_name("tensorgate"))


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.02)
    return result


def run(*arguments, env=None, **options):
    command = [COMMAND, *map(str, arguments)]
    return subprocess.run(
        command, capture_output=True, text=True, env={**os.environ, **(env or {})}, **options
    )


def write_config(folder, config):
    path = folder / "config.yaml"
    path.write_text(config if isinstance(config, str) else json.dumps(config, indent=1, default=str))
    return path


def load_faults(folder, models, **sections):
    """What `tensorgate check` says of each model that it refuses."""
    result = run("check", write_config(folder, {"models": models, **sections}))
    faults = re.findall(r"(?ms)^\S+config\.yaml:\d+: \w+\.([\w-]+)(.*?)(?=^\S|\Z)", result.stderr)
    assert result.returncode == bool(faults), result.stderr
    return dict(faults)


def plain(function, shape=("batch", 4), dtype="float32", **settings):
    """A config entry for a function of tests/models/plain.py that takes `x` and gives `y`."""
    tensor = {"dtype": dtype, "shape": list(shape)}
    entry = {"path": f"{MODELS}/plain.py:{function}", "inputs": {"x": tensor}, "outputs": {"y": tensor}}
    return {key: value for key, value in (entry | settings).items() if value is not None}


def npy(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


def peak_memory(pid):
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) << 10


def is_running(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


class Gateway:
    def __init__(self, folder, config, *flags, env=None, wait=True, command="serve"):
        self.folder = folder
        self.config = write_config(folder, config) if isinstance(config, dict | str) else config
        self._log = folder / "gateway.log"
        with self._log.open("w") as log:
            arguments = [COMMAND, command, *filter(None, [self.config]), "--port", "0", *map(str, flags)]
            environ = {**os.environ, **(env or {})}
            self.process = subprocess.Popen(arguments, stdout=log, stderr=log, env=environ)
        self._wait = wait

    def __enter__(self):
        try:
            self.url = self.wait_for_log(r"listening on (\S+);", 600)[1]
            self.port = int(self.url.rpartition(":")[2])
            limits = httpx.Limits(max_connections=None, max_keepalive_connections=None)
            self.http = httpx.Client(base_url=self.url, timeout=120, limits=limits, trust_env=False)
            if self._wait:
                self.wait_for_log("Serving at", 600)
        except BaseException:
            self.process.kill()
            self.process.wait()
            raise
        return self

    def __exit__(self, *error):
        self.http.close()
        self.stop()
        print(self.log)

    def stop(self, number=signal.SIGTERM):
        self.process.send_signal(number)
        try:
            return self.process.wait(40)
        finally:
            self.process.kill()

    @property
    def log(self):
        return self._log.read_text()

    def wait_for_log(self, pattern, seconds=60):
        def found():
            ended = self.process.poll() is not None
            match = re.search(pattern, self.log)
            assert match or not ended, self.log
            return match

        return wait_until(found, seconds)

    @property
    def grpc_address(self):
        return "127.0.0.1:" + self.wait_for_log(r"gRPC on port (\d+)")[1]

    def children(self):
        return psutil.Process(self.process.pid).children(recursive=True)

    def describe(self, name):
        return self.http.get(f"/models/{name}").json()

    def post(self, name, inputs=None, **request):
        """`inputs` goes as JSON, arrays too. Anything else is for httpx."""
        if inputs is not None:
            request["content"] = json.dumps({"inputs": inputs}, default=lambda array: array.tolist())
        return self.http.post(f"/models/{name}/predict", **request)

    def predict(self, name, inputs=None, **request):
        reply = self.post(name, inputs, **request)
        assert reply.status_code == 200, reply.text
        return reply.json()["outputs"]

    def only(self, name, inputs=None, **request):
        """The model's one output, as an array."""
        (value,) = self.predict(name, inputs, **request).values()
        return np.array(value)

    def refusal(self, name, inputs=None, status=400, **request):
        reply = self.post(name, inputs, **request)
        assert reply.status_code == status, reply.text
        assert len(reply.content) < 1024
        return reply.json()["error"]

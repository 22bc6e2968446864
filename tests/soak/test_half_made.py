"""A build or a download that is cut short, out of disk or run twice at once leaves nothing half-made in use.

Both fetch one module from a server of the test's own. The module fails to run unless it is whole.
"""

import hashlib
import io
import json
import os
import shutil
import signal
import subprocess
import threading
import zipfile
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import psutil
import pytest

from support.gateway import COMMAND, is_running, plain, wait_until, write_config
from tensorgate.cache.entries import entry_for

MODULE = b"def predict(x):\n    return {'y': x * FACTOR}\n" + b"# padding\n" * 1_200_000 + b"FACTOR = 2\n"
COMMIT = "1" * 40
WHEEL = "whole-1-py3-none-any.whl"


def wheel():
    files = {
        "whole.py": MODULE,
        "whole-1.dist-info/METADATA": "Metadata-Version: 2.1\nName: whole\nVersion: 1\n",
        "whole-1.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        "whole-1.dist-info/RECORD": "",
    }
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for name, content in files.items():
            archive.writestr(zipfile.ZipInfo(name), content)
    return file.getvalue()


class Source(BaseHTTPRequestHandler):
    """A model hub with one repository, and a wheel. It holds back each file's end until `flowing` is set."""

    def do_HEAD(self):
        path = self.path.partition("?")[0]
        listing = [{"type": "file", "path": "whole.py", "size": len(MODULE), "oid": "2" * 40}]
        facts = listing if "/tree/" in path else {"id": "own/repo", "sha": COMMIT}
        is_file = not path.startswith("/api/")
        body = wheel() if path.endswith(WHEEL) else MODULE if is_file else json.dumps(facts).encode()
        self.send_response(200)
        self.send_header("content-length", str(len(body)))
        self.send_header("etag", f'"{hashlib.sha1(body).hexdigest()}"')
        self.send_header("x-repo-commit", COMMIT)
        self.end_headers()
        return body, is_file

    def do_GET(self):
        body, is_file = self.do_HEAD()
        with suppress(OSError):
            self.wfile.write(body[:-1000])
            if is_file:
                self.server.begun.set()
                self.server.flowing.wait()
            self.wfile.write(body[-1000:])

    def log_message(self, *_):
        pass


@pytest.fixture
def source():
    with ThreadingHTTPServer(("127.0.0.1", 0), Source) as server:
        server.begun, server.flowing = threading.Event(), threading.Event()
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        yield server
        server.flowing.set()
        server.shutdown()


@pytest.fixture(params=["build", "download"])
def check(request, source, tmp_path):
    """Starts `tensorgate check`, which loads and runs the model as `serve` does, on an empty cache."""
    url, cache, started = f"http://127.0.0.1:{source.server_port}", tmp_path / "cache", []
    cache.mkdir()
    (tmp_path / "model.py").write_text("from whole import predict")
    entries = {
        "build": {"path": "model.py:predict", "environment": {"requirements": [f"whole @ {url}/{WHEEL}"]}},
        "download": {"path": "hf://own/repo/whole.py:predict"},
    }
    config = write_config(tmp_path, {"models": {"m": plain("", outputs=None, **entries[request.param])}})
    places = {"TENSORGATE_CACHE": str(cache), "HF_HOME": str(cache), "HF_HUB_CACHE": str(cache / "hub")}

    def start(*wrapper):
        # numpy comes from uv's usual cache, so that no test waits for the package index to send it.
        environ = {
            "UV_CACHE_DIR": str(entry_for("downloads", "uv", "")),
            **os.environ,
            **places,
            "HF_ENDPOINT": url,
        }
        output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        started.append(psutil.Popen([*wrapper, COMMAND, "check", config], env=environ, **output))
        return started[-1]

    yield start
    for process in started:
        with process, suppress(psutil.NoSuchProcess):
            process.kill()


def succeeds(process):
    output = process.communicate()[0]
    assert process.returncode == 0, output
    return output


def test_a_gateway_killed_midway_takes_its_helper_along_and_the_next_starts_afresh(check, source):
    first = check()
    assert source.begun.wait(300)
    helpers = first.children(recursive=True)
    first.send_signal(signal.SIGKILL)
    try:
        wait_until(lambda: not any(map(is_running, helpers)), 20)
    finally:
        for helper in filter(is_running, helpers):
            helper.kill()
    source.flowing.set()
    succeeds(check())


@pytest.mark.soak
def test_two_gateways_at_once_share_one(check, source):
    both = [check(), check()]
    assert source.begun.wait(300)
    source.flowing.set()
    assert "".join(map(succeeds, both)).count("building the") <= 1


def test_a_full_disk_is_named_and_with_room_the_next_try_works(check, source, tmp_path):
    if not shutil.which("unshare") or subprocess.run(["unshare", "-rm", "true"]).returncode:
        pytest.skip("needs `unshare`, and leave to make a mount namespace")
    source.flowing.set()
    script = """mount -t tmpfs -o size=4m tmpfs "$0" && ! "$@" && echo NOW WITH ROOM &&
        mount -o remount,size=400m "$0" && exec "$@" """
    full = succeeds(check("unshare", "-rm", "sh", "-c", script, tmp_path / "cache")).partition("NOW WITH")[0]
    assert "No space left on device" in full
    assert "Traceback" not in full

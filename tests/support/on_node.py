"""A command that serves on a node, with a client that stands there too."""

import signal

import httpx
import pytest

from support import nodes
from support.gateway import Gateway

needs_namespaces = pytest.mark.skipif(bool(nodes.obstacle()), reason=nodes.obstacle() or "")


class _FromNode(httpx.HTTPTransport):
    def __init__(self, node):
        super().__init__(limits=httpx.Limits(max_connections=None))
        self._node = node

    def handle_request(self, request):
        with self._node.network():
            return super().handle_request(request)


def client_on(node, port=8000):
    url = f"http://127.0.0.1:{port}"
    return httpx.Client(base_url=url, timeout=180, transport=_FromNode(node), trust_env=False)


class OnNode(Gateway):
    def __init__(self, node, folder, *command, port=8000, env=None):
        self._log = folder / "gateway.log"
        with self._log.open("w") as log:
            self.process = node.popen(*command, stdout=log, stderr=log, env=env)
        self.http = client_on(node, port)

    def __enter__(self):
        return self

    def stop(self, number=signal.SIGTERM):
        if self.process.poll() is None:
            self.process.children()[0].send_signal(number)  # nsenter passes no signal on
        return self.process.wait(120)

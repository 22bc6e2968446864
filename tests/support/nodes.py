"""Real Ray nodes, each in namespaces of its own with no route out, since Ray calls home as it starts."""

import ctypes
import os
import secrets
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from tensorgate.locations import cache_folder

HEAD = "10.77.0.1"
ADDRESS = f"{HEAD}:6379"
BIN = Path(sys.executable).parent

_CLONE_NEWNET = 0x40000000
_LIBC = ctypes.CDLL(None, use_errno=True)


def obstacle():
    if os.geteuid() or not all(map(shutil.which, ("ip", "unshare", "nsenter", "setpriv"))):
        return "network namespaces need root, iproute2 and util-linux"
    return None


class Node:
    """One machine. All of its processes end with the first, which ends with this process."""

    def __init__(self, ip, environ):
        self.ip = ip
        self._environ = environ
        isolate = ["unshare", "--net", "--pid", "--mount-proc", "--kill-child"]
        first = ["sh", "-c", "echo; while :; do sleep 3600; done"]  # a shell, since it reaps orphans
        self._holder = psutil.Popen(
            ["setpriv", "--pdeathsig", "KILL", *isolate, *first], stdout=subprocess.PIPE
        )
        with self._holder.stdout as started:
            assert started.readline(), "cannot make namespaces here"
        self._first = self._holder.children()[0]
        self.pid = self._first.pid
        self.run("ip", "link", "set", "lo", "up")

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.kill()

    def command(self, *arguments):
        return [
            "nsenter",
            f"--target={self.pid}",
            "--net",
            "--pid",
            "--mount",
            f"--wd={os.getcwd()}",
            *arguments,
        ]

    def popen(self, *arguments, env=None, **options):
        return psutil.Popen(self.command(*map(str, arguments)), env=self._environ | (env or {}), **options)

    def run(self, *arguments, check=True):
        # Not a pipe, which the daemons that `ray start` leaves behind would hold open.
        with tempfile.TemporaryFile("w+") as log:
            code = self.popen(*arguments, stdout=log, stderr=log).wait()
            log.seek(0)
            output = log.read()
        assert not (check and code), output
        return subprocess.CompletedProcess(arguments, code, output)

    @contextmanager
    def network(self):
        """Within it, this thread's new sockets and processes are on this node's network."""
        with open("/proc/thread-self/ns/net") as ours, open(f"/proc/{self.pid}/ns/net") as theirs:
            assert _LIBC.setns(theirs.fileno(), _CLONE_NEWNET) == 0, os.strerror(ctypes.get_errno())
            try:
                yield
            finally:
                _LIBC.setns(ours.fileno(), _CLONE_NEWNET)

    def command_lines(self):
        return self.run("sh", "-c", "cat /proc/[0-9]*/cmdline", check=False).stdout

    def cut_off(self):
        """Its peers hear nothing more, not even that their connections have closed."""
        self.run("ip", "link", "set", "wire", "down")

    def kill(self):
        if self._holder.poll() is None:
            self._holder.kill()
            self._holder.wait()
            with suppress(psutil.NoSuchProcess):
                while self._first.status() != psutil.STATUS_ZOMBIE:
                    time.sleep(0.02)


class Cluster:
    """A head, to which further nodes are joined by a bridge."""

    def __init__(self, cpus, environ=None):
        self._cpus = cpus
        self.token = secrets.token_hex()
        # Ray's sockets go in here, and a socket's path must be short.
        self._home = tempfile.TemporaryDirectory(prefix="ray")
        self.folder = Path(self._home.name)
        # Without this file Ray asks the cloud's metadata address who hosts it, even with statistics off.
        (self.folder / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
        self.environ = {
            **os.environ,
            "HOME": str(self.folder),
            "RAY_TMPDIR": str(self.folder),
            "TENSORGATE_CACHE": str(cache_folder()),
            "RAY_AUTH_TOKEN": self.token,
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_worker_niceness": "0",  # or they starve on a busy machine
            "RAY_raylet_start_wait_time_s": "180",
            "RAY_SERVE_PROXY_READY_CHECK_TIMEOUT_S": "60",
            "RAY_enable_worker_prestart": "0",
            "RAY_prestart_worker_first_driver": "0",
            **(environ or {}),
        }
        self.nodes = []

    def __enter__(self):
        try:
            self.head = self._new_node()
            self.head.run("ip", "link", "add", "wire", "type", "bridge")
            self._start(self.head, "--head", "--include-dashboard=false")
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *error):
        for node in self.nodes:
            node.kill()
        self._home.cleanup()

    def add_node(self):
        node, port = self._new_node(), f"port{len(self.nodes)}"
        ends = [port, "netns", str(self.head.pid), "type", "veth", "peer", "wire", "netns", str(node.pid)]
        subprocess.run(["ip", "link", "add", *ends], check=True)
        self.head.run("ip", "link", "set", port, "master", "wire", "up")
        self._start(node, f"--address={ADDRESS}")
        return node

    def _new_node(self):
        self.nodes.append(Node(f"10.77.0.{len(self.nodes) + 1}", self.environ))
        return self.nodes[-1]

    def _start(self, node, *role):
        # Nodes that shared Ray's folder would each report the others' logs.
        node.run("mount", "--mkdir", "-t", "tmpfs", "tmpfs", self.folder / "ray")
        node.run("ip", "address", "add", f"{node.ip}/24", "dev", "wire")
        node.run("ip", "link", "set", "wire", "up")
        assert "default" not in node.run("ip", "route").stdout
        sizes = [f"--num-cpus={self._cpus}", f"--object-store-memory={200 << 20}"]
        node.run(BIN / "ray", "start", *role, f"--node-ip-address={node.ip}", *sizes, "--disable-usage-stats")

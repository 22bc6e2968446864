"""Each limit refuses quickly and by name, in a gateway whose processes have little memory to spend."""

import gzip
import io
import json
import resource
import select
import time
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import grpc
import numpy as np
import psutil
import pytest
from PIL import Image

from support.gateway import npy, plain, wait_until
from support.sockets import HEAD, Connection, chunked, post

PICTURE = {"dtype": "uint8", "shape": ["batch", 8, 8, 1], "layout": "NHWC", "image": "gray"}
MODELS = {
    "echo": plain("echo", ["batch", "n"], batch={"max_size": 4}),
    "whole": plain("echo", ["batch"], "uint8"),
    "picture": plain("echo", inputs={"x": {**PICTURE, "steps": [{"resize": [8, 8]}]}}, outputs=None),
}


@pytest.fixture(scope="module")
def gateway(serve_for_module):
    server = {"max_body": "32MiB", "read_timeout": "1s", "grpc_port": 0}
    gateway = serve_for_module({"server": server, "models": MODELS})
    for process in (psutil.Process(gateway.process.pid), *gateway.children()):
        process.rlimit(resource.RLIMIT_DATA, (process.memory_info().data + (700 << 20),) * 2)
    return gateway


@pytest.fixture
def connection(gateway):
    with closing(Connection(gateway.port)) as connection:
        yield connection


def png(side):
    Image.new("1", (side, side), 1).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def png_claiming(side):
    header = b"IHDR" + side.to_bytes(4, "big") * 2 + png(8)[24:29]
    return png(8)[:12] + header + zlib.crc32(header).to_bytes(4, "big") + png(8)[33:]


def parts(count):
    return b'--b\r\nContent-Disposition: form-data; name="x"\r\n\r\n1\r\n' * count + b"--b--\r\n"


CASES = {
    "body": ("echo", lambda: b" " * (33 << 20), {}, 413, "server.max_body"),
    "inflated": (
        "echo",
        lambda: gzip.compress(bytes(64 << 20), 1),
        {"content-encoding": "gzip"},
        413,
        "max_body",
    ),
    "nesting": (
        "echo",
        lambda: b'{"inputs": %b%b}' % (b"[" * 10**6, b"]" * 10**6),
        {},
        400,
        "more than 64 deep",
    ),
    "declared size": (
        "echo",
        lambda: b'{"inputs": {"data": [1], "shape": [99999, 999999]}}',
        {},
        400,
        "99998900001",
    ),
    "pixels": ("picture", lambda: png_claiming(15_000), {}, 413, "200 megapixels"),
    "parts": (
        "echo",
        lambda: parts(5000),
        {"content-type": "multipart/form-data; boundary=b"},
        413,
        "4096 parts",
    ),
    "rows": ("whole", lambda: npy(np.zeros(2**24 + 1, "uint8")), {}, 413, "limit is 16777216"),
    "batches": ("echo", lambda: npy(np.zeros((10**6, 1), "uint8")), {}, 413, "limit is 262144"),
    "headers": ("echo", lambda: b"{}", {"x-padding": "x" * 70_000}, 431, "64 KiB"),
}


@pytest.mark.parametrize("case", CASES)
def test_a_refusal_names_its_limit_and_costs_no_one_else(gateway, case):
    model, body, headers, status, words = CASES[case]
    assert words in gateway.refusal(model, status=status, content=body(), headers=headers)
    assert gateway.predict("echo", [1]) == {"y": [[1]]}
    assert gateway.describe(model)["restarts"] == 0


def test_huge_pictures_are_decoded_one_at_a_time_and_all_answered(gateway):
    body = png(7200)
    with ThreadPoolExecutor(3) as pool:
        assert all(
            found.min() == 255
            for found in pool.map(lambda _: gateway.only("picture", content=body), range(3))
        )


def test_a_head_that_never_ends_is_refused(connection):
    connection.send(HEAD + b"X-Padding: ")
    while not select.select([connection.socket], [], [], 0.01)[0]:
        connection.send(b"x" * 20_000)
    assert connection.reply()[0] == 431


@pytest.mark.parametrize(
    "start",
    [HEAD, post(1)[:-4], chunked(1)[:-9], post(bytes(10**6))[:1000]],
    ids=["head", "body", "chunks", "large"],
)
def test_a_sender_that_stalls_is_told_so(connection, start):
    connection.send(start)
    status, body = connection.reply()
    assert (status, json.loads(body)["code"]) == (408, "too_slow")
    assert connection.file.read() == b""


def test_a_slow_but_steady_sender_is_served(connection):
    request = post(b'{"inputs": [3]%b}' % (b" " * 100_000))
    for start in range(0, len(request), 4000):
        connection.send(request[start : start + 4000])
        time.sleep(0.1)
    assert connection.value() == 3


def test_grpc_has_the_same_limits(gateway):
    def silence():
        time.sleep(10)
        yield b""

    with grpc.insecure_channel(gateway.grpc_address) as channel:
        method = "/inference.GRPCInferenceService/ModelInfer"
        for body, metadata in ((bytes(33 << 20), ()), (b"", [("x-padding", "x" * 70_000)])):
            with pytest.raises(grpc.RpcError, match="RESOURCE_EXHAUSTED"):
                channel.unary_unary(method)(body, metadata=metadata)
        with pytest.raises(grpc.RpcError, match="read_timeout"):
            channel.stream_unary(method)(silence())


def test_connections_past_the_limit_are_turned_away_until_one_leaves(serve):
    gateway = serve({"server": {"max_connections": 5}, "models": {"echo": MODELS["echo"]}})

    def ask(stack):
        connection = stack.enter_context(closing(Connection(gateway.port)))
        connection.send(post(1))
        return connection.reply()

    with ExitStack() as stack:
        replies = [ask(stack) for _ in range(6)]
    assert [status for status, _ in replies] == [200] * 5 + [503]
    assert b"server.max_connections" in replies[5][1]
    with ExitStack() as stack:
        wait_until(lambda: ask(stack)[0] == 200)


def test_unfinished_bodies_are_bounded_together(serve):
    gateway = serve({"models": {"echo": MODELS["echo"]}})
    start = HEAD + b"Content-Length: %d\r\n\r\n" % (250 << 20) + bytes(220 << 20)
    with ExitStack() as stack:
        connections = [stack.enter_context(closing(Connection(gateway.port))) for _ in range(5)]
        for connection in connections:
            connection.send(start)
        (refused, *_), _, _ = select.select([c.socket for c in connections], [], [], 20)
        assert b"arriving are at their limit of 1024 MiB" in refused.recv(1000)
        assert gateway.predict("echo", [1]) == {"y": [[1]]}


def test_a_flooded_model_refuses_what_it_could_not_reach_in_time_and_starves_no_other(serve):
    models = {
        "echo": plain("obey", ["batch", 1], options={"pause": 0.05}, timeout="1s"),
        "other": MODELS["echo"],
    }
    gateway = serve({"models": models})
    for _ in range(8):
        gateway.predict("echo", [1])
    with ExitStack() as stack:
        connections = [stack.enter_context(closing(Connection(gateway.port))) for _ in range(200)]
        for connection in connections:
            connection.send(post(1))
        assert gateway.predict("other", [1]) == {"y": [[1]]}
        replies = [connection.reply() for connection in connections]
    assert {status for status, _ in replies} == {200, 503}
    assert all(b"1 s of work" in body for status, body in replies if status == 503)

"""HTTP as it is on the socket."""

import time
from contextlib import closing

import numpy as np
import pytest

from support.gateway import npy, plain
from support.sockets import Connection, chunked, post


@pytest.fixture(scope="module")
def gateway(serve_for_module):
    return serve_for_module({"models": {"echo": plain("echo", ["batch", "width"], batch=True)}})


@pytest.fixture
def connection(gateway):
    with closing(Connection(gateway.port)) as connection:
        yield connection


MISSING = b"GET /nothing HTTP/1.1\r\nHost: localhost\r\n\r\n"
MIXED = [(post(1), 1), (chunked(2), 2), (post(3), 3), (MISSING, 404), (post(b"{"), 400), (post(4), 4)] * 3


def test_one_connection_carries_any_mix_of_requests(connection):
    for request, expected in MIXED:
        connection.send(request)
        assert connection.value() == expected


@pytest.mark.parametrize("piece", [1, 7, 61, 10_000])
def test_pipelined_requests_are_answered_in_order_however_they_are_cut(connection, piece):
    stream = b"".join([post(9)] * 5 + [request for request, _ in MIXED])
    for start in range(0, len(stream), piece):
        connection.send(stream[start : start + piece])
    assert [connection.value() for _ in range(5 + len(MIXED))] == [9] * 5 + [
        expected for _, expected in MIXED
    ]


def test_expect_continue(connection):
    head, _, body = post(5, b"Expect: 100-continue\r\n").partition(b"\r\n\r\n")
    connection.send(head + b"\r\n\r\n")
    assert connection.file.readline() + connection.file.readline() == b"HTTP/1.1 100 Continue\r\n\r\n"
    connection.send(body)
    assert connection.value() == 5


def test_a_slow_reader_gets_its_reply_whole_and_holds_up_no_one(gateway, connection):
    body = npy(np.arange(4_000_000, dtype="float32").reshape(1, -1))
    connection.send(post(body, b"Accept: application/x-npy\r\n") + post(7))
    time.sleep(0.3)
    assert gateway.predict("echo", [1]) == {"y": [[1]]}
    assert connection.reply() == (200, body)
    assert connection.value() == 7


@pytest.mark.parametrize(
    "headers", [b"Content-Length: 3\r\n", b"Transfer-Encoding: chunked\r\n", b"Bad Header: 1\r\n"]
)
def test_ambiguous_framing_is_refused(connection, headers):
    connection.send(post(1, headers))
    assert connection.reply()[0] == 400


def test_a_client_that_leaves_midway_harms_no_one(gateway):
    for request in (post(1)[:-3], post(1), chunked(1)[:-9]):
        with closing(Connection(gateway.port)) as connection:
            connection.send(request)
    assert gateway.predict("echo", [1]) == {"y": [[1]]}
    assert "Traceback" not in gateway.log

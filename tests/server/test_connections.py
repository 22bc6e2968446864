"""HTTP as it is on the socket."""

import json
import random
import shutil
import socket
import struct
import subprocess
import time
from contextlib import closing
from email.utils import parsedate_to_datetime

import numpy as np
import pytest

from support.gateway import npy, plain
from support.sockets import HEAD, Connection, chunked, post


@pytest.fixture(scope="module")
def gateway(serve_for_module):
    models = {name: plain(name, ["batch", "width"], batch=True) for name in ("echo", "double", "triple")}
    models["slow"] = plain("obey", ["batch", "width"], options={"pause": 0.05})
    rules = [{"header": "x-tier", "equals": "gold", "to": "echo"}]
    routes = {"sticky": {"split": {"double": 1, "triple": 1}, "sticky": "x-user", "rules": rules}}
    return serve_for_module({"models": models, "routes": routes})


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


H2C = b"Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: AAMAAABkAAQCAAAAAAIAAAAA\r\n"


@pytest.mark.parametrize("piece", [3, 10_000])
def test_an_offer_of_http2_is_answered_in_http1(connection, piece):
    stream = post(1, H2C) + chunked(2).replace(HEAD, HEAD + H2C) + MISSING[:-2] + H2C + b"\r\n" + post(3, H2C)
    for start in range(0, len(stream), piece):
        connection.send(stream[start : start + piece])
    assert [connection.value() for _ in range(4)] == [1, 2, 404, 3]


JAVA = """
import java.net.URI;
import java.net.http.*;
public class Post {
    public static void main(String[] arguments) throws Exception {
        var body = HttpRequest.BodyPublishers.ofString(arguments[1]);
        var client = HttpClient.newHttpClient();
        var request = HttpRequest.newBuilder(URI.create(arguments[0])).POST(body).build();
        System.out.print(client.send(request, HttpResponse.BodyHandlers.ofString()).body());
    }
}
"""


@pytest.mark.parametrize("program", ["curl", "java"])
def test_clients_that_offer_http2_can_post(gateway, program, tmp_path):
    if not shutil.which(program):
        pytest.skip(f"needs {program}")
    (tmp_path / "Post.java").write_text(JAVA)
    url, body = f"{gateway.url}/models/double/predict", '{"inputs": [2]}'
    arguments = (
        ["--http2", "--noproxy", "*", url, "-d", body] if program == "curl" else ["Post.java", url, body]
    )
    assert json.loads(subprocess.check_output([program, *arguments], cwd=tmp_path))["outputs"] == {"y": [[4]]}


def slowly(request):
    return request.replace(b"/echo/", b"/slow/")


@pytest.mark.parametrize(
    ("stream", "expected"),
    [
        (slowly(post(1)), [2]),
        (slowly(chunked(1)), [2]),
        (slowly(post(1, b"Connection: close\r\n")), [2]),
        (slowly(post(1).replace(b"HTTP/1.1", b"HTTP/1.0")), [2]),
        (post(b'{"inputs": [1]}' + b" " * 1_000_000), [1]),
        (MISSING, [404]),
        (slowly(post(1) + chunked(2) + post(3)), [2, 4, 6]),
        (slowly(post(1) + post(2) + post(3)[:-2]), [2, 4]),
        (slowly(chunked(1) + chunked(2)[:-9]), [2]),
        (slowly(chunked(1) + chunked(2) + b"no request\r\n\r\n"), [2, 4, 400]),
        (post(1)[:-2], []),
    ],
    ids=lambda value: str(value) if isinstance(value, list) else str(len(value)),
)
def test_a_client_that_half_closes_gets_every_whole_requests_reply(connection, stream, expected):
    connection.send(stream)
    connection.socket.shutdown(socket.SHUT_WR)
    assert [connection.value() for _ in expected] == expected
    assert connection.file.read() == b""


@pytest.mark.parametrize("hosts", [b"", b"Host: localhost\r\nhost: localhost\r\n"])
def test_a_request_needs_one_host(connection, hosts):
    connection.send(post(1).replace(b"Host: localhost\r\n", hosts))
    status, body = connection.reply()
    assert (status, json.loads(body)["error"]) == (400, "a request needs exactly one Host header")


def test_every_reply_has_a_date(connection):
    for request in (post(1) * 8, chunked(1), post(b"{"), MISSING, b"no request\r\n\r\n"):
        connection.send(request)
        for _ in range(request.count(b"POST") or 1):
            connection.reply()
            (date,) = connection.headers.get_all("date")
            assert abs(parsedate_to_datetime(date).timestamp() - time.time()) < 600


@pytest.mark.parametrize("resets", [False, True])
def test_clients_that_leave_during_pipelined_requests_log_nothing(gateway, resets):
    for stream in (
        chunked(1) * 3,
        post(1) * 3,
        post(1) + chunked(2) + MISSING + post(3),
        chunked(1) + b"junk\r\n",
    ):
        for pause in (0, 0.02, 0.07):
            with closing(Connection(gateway.port)) as connection:
                connection.socket.setsockopt(
                    socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", resets, 0)
                )
                connection.send(slowly(stream))
                time.sleep(pause)
    assert gateway.predict("slow", [1]) == {"y": [[2]]}
    assert "Traceback" not in gateway.log
    assert "ERROR" not in gateway.log


PATHS = [
    *(
        b"/models/%b/predict" % name
        for name in (b"echo", b"sticky", b"sticky", b"sticky", b"ech%6f", b"none")
    ),
    *(b"/models/echo/versions/1/predict", b"/v1/models/sticky:predict", b"/v2/models/echo/infer"),
    *(b"/echo/prediction", b"/models/echo/predict/", b"/echo/a#b/c", b"http://localhost/models/echo/predict"),
]
QUERIES = [
    b""
] * 6 + b"? ?outputs=y ?outputs=y#z #z?x=1 ?explain ?outputs=%79 ?outputs=y&outputs=z ?x;y ?? ?\xe9".split()
FIELDS = {
    b"X-Tier": [b"gold", b"Gold", b""],
    b"Accept": [b"application/x-npy", b"*/*", b"application/json;q=0.5, application/x-npz;q=0"],
    b"Content-Type": [b"application/json", b"text/csv", b"APPLICATION/JSON; charset=utf-8"],
    b"Content-Encoding": [b"identity", b"gzip"],
    b"X-Request-Id": [b"abc", b"a b"],
    b"Tensorgate-Deadline": [b"60s", b"soon"],
    b"Inference-Header-Content-Length": [b"0", b"7"],
    b"Connection": [b"keep-alive", b"Upgrade\r\nUpgrade: h2c"],
    b"Host": [b"localhost", b"elsewhere.example"],
}
PADDING = [b""] * 5 + [b" ", b"\t", b"\xa0", b"\x85", b"\x1f", b" \xa0 "]
BODIES = [
    *[b'{"inputs": [1, 2]}'] * 4,
    *(b"1,2", b"", b'{"key": ["x"], "value": ["1, 2"]}'),
    b'{"inputs": [{"name": "x", "shape": [1, 1], "datatype": "FP32", "data": [3]}]}',
]


def generated_request(rng):
    body = rng.choice(BODIES)
    fields = [(name, rng.choice(FIELDS[name])) for name in rng.choices(list(FIELDS), k=rng.randrange(4))]
    fields += [(b"X-User", b"user%d" % rng.randrange(99)) for _ in range(rng.choice([1, 1, 2]))]
    lines = [
        rng.choice([name, name.lower()]) + b":" + rng.choice(PADDING) + value + rng.choice(PADDING)
        for name, value in fields
    ]
    lines += [b"Content-Length: %d" % len(body), *[b"Host: localhost"] * (rng.random() < 0.95)]
    rng.shuffle(lines)
    return b"\r\n".join([b"POST %b%b HTTP/1.1" % (rng.choice(PATHS), rng.choice(QUERIES)), *lines, b"", body])


@pytest.mark.parametrize("seed", range(4))
def test_the_short_lane_and_the_app_give_one_reply(gateway, seed):
    def reply_to(request):
        with closing(Connection(gateway.port)) as connection:
            connection.send(request)
            status, body = connection.reply()
        headers = {
            name.lower(): value for name, value in connection.headers.items() if name.lower() != "date"
        }
        if (made := headers.get("x-request-id", "abc")) != "abc":
            headers["x-request-id"] = bool(made)
        return status, headers, body

    rng, answered = random.Random(seed), 0
    for request in (generated_request(rng) for _ in range(400)):
        # HTTP allows an empty line before a request, and the lane leaves such a one to the app.
        reply = reply_to(request)
        assert reply == reply_to(b"\r\n" + request), request
        answered += reply[0] == 200
    assert answered > 30
    assert "Traceback" not in gateway.log

"""Whatever the gateway remembers of shapes, heads and errors is bounded."""

import asyncio
import random
from itertools import pairwise

import numpy as np
import psutil
import pytest
import uvloop

from soak.wire import pool_for
from support.gateway import npy, plain
from support.soak import LONG, SEED, report

WARM_UP, REQUESTS = (50_000, 1_000_000) if LONG else (4_000, 12_000)
CLIENTS = 32


def request(rng, number):
    """A path, a body, headers, and the status and text that the reply must have."""
    rows, width = rng.randint(1, 4), rng.randint(1, 48)
    flat = b",".join([b"%d" % number] * width)
    data = b"[[%b]]" % b"],[".join([flat] * rows)
    path, body, headers, draw = b"/models/echo/predict", b'{"inputs":%b}' % data, b"", rng.random()
    if draw < 0.05:  # shapes that seldom come twice
        array = np.full((rows, rng.randint(1, 2000)), number, np.int32)
        return path, npy(array), b"accept: application/x-npy\r\n", 200, npy(array)
    if draw < 0.10:
        return b"/v1/models/echo:predict", b'{"instances":%b}' % data, headers, 200, data
    if draw < 0.15:
        tensor = b'{"name":"x","datatype":"INT32","shape":[1,%d],"data":[%b]}' % (width, flat)
        return b"/v2/models/echo/infer", b'{"inputs":[%b]}' % tensor, headers, 200, b"[%b]" % flat
    if draw < 0.17:
        return path, b'{"inputs":{"x%d":[1]}}' % number, headers, 400, b"x%d" % number
    if draw < 0.18:
        return b"/models/m%d/predict" % number, body, headers, 404, b"m%d" % number
    if draw < 0.19:
        headers = b"connection: close\r\n"
    elif draw < 0.25:
        headers = b"x-request-id: %d\r\ntensorgate-deadline: %ds\r\n" % (number, 600 + number)
    elif draw < 0.35:
        path = b"/models/route/predict"
    return path, body, headers, 200, data


async def send(gateway, numbers):
    rng, numbers = random.Random(f"{SEED} {numbers}"), iter(numbers)

    async def client():
        for number in numbers:
            *message, status, text = request(rng, number)
            reply = await pool.post(*message)
            assert (reply.status, text in reply.body) == (status, True), (message, reply)

    with pool_for(gateway) as pool:
        await asyncio.gather(*(client() for _ in range(CLIENTS)))


@pytest.mark.timeout(3600)
@pytest.mark.soak
def test_the_gateway_grows_under_10_mb(serve):
    echo = plain("echo", ["batch", "n"], "int32", batch=True, replicas=1)
    gateway = serve({"models": {"echo": echo}, "routes": {"route": {"split": {"echo": 1}}}})
    process, sizes = psutil.Process(gateway.process.pid), []
    stops = [0, *range(WARM_UP, WARM_UP + REQUESTS + 1, REQUESTS // 10)]
    for start, stop in pairwise(stops):
        uvloop.run(send(gateway, range(start, stop)))
        sizes.append(round(process.memory_info().rss / 1e6, 1))
    growth = round(max(sizes) - sizes[0], 1)
    report("memory", requests=REQUESTS, after_warm_up=WARM_UP, resident_MB=sizes, growth_MB=growth)
    assert growth < 10

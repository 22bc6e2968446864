"""Requests arrive on a clock at five times what the model can do, whether or not replies come."""

import asyncio
import resource
import time
from collections import Counter

import numpy as np
import psutil
import pytest
import uvloop

from soak.wire import pool_for
from support import MODELS
from support.gateway import plain
from support.soak import LONG, report
from tensorgate.limits import MAX_QUEUED

PEAK_SECONDS, FLOOD_SECONDS = (10, 30) if LONG else (0.5, 1.5)
DEADLINE = 1 if LONG else 0.25


@pytest.fixture(autouse=True)
def many_connections():
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (limits[1], limits[1]))
    yield
    resource.setrlimit(resource.RLIMIT_NOFILE, limits)


class Load:
    def __init__(self, pool, model, headers=b""):
        self.pool, self.path, self.headers = pool, b"/models/%b/predict" % model, headers
        self.sent, self.replies = 0, []

    async def one(self):
        self.sent += 1
        row, start = b"[[%d,0,0,0]]" % self.sent, time.monotonic()
        reply = await self.pool.post(self.path, b'{"inputs":%b}' % row, self.headers)
        assert reply.status in (200, 503, 504), reply
        assert reply.status != 200 or row in reply.body
        assert reply.status != 503 or b"retry-after" in reply.head
        self.replies.append((reply.status, start, time.monotonic()))

    async def in_turn(self, clients, seconds):
        async def client():
            await self.one()
            while time.monotonic() < end:
                await self.one()

        end = time.monotonic() + seconds
        await asyncio.gather(*(client() for _ in range(clients)))

    async def on_a_clock(self, rate, seconds):
        start, tasks = time.monotonic(), []
        while len(tasks) < rate * seconds:
            due = min(time.monotonic() - start, seconds + 1) * rate
            tasks += [asyncio.create_task(self.one()) for _ in range(int(due) - len(tasks))]
            await asyncio.sleep(0.005)
        await asyncio.gather(*tasks)

    def rate(self, seconds):
        start = min(sent for _, sent, _ in self.replies)
        return sum(status == 200 and done < start + seconds for status, _, done in self.replies) / seconds

    def p99(self, *statuses):
        waits = [done - sent for status, sent, done in self.replies if status in statuses]
        return round(float(np.percentile(waits or [0], 99)), 3)


@pytest.mark.parametrize("bound", ["deadline", "queue"] if LONG else ["deadline"])
def test_a_flooded_model_keeps_working_and_its_neighbour_is_served(serve, bound):
    echo = plain("echo", dtype="int32", replicas=1)
    gateway = serve({"models": {"busy": {**echo, "path": f"{MODELS}/labour.py:predict"}, "other": echo}})
    process = psutil.Process(gateway.process.pid)
    header = b"tensorgate-deadline: %gs\r\n" % DEADLINE if bound == "deadline" else b""

    async def run():
        with pool_for(gateway) as pool:
            peak, flood, other = Load(pool, b"busy"), Load(pool, b"busy", header), Load(pool, b"other")
            await peak.in_turn(16, PEAK_SECONDS)
            before, capacity = process.memory_info().rss, max(peak.rate(PEAK_SECONDS), 10)
            await asyncio.gather(
                flood.on_a_clock(5 * capacity, FLOOD_SECONDS), other.on_a_clock(20, FLOOD_SECONDS)
            )
            return capacity, flood, other, (process.memory_info().rss - before) / 1e6

    capacity, flood, other, growth = uvloop.run(run())
    share = flood.rate(FLOOD_SECONDS) / capacity
    report(
        f"overload, bounded by the {bound}",
        peak_a_second=round(capacity),
        share_of_peak=f"{share:.0%}",
        replies=dict(Counter(status for status, _, _ in flood.replies)),
        p99_seconds=flood.p99(200),
        of_refusals=flood.p99(503, 504),
        of_the_neighbour=other.p99(200),
        growth_MB=round(growth, 1),
    )
    assert {status for status, _, _ in other.replies} == {200}
    assert gateway.predict("busy", [[1, 2, 3, 4]]) == {"y": [[1, 2, 3, 4]]}
    assert growth < 100
    if LONG:
        assert share >= 0.9
        assert flood.p99(200) < 1.5 * (DEADLINE if bound == "deadline" else MAX_QUEUED / capacity)

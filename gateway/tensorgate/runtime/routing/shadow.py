"""A second model that gets a copy of a route's traffic, and how the two compare."""

import asyncio
import math
import time
from collections import defaultdict, deque
from dataclasses import dataclass
from statistics import median
from typing import Any

from tensorgate.errors import GatewayError
from tensorgate.interface.prepared import RequestMeta
from tensorgate.interface.reader import Reader
from tensorgate.runtime.requests import BatchResult, Endpoint, ReplyTo, ReplyToWrapper
from tensorgate.tensors.dtypes import Tensors, total_bytes
from tensorgate.tensors.samples import Agreement

_MAX_IN_FLIGHT = 8
# Answers are compared on the event loop, so of a larger one only the first rows are.
_MAX_COMPARED_BYTES = 1 << 20


class Shadow:
    def __init__(self, model: Endpoint) -> None:
        self.model = model
        self.in_flight = self.compared = self.shed = self.failed = 0
        self.outputs: dict[str, Agreement] = defaultdict(Agreement)
        self.seconds: deque[tuple[float, float]] = deque(maxlen=1000)

    def follow(self, primary: Endpoint, reader: Reader, body: Any, reply_to: ReplyTo) -> ReplyTo:
        """Wraps `reply_to`, so that a copy is sent once the client has its reply, if there is room."""
        if self.in_flight >= _MAX_IN_FLIGHT or primary.backlogged:
            self.shed += 1
            return reply_to
        self.in_flight += 1
        return _Primary(reply_to, self, reader, body, time.perf_counter())

    def as_json(self) -> dict[str, Any]:
        outputs = {
            name: {
                "largest_difference": found.largest_difference
                if math.isfinite(found.largest_difference)
                else "Infinity",
                "top1_agreement": found.top1,
            }
            for name, found in self.outputs.items()
        }
        medians = [round(median(side) * 1000, 3) for side in zip(*self.seconds, strict=True)]
        counts = {"compared": self.compared, "shed": self.shed, "failed": self.failed}
        return {
            **counts,
            "outputs": outputs,
            "median_ms": dict(zip(("primary", "shadow"), medians, strict=False)),
        }


@dataclass(slots=True)
class _Primary(ReplyToWrapper):
    """Passes the route's own answer to the client, and then sends the copy."""

    shadow: Shadow
    reader: Reader
    body: Any
    started: float

    def resolve(self, result: BatchResult, meta: RequestMeta, row: int) -> None:
        client = self.client
        self.reply_to.resolve(result, meta, row)
        now = time.perf_counter()
        copy = _Copy(self.shadow, result.select(meta, row), now - self.started, now, client)
        asyncio.get_running_loop().call_soon(self.shadow.model.submit, self.reader, self.body, copy)

    def reject(self, error: GatewayError) -> None:
        self.shadow.in_flight -= 1
        self.reply_to.reject(error)


@dataclass(slots=True)
class _Copy:
    """Receives the shadow's answer, and compares it."""

    shadow: Shadow
    expected: Tensors
    primary_seconds: float
    started: float

    client: str
    gone = False
    trace = None

    def resolve(self, result: BatchResult, meta: RequestMeta, row: int) -> None:
        shadow, found = self.shadow, result.select(meta, row)
        shadow.in_flight -= 1
        shadow.compared += 1
        shadow.seconds.append((self.primary_seconds, time.perf_counter() - self.started))
        for name in self.expected.keys() & found.keys():
            left, right = self.expected[name], found[name]
            if (size := total_bytes(left)) > _MAX_COMPARED_BYTES and left.shape == right.shape:
                rows = max(1, len(left) * _MAX_COMPARED_BYTES // size)
                left, right = left[:rows], right[:rows]
            shadow.outputs[name].add(left, right)

    def reject(self, error: GatewayError) -> None:
        self.shadow.in_flight -= 1
        self.shadow.failed += 1

"""Gathering gRPC calls, which grpcio hands over one at a time however many are waiting.

Taken singly, each would pay for a reading and a run of its own, and that cost is what keeps the rest waiting.
"""

import asyncio
from time import perf_counter

from tensorgate import tuning
from tensorgate.interface.reader import Reader
from tensorgate.runtime.requests import ReplyTo, Target


class CallCoalescer:
    """Holds gRPC calls for a moment while they keep coming. A lone client's and large ones never wait."""

    def __init__(self) -> None:
        self.unanswered = 0
        self._held: list[tuple[Target, Reader, bytes, ReplyTo]] = []
        self._latest = self._resting_until = 0.0
        self._is_flowing = False
        self._call_later = asyncio.get_running_loop().call_later

    def submit(self, target: Target, reader: Reader, body: bytes, reply_to: ReplyTo) -> None:
        now = self._latest = perf_counter()
        is_crowded = self._held or self._is_flowing or (self.unanswered > 1 and now > self._resting_until)
        if not is_crowded or len(body) > tuning.COALESCE_BYTES:
            target.submit(reader, body, reply_to)
            return
        if not self._held:
            self._call_later(tuning.COALESCE_SECONDS, self._release)
        self._held.append((target, reader, body, reply_to))

    def _release(self) -> None:
        held, self._held, now = self._held, [], perf_counter()
        self._is_flowing = now - self._latest < tuning.COALESCE_DRY_SECONDS
        self._resting_until = now + tuning.COALESCE_REST_SECONDS / len(held) ** 2
        for target, reader, body, reply_to in held:
            target.submit(reader, body, reply_to)

"""A limit on how long a request may take in all."""

import asyncio
from dataclasses import dataclass
from typing import Any

from tensorgate.errors import GatewayError, TimedOut
from tensorgate.interface.prepared import RequestMeta
from tensorgate.interface.reader import Reader
from tensorgate.observe.spans import Span
from tensorgate.runtime.requests import BatchResult, ReplyTo, ReplyToWrapper, Target


@dataclass(frozen=True, slots=True)
class WithDeadline:
    """A target whose requests fail with `TimedOut` once their time is up."""

    target: Target
    seconds: float

    def submit(self, reader: Reader, body: Any, reply_to: ReplyTo) -> None:
        self.target.submit(reader, body, _TimedReply(reply_to, self.seconds))


class _TimedReply(ReplyToWrapper):
    """Answers at the deadline. It then counts as gone, so its queued work is dropped."""

    __slots__ = ("_over", "_timer")

    def __init__(self, reply_to: ReplyTo, seconds: float) -> None:
        self.reply_to = reply_to
        self._over = False
        self._timer = asyncio.get_running_loop().call_later(seconds, self._expire, seconds)

    @property
    def gone(self) -> bool:
        return self._over or self.reply_to.gone

    @property
    def trace(self) -> Span | None:
        return None if self._over else self.reply_to.trace  # by then it may be a later request's

    def resolve(self, result: BatchResult, meta: RequestMeta, row: int) -> None:
        if self._end():
            self.reply_to.resolve(result, meta, row)

    def reject(self, error: GatewayError) -> None:
        if self._end():
            self.reply_to.reject(error)

    def _expire(self, seconds: float) -> None:
        self.reject(TimedOut(f"no answer within the deadline of {seconds:g} s"))

    def _end(self) -> bool:
        self._timer.cancel()
        was_open, self._over = not self._over, True
        return was_open

"""A limit on how long a request may take in all."""

import asyncio
from dataclasses import dataclass
from typing import Any

from tensorgate.errors import GatewayError, TimedOut
from tensorgate.interface.reader import Reader
from tensorgate.observe.spans import Span
from tensorgate.runtime.calls import Answer, Caller, Form, Relay, Target


@dataclass(frozen=True, slots=True)
class WithDeadline:
    target: Target
    seconds: float

    def submit(self, reader: Reader, body: Any, caller: Caller) -> None:
        self.target.submit(reader, body, _Timed(caller, self.seconds))


class _Timed(Relay):
    """Once it has expired it counts as gone, so its queued work is dropped."""

    __slots__ = ("_over", "_timer")

    def __init__(self, caller: Caller, seconds: float) -> None:
        self.caller = caller
        self._over = False
        self._timer = asyncio.get_running_loop().call_later(seconds, self._expire, seconds)

    @property
    def gone(self) -> bool:
        return self._over or self.caller.gone

    @property
    def trace(self) -> Span | None:
        return None if self._over else self.caller.trace  # by then it may be a later request's

    def resolve(self, answer: Answer, form: Form, row: int) -> None:
        if self._end():
            self.caller.resolve(answer, form, row)

    def reject(self, error: GatewayError) -> None:
        if self._end():
            self.caller.reject(error)

    def _expire(self, seconds: float) -> None:
        self.reject(TimedOut(f"no answer within the deadline of {seconds:g} s"))

    def _end(self) -> bool:
        self._timer.cancel()
        was_open, self._over = not self._over, True
        return was_open

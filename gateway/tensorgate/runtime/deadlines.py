"""A limit on how long a request may take in all."""

from __future__ import annotations

import asyncio
from dataclasses import dataclass
from typing import Any

from tensorgate.errors import GatewayError, TimedOut
from tensorgate.interface.reader import Reader
from tensorgate.runtime.calls import Answer, Caller, Form, Target


@dataclass(frozen=True, slots=True)
class WithDeadline:
    target: Target
    seconds: float

    def submit(self, reader: Reader, body: Any, caller: Caller) -> None:
        self.target.submit(reader, body, _Timed(caller, self.seconds))


class _Timed:
    """Once it has expired it counts as gone, so its queued work is dropped."""

    __slots__ = ("_caller", "_timer")

    def __init__(self, caller: Caller, seconds: float) -> None:
        self._caller: Caller | None = caller
        self._timer = asyncio.get_running_loop().call_later(seconds, self._expire, seconds)

    @property
    def gone(self) -> bool:
        return self._caller is None or self._caller.gone

    def resolve(self, answer: Answer, form: Form, row: int) -> None:
        if caller := self._end():
            caller.resolve(answer, form, row)

    def reject(self, error: GatewayError) -> None:
        if caller := self._end():
            caller.reject(error)

    def _expire(self, seconds: float) -> None:
        self.reject(TimedOut(f"no answer within the deadline of {seconds:g} s"))

    def _end(self) -> Caller | None:
        self._timer.cancel()
        caller, self._caller = self._caller, None
        return caller

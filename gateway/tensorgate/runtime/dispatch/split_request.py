"""One request that runs as several jobs."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from tensorgate.errors import GatewayError
from tensorgate.runtime.requests import BatchResult, ReplyTo, ReplyToWrapper, RequestMeta
from tensorgate.tensors.dtypes import Array, Tensors, is_ragged, objects

PARTS_AT_ONCE = 64
"""Of parts that could not share a tensor. Those of one shape may still share a run."""

StartParts = Callable[[dict[int, ReplyTo]], None]
"""Starts the parts with these indices, each with its caller."""


@dataclass(frozen=True)
class Slicing:
    """For parts that are slices of one tensor, which holds only while rows are independent."""

    is_sound: Callable[[], bool]
    run_whole: Callable[[], None]


class SplitRequest:
    """Starts a few parts at a time, so that other requests get their turn, and joins their outputs in order.

    The first failure is the request's, and drops the other parts.
    """

    def __init__(
        self,
        reply_to: ReplyTo,
        count: int,
        start: StartParts,
        at_once: Callable[[], int],
        slicing: Slicing | None = None,
    ) -> None:
        self._caller = reply_to
        self._results: list[Tensors] = [{}] * count
        self._missing = count
        self._start = start
        self._at_once = at_once
        self._slicing = slicing
        self._started = 0
        self._is_starting = False

    @property
    def gone(self) -> bool:
        return not self._missing or self._caller.gone

    def advance(self) -> None:
        if self._is_starting:  # a part has ended at once
            return
        self._is_starting, count = True, len(self._results)
        while not self.gone and (stop := min(count - self._missing + self._at_once(), count)) > self._started:
            indices, self._started = range(self._started, stop), stop
            self._start({index: _Part(self._caller, self, index) for index in indices})
        self._is_starting = False

    def receive(self, index: int, answer: BatchResult, form: RequestMeta, row: int) -> None:
        if self.gone:
            return
        result = self._results[index] = answer.select(form, row)
        self._missing -= 1
        if (slicing := self._slicing) and not (
            slicing.is_sound() and all(array.shape[:1] == (form.rows,) for array in result.values())
        ):
            self._missing = 0
            slicing.run_whole()
        elif self._missing:
            self.advance()
        else:
            joined = {name: _join([part[name] for part in self._results]) for name in result}
            self._caller.resolve(replace(answer, tensors=joined, requests=1, alike=False, memo=None), form, 0)

    def fail(self, error: GatewayError) -> None:
        if not self.gone:
            self._missing = 0
            self._caller.reject(error)


@dataclass(slots=True)
class _Part(ReplyToWrapper):
    whole: SplitRequest
    index: int

    @property
    def gone(self) -> bool:
        return self.whole.gone

    def resolve(self, answer: BatchResult, form: RequestMeta, row: int) -> None:
        self.whole.receive(self.index, answer, form, row)

    def reject(self, error: GatewayError) -> None:
        self.whole.fail(error)


def _join(parts: list[Array]) -> Array:
    arrays = [np.atleast_1d(part) for part in parts]
    if len({(array.shape[1:], is_ragged(array)) for array in arrays}) == 1:
        return np.concatenate(arrays)
    return objects([row for array in arrays for row in array])

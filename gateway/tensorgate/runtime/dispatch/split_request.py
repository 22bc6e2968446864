"""One request that runs as several jobs."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from tensorgate.errors import ClientLeft, GatewayError
from tensorgate.interface.prepared import RequestMeta
from tensorgate.runtime.requests import BatchResult, ReplyTo, ReplyToWrapper
from tensorgate.tensors.batches import join_rows, with_other_rows
from tensorgate.tensors.dtypes import Tensors

StartParts = Callable[[dict[int, ReplyTo]], None]
"""Starts the parts with these indices, each with its own `ReplyTo`."""


@dataclass(frozen=True)
class Slicing:
    """The way back for parts that are slices of one tensor, should its rows prove not to be independent."""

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
        self._reply_to = reply_to
        self._results: list[Tensors] = [{}] * count
        self._missing = count
        self._start = start
        self._at_once = at_once
        self._slicing = slicing
        self._started = 0
        self._is_starting = False

    @property
    def gone(self) -> bool:
        return not self._missing or self._reply_to.gone

    def advance(self) -> None:
        if self._is_starting:  # a part has ended at once
            return
        self._is_starting, count = True, len(self._results)
        while not self.gone and (stop := min(count - self._missing + self._at_once(), count)) > self._started:
            indices, self._started = range(self._started, stop), stop
            self._start({index: _Part(self._reply_to, self, index) for index in indices})
        self._is_starting = False
        if self._missing and self._reply_to.gone:
            self.fail(ClientLeft())

    def receive(self, index: int, result: BatchResult, meta: RequestMeta, row: int) -> None:
        if not self._missing:
            return
        outputs = self._results[index] = result.rows_of(meta, row)
        for name in meta.index_outputs:  # such a request is split into single rows
            outputs[name] = outputs[name] + index
        self._missing -= 1
        if (slicing := self._slicing) and (with_other_rows(outputs, meta.rows) or not slicing.is_sound()):
            self._missing = 0
            slicing.run_whole()
        elif self._missing:
            self.advance()
        else:
            joined = {name: join_rows([part[name] for part in self._results]) for name in outputs}
            whole = replace(result, tensors=joined, requests=1, is_uniform=False, encoded_rows=None)
            self._reply_to.resolve(whole, meta, 0)

    def fail(self, error: GatewayError) -> None:
        if self._missing:
            self._missing = 0
            self._reply_to.reject(error)


@dataclass(slots=True)
class _Part(ReplyToWrapper):
    whole: SplitRequest
    index: int

    @property
    def gone(self) -> bool:
        return self.whole.gone

    def resolve(self, result: BatchResult, meta: RequestMeta, row: int) -> None:
        self.whole.receive(self.index, result, meta, row)

    def reject(self, error: GatewayError) -> None:
        self.whole.fail(error)

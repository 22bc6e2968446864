"""How large a model's batches are, and when one is due."""

import math
from collections.abc import Hashable
from dataclasses import dataclass

from tensorgate.limits import MAX_QUEUED
from tensorgate.runtime.requests import RequestMeta

MAX_BATCH_BYTES = 30 << 20
SLOW_SECONDS = 5e-4
"""Work that takes longer than this dwarfs a call to a worker."""

_MAX_TIMED_KINDS = 1024
# Callers who give up twice within this many runs show that the queue is longer than they wait.
_IMPATIENT_RUNS = 24


@dataclass
class BatchPolicy:
    timeout: float
    retry: bool
    max_rows: int = 0
    """0 while requests must run alone."""
    reason: str = ""
    """Why batching is on or off."""
    max_wait: float = 0
    parallel_rows: int = 1
    """Fewer rows than this are not worth a second worker."""
    max_seconds: float = 0
    """If set, batches are cut to about this long a run, by what requests of their kind took before."""
    is_quick: bool = False
    """A run takes little longer than waking a core does."""


class BatchSizer:
    def __init__(self, policy: BatchPolicy) -> None:
        self._policy = policy
        self._seconds_each: dict[Hashable, float] = {}
        self._wary_runs = 0
        self._has_left_twice = False

    def learn(self, form: RequestMeta, seconds_each: float) -> None:
        """It rises slowly, since the first run at a shape is many times slower than the rest."""
        known = self._seconds_each
        if len(known) == _MAX_TIMED_KINDS:
            known.clear()
        known[form.key] = min(seconds_each, 1.1 * known.get(form.key, seconds_each))

    def _expected(self, form: RequestMeta) -> float:
        return self._seconds_each.get(form.key, math.inf)

    def cut(self, form: RequestMeta, count: int) -> int:
        """How many of `count` requests of this form should run together."""
        policy = self._policy
        if not policy.max_seconds:
            return count
        count = min(count, policy.max_rows // form.rows, MAX_BATCH_BYTES // max(form.size, 1)) or 1
        seconds_each = self._expected(form)
        if seconds_each < SLOW_SECONDS:
            return count
        # An engine compiles, and keeps, kernels for each batch size that it sees, so use few.
        return 1 << int(math.log2(max(1, min(count, policy.max_seconds / seconds_each))))

    def is_worth_lining_up(self, form: RequestMeta, count: int) -> bool:
        """Whether a run of `count` is long enough to line up the next in, and ends too soon to regret it."""
        policy = self._policy
        seconds = count * self._expected(form)
        return policy.retry and SLOW_SECONDS < seconds < 2 * policy.max_seconds

    def to_line_up(self, form: RequestMeta, waiting: int, running: int) -> int:
        """How many to hand to a busy worker: 0 while waiting for more would gain more than it costs."""
        count, full = self.cut(form, waiting), self.cut(form, MAX_QUEUED)
        is_quick = self._expected(form) < SLOW_SECONDS
        return count if count == full or (is_quick and count >= running) else 0

    def takes_newest(self, oldest_has_left: bool) -> bool:
        """Where callers give up, the next in line would leave during its run, and so would all after it."""
        if oldest_has_left:
            self._has_left_twice, self._wary_runs = self._wary_runs > 0, _IMPATIENT_RUNS
        elif self._wary_runs:
            self._wary_runs -= 1
        return self._has_left_twice and self._wary_runs > 0

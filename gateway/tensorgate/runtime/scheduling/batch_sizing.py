"""How many of the waiting requests make up the next batch."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from tensorgate import tuning
from tensorgate.limits import MAX_QUEUED
from tensorgate.runtime.scheduling.queue import Job

_MAX_TIMED_GROUPS = 1024


@dataclass
class BatchPolicy:
    """How a model is batched, as its config and its trial runs at load have settled."""

    timeout: float
    retry: bool
    max_rows: int = 0
    """It is 0 while requests must run alone."""
    reason: str = ""
    """Why batching is on or off."""
    max_wait: float = 0
    max_seconds: float = 0
    """If it is set, batches are cut to about this long a run, by what their group took before."""
    slice_rows: int = 1 << 62
    """A request with more rows than this runs in slices, while batching is on."""
    is_quick: bool = False
    """A run takes little longer than waking a core does."""


class BatchSizer:
    """Chooses batch sizes from the policy, and from how long earlier batches took."""

    def __init__(self, policy: BatchPolicy) -> None:
        self._policy = policy
        self._seconds_each: dict[Hashable, float] = {}
        self._wary_runs = 0
        self._has_left_twice = False

    def learn(self, group: Hashable, seconds_each: float) -> None:
        """Takes note of a run. The estimate rises slowly, since the first run at a shape is far slower."""
        known = self._seconds_each
        if len(known) == _MAX_TIMED_GROUPS:
            known.clear()
        known[group] = min(seconds_each, 1.1 * known.get(group, seconds_each))

    def for_idle_worker(self, waiting: Sequence[Job], idle_workers: int) -> int:
        """Returns how many of a group one idle worker gets: its share, unless the config has batches wait."""
        return self._cut(waiting[0], -(-len(waiting) // (1 if self._policy.max_wait else idle_workers)))

    def is_worth_prefetching_behind(self, jobs: Sequence[Job]) -> bool:
        """Whether a run is long enough to send the next batch during it, and ends too soon to regret that."""
        policy, seconds = self._policy, len(jobs) * self._expected(jobs[0])
        return policy.retry and tuning.SLOW_SECONDS < seconds < tuning.PREFETCH_RUNS * policy.max_seconds

    def for_busy_worker(self, waiting: Sequence[Job], running: int) -> int:
        """Returns how many of a group to prefetch, or 0 while waiting for more gains more than it costs."""
        count, full = self._cut(waiting[0], len(waiting)), self._cut(waiting[0], MAX_QUEUED)
        is_quick = self._expected(waiting[0]) < tuning.SLOW_SECONDS
        return count if count == full or (is_quick and count >= running) else 0

    def takes_newest(self, oldest_has_left: bool) -> bool:
        """Whether to serve the newest first: where clients give up, the oldest would leave during its run."""
        if oldest_has_left:
            self._has_left_twice, self._wary_runs = self._wary_runs > 0, tuning.IMPATIENT_RUNS
        elif self._wary_runs:
            self._wary_runs -= 1
        return self._has_left_twice and self._wary_runs > 0

    def _expected(self, job: Job) -> float:
        return self._seconds_each.get(job.group, math.inf)

    def _cut(self, job: Job, count: int) -> int:
        policy = self._policy
        if not policy.max_seconds:
            return count
        count = min(count, policy.max_rows // job.rows, tuning.MAX_BATCH_BYTES // max(job.size, 1)) or 1
        if (seconds_each := self._expected(job)) < tuning.SLOW_SECONDS:
            return count
        # An engine compiles, and keeps, kernels for each batch size that it sees, so use few.
        return 1 << int(math.log2(max(1, min(count, policy.max_seconds / seconds_each))))

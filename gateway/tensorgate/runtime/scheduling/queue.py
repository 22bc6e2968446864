"""The requests that wait for a worker, and forming batches from them."""

import time
from collections import deque
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from operator import attrgetter

from tensorgate.errors import ClientLeft
from tensorgate.runtime.requests import ReplyTo
from tensorgate.tensors.batches import ALONE, BatchBudget

_is_gone, _rows, _size = map(attrgetter, ("reply_to.gone", "rows", "size"))


@dataclass(slots=True, eq=False)
class Job:
    """A request as the scheduler sees it. A subclass holds what is to be run."""

    reply_to: ReplyTo
    group: Hashable
    """Only jobs of one group can share a batch."""
    rows: int
    size: int


class JobQueue[J: Job]:
    """A first-in, first-out queue for each group. The groups take turns, so that none starves."""

    def __init__(self, now: Callable[[], float] = time.monotonic) -> None:
        self.count = self.size = 0
        self.groups: dict[Hashable, deque[J]] = {}
        self._now = now
        self._waited = self._changed = 0.0

    @property
    def next_group(self) -> deque[J]:
        return next(iter(self.groups.values()))

    def add(self, jobs: Sequence[J], in_front: bool = False) -> None:
        """Queues jobs that are all of one group."""
        waiting = self.groups.setdefault(jobs[0].group, deque())
        waiting.extendleft(reversed(jobs)) if in_front else waiting.extend(jobs)
        self._count(len(jobs), sum(map(_size, jobs)))

    def take(self, count: int, budget: BatchBudget, newest_first: bool = False) -> list[J]:
        """Forms a batch of up to `count` jobs of the next group. Those that no one waits for are rejected."""
        waiting = self.groups.pop(group := next(iter(self.groups)))
        count = 1 if group is ALONE else count
        if count >= len(waiting) and not any(map(_is_gone, waiting)):
            rows, size = sum(map(_rows, waiting)), sum(map(_size, waiting))
            if budget.fits(group, rows, size):  # as is usual, which spares a turn for each job
                budget.add(group, rows, size)
                self._count(-len(waiting), -size)
                return list(waiting)
        jobs: list[J] = []
        dropped: list[J] = []
        while waiting and waiting[0].reply_to.gone:
            dropped.append(waiting.popleft())
        while waiting and len(jobs) < count:
            job = waiting[-1 if newest_first else 0]
            if job.reply_to.gone:
                dropped.append(job)
            elif not jobs or budget.fits(group, job.rows, job.size):
                jobs.append(job)
                budget.add(group, job.rows, job.size)
            else:
                break
            waiting.pop() if newest_first else waiting.popleft()
        if waiting:
            self.groups[group] = waiting
        self._count(-len(jobs) - len(dropped), -budget.size - sum(map(_size, dropped)))
        for job in dropped:
            job.reply_to.reject(ClientLeft())
        return jobs

    def withdraw(self, takes: Callable[[J], bool]) -> None:
        """Offers every job to `takes`, and keeps those that it declines."""
        # Answering a job may bring its client's next one, so the queue is set aside meanwhile.
        groups, self.groups = self.groups, {}
        self._count(-self.count, -self.size)
        for waiting in groups.values():
            if kept := [job for job in waiting if not takes(job)]:
                self.add(kept, in_front=True)

    def pop_waited_seconds(self) -> float:
        """Returns how long jobs have waited since the last call, summed over them."""
        waited, self._waited = self._waited, 0.0
        return waited

    def _count(self, jobs: int, size: int) -> None:
        now = self._now()
        self._waited += self.count * (now - self._changed)
        self._changed = now
        self.count += jobs
        self.size += size

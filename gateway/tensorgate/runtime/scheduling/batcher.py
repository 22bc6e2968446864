"""Handing a model's waiting requests to its workers, a batch at a time."""

import asyncio
import logging
import time
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import batched
from typing import Any, Protocol

from tensorgate import tuning
from tensorgate.errors import (
    ClientLeft,
    GatewayError,
    ModelFailed,
    Overloaded,
    RowsMixed,
    TimedOut,
    Unavailable,
    WorkerDied,
)
from tensorgate.limits import full_queue
from tensorgate.runtime.processes.pool import WorkerPool
from tensorgate.runtime.processes.worker_process import NotStarted, Worker
from tensorgate.runtime.scheduling.batch_sizing import BatchPolicy, BatchSizer
from tensorgate.runtime.scheduling.demand import Demand
from tensorgate.runtime.scheduling.queue import Job, JobQueue
from tensorgate.runtime.scheduling.retries import final_error, rerun_size
from tensorgate.runtime.stats import ModelStats
from tensorgate.tensors.batches import BatchBudget

log = logging.getLogger(__name__)


class BatchHandler(Protocol):
    """Knows what is in a model's jobs, which the scheduler does not."""

    name: str
    policy: BatchPolicy
    stats: ModelStats

    def call_for(self, jobs: Sequence[Any]) -> tuple[str, Sequence[Any]]:
        """Returns the worker's method and the arguments that run a batch."""

    def deliver(self, jobs: Sequence[Any], result: Any, worker: Worker) -> None: ...


class Clock:
    """The scheduler's only source of time, so that a test can supply its own."""

    now = staticmethod(time.monotonic)

    def call_later(self, seconds: float, callback: Callable[[], None]) -> None:
        asyncio.get_running_loop().call_later(seconds, callback)


@dataclass(slots=True)
class Batch:
    jobs: Sequence[Job]
    after_death: bool = False
    """A worker has died with these jobs before."""


class Batcher:
    """An idle worker takes a request at once. What arrives meanwhile forms the next batch."""

    def __init__(self, pool: WorkerPool, handler: BatchHandler, clock: Clock | None = None) -> None:
        self.pool = pool
        self.policy = handler.policy
        self.demand = Demand()
        self.on_crash: Callable[[Any, bool], None] = lambda job, is_proven: None
        """It is called for a job that ended a worker by itself, which is proven if it did so twice."""
        self._clock = clock or Clock()
        self.queue = JobQueue[Job](self._clock.now)
        self._handler = handler
        self._sizer = BatchSizer(self.policy)
        self._reruns: deque[Batch] = deque()
        self._is_holding = False
        """The config's `max_wait_ms` is running."""
        self._open: tuple[Worker, Batch] | None = None
        """A running batch behind which another may be prefetched."""
        self._prefetched: tuple[Worker, Batch, float] | None = None
        pool.on_change = self._dispatch

    @property
    def is_idle(self) -> bool:
        return not (self.queue.count or self.demand.running or self._reruns)

    def refusal(self, others: int = 0, other_bytes: int = 0) -> GatewayError | None:
        """Returns why the queue takes no more, if it is full with `others` on their way to it."""
        waiting, name, timeout = self.queue.count + others, self._handler.name, self.policy.timeout
        if waiting > tuning.ALWAYS_QUEUED:
            answered = max(self._handler.stats.requests, tuning.ALWAYS_QUEUED // 8)
            if waiting * self.demand.busy_seconds / answered / max(self.pool.size, 1) > timeout:
                limit = f"{timeout:g} s of work (`timeout`)"
                return Overloaded(f"the queue of model '{name}' is at its limit of {limit}")
        return full_queue("model", name, waiting, self.queue.size + other_bytes)

    def add(self, *groups: Sequence[Job], are_parts: bool = False) -> None:
        """Queues jobs, and starts as many as there are idle workers for."""
        self.demand.has_one_request &= are_parts
        if self.policy.max_wait and not (self.queue.count or self._is_holding):
            self._is_holding = True
            self._clock.call_later(self.policy.max_wait, self._end_hold)
        for jobs in groups:
            self.queue.add(jobs)
        self._dispatch()

    def withdraw(self, takes: Callable[[Any], bool]) -> None:
        """Offers every waiting job to `takes`, and keeps those that it declines."""
        reruns, self._reruns = self._reruns, deque()
        for batch in reruns:
            if kept := [job for job in batch.jobs if not takes(job)]:
                self._reruns.append(Batch(kept, batch.after_death))
        self.queue.withdraw(takes)

    def reject_all(self, error: GatewayError) -> None:
        self.withdraw(partial(_reject, error))

    def stop_batching(self, reason: str) -> None:
        if self.policy.max_rows:
            log.error("[%s] batching is off from now on: %s; set `batch: false`", self._handler.name, reason)
            self.policy.max_rows, self.policy.reason = 0, reason

    def _end_hold(self) -> None:
        self._is_holding = False
        self._dispatch()

    def _dispatch(self) -> None:
        if self.pool.failure:
            self.reject_all(Unavailable(f"model '{self._handler.name}' keeps failing to start"))
        idle, queue = self.pool.idle, self.queue
        while idle and (queue.count or self._reruns) and (batch := self._next_batch(len(idle))):
            if batch.jobs:
                self._send(worker := idle.pop(), batch)
                self._begin(worker, batch)
        if self._open and queue.count and not (idle or self._reruns):
            self._prefetch(*self._open)

    def _next_batch(self, idle_workers: int) -> Batch | None:
        if self._reruns:
            batch = self._reruns.popleft()
            kept = [job for job in batch.jobs if not (job.reply_to.gone and _reject(ClientLeft(), job))]
            return Batch(kept, batch.after_death)
        waiting = self.queue.next_group
        if self._is_holding and sum(job.rows for job in waiting) < self.policy.max_rows:
            return None
        return self._take(self._sizer.for_idle_worker(waiting, idle_workers))

    def _take(self, count: int) -> Batch:
        newest_first = self._sizer.takes_newest(self.queue.next_group[0].reply_to.gone)
        jobs = self.queue.take(count, BatchBudget(self.policy.max_rows, tuning.MAX_BATCH_BYTES), newest_first)
        self._handler.stats.queue_seconds += self.queue.pop_waited_seconds()
        return Batch(jobs)

    def _prefetch(self, worker: Worker, running: Batch) -> None:
        """Hands a busy worker its next batch, so that it goes on without waiting for the gateway."""
        count = self._sizer.for_busy_worker(self.queue.next_group, len(running.jobs))
        if count and not self.pool.is_claimed(worker) and (batch := self._take(count)).jobs:
            self._open, self._prefetched = None, (worker, batch, self._clock.now())
            self._send(worker, batch)

    def _begin(self, worker: Worker, batch: Batch) -> None:
        # Several workers cover each other's gaps, and a batch is better left for whichever is free first.
        is_only = len(self.pool.workers) == 1 and not batch.after_death
        if is_only and self._sizer.is_worth_prefetching_behind(batch.jobs):
            self._open = worker, batch

    def _send(self, worker: Worker, batch: Batch) -> None:
        self.demand.begin_run(len(batch.jobs), self.queue.count)
        method, arguments = self._handler.call_for(batch.jobs)
        busy_wait = self.policy.is_quick and self.demand.is_lone_client
        worker.call(method, arguments, partial(self._done, worker, batch), self.policy.timeout, busy_wait)

    def _done(self, worker: Worker, batch: Batch, result: Any) -> None:
        jobs, policy, stats = batch.jobs, self.policy, self._handler.stats
        self.demand.running -= len(jobs)
        if self._open and self._open[0] is worker:
            self._open = None
        elif self._prefetched and self._prefetched[0] is worker:
            (_, following, sent), self._prefetched = self._prefetched, None
            stats.queue_seconds += len(following.jobs) * (self._clock.now() - sent)
            if worker.alive:
                self._begin(worker, following)
        if isinstance(result, NotStarted):
            self._reruns.append(batch)
            self._dispatch()
            return
        if len(jobs) > 1 and not policy.max_rows and policy.retry:
            result = RowsMixed(policy.reason)  # it was under way when batching proved wrong
        if isinstance(result, Exception):
            self._failed(batch, result if isinstance(result, GatewayError) else ModelFailed(str(result)))
            self.pool.release(worker)
            return
        self.demand.busy_seconds += worker.seconds
        self._sizer.learn(jobs[0].group, worker.seconds / len(jobs))
        stats.count_run(len(jobs), sum([job.rows for job in jobs]), worker.seconds, time.time())
        self.pool.release(worker, succeeded=True)  # first, so that it works while the replies are written
        self._handler.deliver(jobs, result, worker)

    def _failed(self, batch: Batch, error: GatewayError) -> None:
        jobs, died = batch.jobs, isinstance(error, WorkerDied)
        if isinstance(error, RowsMixed):
            self.stop_batching(str(error))
        if self.policy.retry and (size := rerun_size(error, len(jobs), batch.after_death)):
            self._reruns.extend(Batch(part, died) for part in batched(jobs, size, strict=False))
            return
        self._handler.stats.failures += len(jobs)
        if len(jobs) == 1 and isinstance(error, WorkerDied | TimedOut):
            self.on_crash(jobs[0], died and batch.after_death)
        for job in jobs:
            job.reply_to.reject(final_error(error, len(jobs), self._handler.name))


def _reject(error: GatewayError, job: Job) -> bool:
    job.reply_to.reject(error)
    return True

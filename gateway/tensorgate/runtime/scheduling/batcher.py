"""Batch while busy, and let only the guilty request fail."""

import asyncio
import logging
import time
from collections import deque
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import partial
from typing import Any

from tensorgate.errors import (
    GatewayError,
    ModelFailed,
    Overloaded,
    RowsMixed,
    TimedOut,
    Unavailable,
    WorkerDied,
)
from tensorgate.limits import full_queue
from tensorgate.runtime.processes.pool import ModelPool
from tensorgate.runtime.processes.worker_process import NotStarted, Worker
from tensorgate.runtime.requests import Job
from tensorgate.runtime.scheduling.batch_sizing import MAX_BATCH_BYTES, BatchPolicy, BatchSizer
from tensorgate.runtime.stats import ModelStats

log = logging.getLogger(__name__)

OTHER_ROWS = "the model returned another number of rows than it was given"

_ALWAYS_QUEUED = 64
_LONE_CLIENT_RUNS = 8
_FEW_PARTS = 32


@dataclass(slots=True)
class Batch:
    jobs: list[Job]
    rows: int
    after_death: bool = False


class Batcher:
    """An idle worker takes a request at once. What arrives meanwhile forms the next batch."""

    def __init__(
        self,
        name: str,
        pool: ModelPool,
        policy: BatchPolicy,
        call_for: Callable[[list[Job]], tuple[str, Any]],
        deliver: Callable[[list[Job], Any, Worker], None],
    ) -> None:
        """`call_for` gives the worker's method and arguments for a batch, and `deliver` gets its result."""
        self.policy = policy
        self.queued = self.queued_bytes = self.running = 0
        self.busy_seconds = 0.0
        self.stats = ModelStats()
        self.on_guilty: Callable[[Job, bool], None] = lambda job, is_proven: None
        """Called for a request that ended a worker by itself. It is proven if it killed one twice."""
        self._queue_changed = 0.0
        self.runs = 0
        self.overlaps = 0
        """How many runs began with another request waiting or running."""
        self.has_one_request = False
        """All that waits or runs is a few parts of one request, such as the lines of a page."""
        self._alone_in_a_row = 0
        self._pace = BatchSizer(policy)
        self._open: tuple[Worker, Batch] | None = None
        """A running batch behind which another may be lined up."""
        self._lined_up: tuple[Worker, Batch] | None = None
        self._name = name
        self.pool = pool
        self._call_for = call_for
        self._deliver = deliver
        self._lanes: dict[Hashable, deque[Job]] = {}
        self._reruns: deque[Batch] = deque()
        self._hold: asyncio.TimerHandle | None = None
        pool.on_change = self._dispatch

    @property
    def is_idle(self) -> bool:
        return not (self.queued or self.running or self._reruns)

    @property
    def seconds_per_run(self) -> float:
        return self.busy_seconds / max(self.runs, 1)

    def expect_company(self) -> None:
        """The next request may look alone, but others wait behind it where the batcher cannot see them."""
        self._alone_in_a_row = 0

    def refusal(self, others: int = 0, other_bytes: int = 0) -> GatewayError | None:
        """Why the queue takes no more, with `others` on their way to it."""
        waiting = self.queued + others
        if waiting > _ALWAYS_QUEUED and self._expected_wait(waiting) > self.policy.timeout:
            limit = f"{self.policy.timeout:g} s of work (`timeout`)"
            return Overloaded(f"the queue of model '{self._name}' is at its limit of {limit}")
        return full_queue("model", self._name, waiting, self.queued_bytes + other_bytes)

    def _expected_wait(self, waiting: int) -> float:
        return (
            waiting
            * self.busy_seconds
            / max(self.stats.requests, _ALWAYS_QUEUED // 8)
            / max(self.pool.size, 1)
        )

    def begin_request(self, parts: int) -> None:
        """Comes before the first parts of a request that runs in several."""
        self.has_one_request = parts <= _FEW_PARTS and self.is_idle

    def add(self, *groups: list[Job], are_parts: bool = False) -> None:
        """Queues jobs. Those of a group share one form."""
        self._count_waiting()
        self.has_one_request &= are_parts
        if self.policy.max_wait and not self.queued and self._hold is None:
            self._hold = asyncio.get_running_loop().call_later(self.policy.max_wait, self._end_hold)
        for jobs in groups:
            form = jobs[0].form
            self._lanes.setdefault(form.key, deque()).extend(jobs)
            self.queued += len(jobs)
            self.queued_bytes += form.size * len(jobs)
        self._dispatch()

    def withdraw(self, takes: Callable[[Job], bool]) -> None:
        """Offers every waiting job to `takes`, and keeps those that it declines."""
        self._count_waiting()
        # Answering a job may bring its caller's next one, so the queue is set aside meanwhile.
        lanes, reruns, self._lanes, self._reruns = self._lanes, self._reruns, {}, deque()
        self.queued = self.queued_bytes = 0
        for batch in reruns:
            if kept := [job for job in batch.jobs if not takes(job)]:
                self._reruns.append(_batch_of(kept, batch.after_death))
        for key, lane in lanes.items():
            if kept := [job for job in lane if not takes(job)]:
                self._lanes.setdefault(key, deque()).extendleft(reversed(kept))
                self.queued += len(kept)
                self.queued_bytes += sum(job.form.size for job in kept)

    def reject_all(self, error: GatewayError) -> None:
        def reject(job: Job) -> bool:
            job.reply_to.reject(error)
            return True

        self.withdraw(reject)

    def stop_batching(self, reason: str = OTHER_ROWS) -> None:
        if self.policy.max_rows:
            log.error("[%s] batching is off from now on: %s; set `batch: false`", self._name, reason)
            self.policy.max_rows, self.policy.reason = 0, reason

    def _count_waiting(self) -> None:
        now = time.monotonic()
        waiting = self.queued + len(self._lined_up[1].jobs) if self._lined_up else self.queued
        self.stats.queue_seconds += waiting * (now - self._queue_changed)
        self._queue_changed = now

    def _end_hold(self) -> None:
        self._hold = None
        self._dispatch()

    def _dispatch(self) -> None:
        if self.pool.failure:
            self.reject_all(Unavailable(f"model '{self._name}' keeps failing to start"))
        idle = self.pool.idle
        while idle and (self._lanes or self._reruns) and (batch := self._next_batch(len(idle))):
            if batch.jobs:
                self._run(idle.pop(), batch)
        if self._open and self._lanes and not (idle or self._reruns):
            self._line_up(*self._open)

    def _line_up(self, worker: Worker, running: Batch) -> None:
        """Hands a busy worker its next batch, so that it goes on without waiting for us."""
        key, lane = next(iter(self._lanes.items()))
        count = self._pace.to_line_up(lane[0].form, len(lane), len(running.jobs))
        if count and not self.pool.is_claimed(worker) and (batch := self._take_from(key, count)).jobs:
            self._open, self._lined_up = None, (worker, batch)
            self._send(worker, batch)

    def _next_batch(self, idle_workers: int) -> Batch | None:
        if self._reruns:
            batch = self._reruns.popleft()
            return _batch_of([job for job in batch.jobs if not job.reply_to.gone], batch.after_death)
        key, max_rows = next(iter(self._lanes)), self.policy.max_rows
        if self._hold is not None and sum(job.form.rows for job in self._lanes[key]) < max_rows:
            return None
        waiting, first = len(self._lanes[key]), self._lanes[key][0].form
        least = -(-self.policy.parallel_rows // first.rows) if first.names and max_rows else 1
        if 0 < self.running <= max_rows and waiting < least and len(self._lanes) == 1:
            return None  # the running batch is about to end, and these are too few to pay for another
        share = waiting if self.policy.max_wait else -(-waiting // min(idle_workers, waiting // least or 1))
        return self._take_from(key, self._pace.cut(first, share))

    def _take_from(self, key: Hashable, count: int) -> Batch:
        lane = self._lanes.pop(key)
        waiting = len(lane)
        batch, size = _take(lane, count, self.policy.max_rows, self._pace.takes_newest(lane[0].reply_to.gone))
        self._count_waiting()
        self.queued -= waiting - len(lane)
        self.queued_bytes -= size
        if lane:
            self._lanes[key] = lane  # at the back, so that every shape gets its turn
        return batch

    def _run(self, worker: Worker, batch: Batch) -> None:
        self._send(worker, batch)
        self._begin(worker, batch)

    def _begin(self, worker: Worker, batch: Batch) -> None:
        # Several workers cover each other's gaps, and a batch is better left for whichever is free first.
        is_only = len(self.pool.workers) == 1 and not batch.after_death
        if is_only and self._pace.is_worth_lining_up(batch.jobs[0].form, len(batch.jobs)):
            self._open = worker, batch

    def _send(self, worker: Worker, batch: Batch) -> None:
        self.running += len(batch.jobs)
        self.runs += 1
        is_alone = self.running + self.queued == 1 or self.has_one_request
        self.overlaps += not is_alone
        self._alone_in_a_row = self._alone_in_a_row + 1 if is_alone else 0
        eager = self.policy.is_quick and self._alone_in_a_row > _LONE_CLIENT_RUNS
        worker.call(
            *self._call_for(batch.jobs), partial(self._done, worker, batch), self.policy.timeout, eager
        )

    def _done(self, worker: Worker, batch: Batch, result: Any) -> None:
        self.running -= len(batch.jobs)
        if self._open and self._open[0] is worker:
            self._open = None
        elif self._lined_up and self._lined_up[0] is worker:
            self._count_waiting()
            following, self._lined_up = self._lined_up[1], None
            if worker.alive:
                self._begin(worker, following)
        if isinstance(result, NotStarted):
            self._reruns.append(batch)
            self._dispatch()
        elif isinstance(result, RowsMixed) or (
            len(batch.jobs) > 1 and not self.policy.max_rows and self.policy.retry
        ):
            # The other batches that were under way when batching ended are no more to be trusted.
            if isinstance(result, RowsMixed):
                self.stop_batching(str(result))
            self._reruns.extend(_batch_of([job], False) for job in batch.jobs)
            self.pool.release(worker)
        elif isinstance(result, Exception):
            self._isolate(batch, result)
            self.pool.release(worker)
        elif (
            len(batch.jobs) > 1
            and type(result) is dict
            and any(array.shape[:1] != (batch.rows,) for array in result.values())
        ):
            self.stop_batching()
            self._isolate(batch, ModelFailed(OTHER_ROWS), 1)
            self.pool.release(worker)
        else:
            self.busy_seconds += worker.seconds
            self._pace.learn(batch.jobs[0].form, worker.seconds / len(batch.jobs))
            stats = self.stats
            stats.requests += len(batch.jobs)
            stats.count_run(batch.rows)
            stats.compute_seconds += worker.seconds * len(batch.jobs)
            stats.last_run = time.time()
            self.pool.release(worker, succeeded=True)  # first, so that it works while we reply
            self._deliver(batch.jobs, result, worker)

    def _isolate(self, batch: Batch, failure: Exception, part: int | None = None) -> None:
        """Reruns a failed batch in halves, or one by one where each try costs a worker."""
        error = failure if isinstance(failure, GatewayError) else ModelFailed(str(failure))
        jobs, died = batch.jobs, isinstance(error, WorkerDied)
        # A lone request gets a second chance only after a death, which may have come from outside.
        if self.policy.retry and (len(jobs) > 1 or (died and not batch.after_death)):
            part = 1 if died or isinstance(error, TimedOut) else part or (len(jobs) + 1) // 2
            self._reruns.extend(_batch_of(jobs[at : at + part], died) for at in range(0, len(jobs), part))
            return
        self.stats.failures += len(jobs)
        if len(jobs) == 1 and isinstance(error, WorkerDied | TimedOut):
            self.on_guilty(jobs[0], died and batch.after_death)
        if died:
            error = WorkerDied("the worker died while it ran this request")
        elif len(jobs) > 1 and error.status == 400:  # the message is about someone's data, perhaps another's
            error = ModelFailed("a request in this batch was refused, and `retry` is off")
        for job in jobs:
            job.reply_to.reject(error if error.status == 400 else error.within(f"model '{self._name}'"))


def _take(lane: deque[Job], share: int, max_rows: int, newest_first: bool) -> tuple[Batch, int]:
    """Up to `share` jobs that fit one batch, and the bytes of all that have left the lane."""
    form = lane[0].form
    fits = share * form.rows <= max_rows and share * form.size <= MAX_BATCH_BYTES
    if fits and share == len(lane):
        jobs = [job for job in lane if job.form is form and not job.reply_to.gone]
        if len(jobs) == share:
            lane.clear()
            return Batch(jobs, share * form.rows), share * form.size
    take, put_back = (lane.pop, lane.append) if newest_first else (lane.popleft, lane.appendleft)
    jobs, rows, size, dropped_size = [], 0, 0, 0
    while lane and lane[0].reply_to.gone:
        dropped_size += lane.popleft().form.size
    for _ in range(min(share, len(lane))):
        job = take()
        form = job.form
        if job.reply_to.gone:
            dropped_size += form.size
        elif jobs and (rows + form.rows > max_rows or size + form.size > MAX_BATCH_BYTES):
            put_back(job)
            break
        else:
            jobs.append(job)
            rows += form.rows
            size += form.size
    return Batch(jobs, rows), size + dropped_size


def _batch_of(jobs: list[Job], after_death: bool) -> Batch:
    return Batch(jobs, sum(job.form.rows for job in jobs), after_death)

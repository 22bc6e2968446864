"""Sharing out the cores: threads while requests come one at a time, replicas while they queue."""

import asyncio
import logging
import math
import time
from collections import deque
from dataclasses import dataclass, field

from tensorgate.errors import LoadError
from tensorgate.runtime.processes.machine import resident_memory, spare_memory, usable_cores
from tensorgate.runtime.processes.pool import ModelPool
from tensorgate.runtime.scheduling.batcher import Batcher

log = logging.getLogger(__name__)

_TICK_SECONDS = 0.1
# A long run counts wholly in the tick in which it ends.
_SMOOTHING = 0.3
_CROWDED_AFTER_SECONDS = 0.25
_QUIET_AFTER_SECONDS = 2
_ACTIVE_SECONDS = 10
_THREAD_TRIALS = 6
_REPLICA_WAIT_SECONDS = 2
_RETIRE_AFTER_SECONDS = 60
# The share of its time that a worker computes, above which another would help.
_SATURATED = 0.8
# With fewer cores to spare, another worker only makes the batches smaller. Long runs lose little by that.
_SPARE_CORES = 0.6
_LONG_RUN_SECONDS = 5e-3
# Less work than this per thread does not pay for waking the thread.
_SECONDS_PER_THREAD = 3e-3
_MAX_THREADS = 16


def _useful_threads(seconds: float) -> int:
    return max(1, min(int(seconds / _SECONDS_PER_THREAD), usable_cores(), _MAX_THREADS))


@dataclass(eq=False)
class Share:
    """One model's claim on the cores. A setting that the config fixes has equal bounds."""

    name: str
    pool: ModelPool
    batcher: Batcher
    replicas: tuple[int, int]
    threads: tuple[int, int]
    runs: int = 0
    waits: int = 0
    busy_seconds: float = 0
    load: float = 0
    model_seconds: float = 0
    work: float = 0
    """What a lone request has lately cost the model on one thread. A probe's inputs may be far smaller."""
    crowded_for: float = 0
    """Negative while it has been quiet."""
    last_crowded: float = 0
    last_used: float = -math.inf
    threaded: list[float] = field(default_factory=list)
    """What the first lone requests cost with more threads."""
    change: asyncio.Task[None] | None = None

    @property
    def is_changing(self) -> bool:
        return self.change is not None and not self.change.done()


class Autoscaler:
    def __init__(self) -> None:
        self._shares: list[Share] = []
        self._busy_cores = 0.0
        self._history: deque[tuple[float, float]] = deque(maxlen=int(_QUIET_AFTER_SECONDS / _TICK_SECONDS))
        """At each of the last ticks, its time and how long all workers had been busy."""
        self._ticks: asyncio.Task[None] | None = None

    def add(self, share: Share) -> None:
        self._shares.append(share)
        self._ticks = self._ticks or asyncio.create_task(self._run())

    async def remove(self, share: Share) -> None:
        self._shares.remove(share)
        tasks = [share.change] if share.change else []
        if self._ticks and not self._shares:
            tasks.append(self._ticks)
            self._ticks = None
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def _run(self) -> None:
        while True:
            started, used = time.monotonic(), self._seconds_used()
            await asyncio.sleep(_TICK_SECONDS)
            now = time.monotonic()
            cores = (self._seconds_used() - used) / (now - started)
            self._busy_cores += (cores - self._busy_cores) * _SMOOTHING
            for share in self._shares:
                if share.batcher.runs != share.runs or share.batcher.running:
                    share.last_used = now
            active = [share for share in self._shares if now - share.last_used < _ACTIVE_SECONDS]
            cores_each = max(1, usable_cores() // max(1, min(len(active), self._runs_at_once(now))))
            for share in self._shares:
                self._review(share, now, now - started, cores_each, active)

    def _runs_at_once(self, now: float) -> int:
        """The stages of a lone request take turns, so each of them can have every core."""
        self._history.append((now, self._busy_seconds()))
        (since, before), (_, busy) = self._history[0], self._history[-1]
        return round((busy - before) / max(now - since, _TICK_SECONDS))

    def _wants_replica(self, share: Share, active: list[Share]) -> bool:
        # What one model lets through is often the next one's load, which has to show first.
        if len(active) > 1 and (
            share.crowded_for < _REPLICA_WAIT_SECONDS or any(other.is_changing for other in active)
        ):
            return False
        is_long = share.batcher.seconds_per_run > _LONG_RUN_SECONDS
        return (
            share.load > _SATURATED * share.pool.size
            and usable_cores() - self._busy_cores > (_SPARE_CORES / 3 if is_long else _SPARE_CORES)
            and share.pool.size < share.replicas[1]
            and _has_room(share.pool)
        )

    def _busy_seconds(self) -> float:
        return sum(share.batcher.busy_seconds for share in self._shares)

    def _seconds_used(self) -> float:
        # The kernel's networking, and a proxy or client on this machine, grow with the gateway's own time.
        return 1.5 * time.process_time() + self._busy_seconds()

    def _review(self, share: Share, now: float, elapsed: float, cores: int, active: list[Share]) -> None:
        batcher, pool = share.batcher, share.pool
        runs, waits = batcher.runs - share.runs, batcher.overlaps - share.waits
        share.load += ((batcher.busy_seconds - share.busy_seconds) / elapsed - share.load) * _SMOOTHING
        share.runs, share.waits, share.busy_seconds = batcher.runs, batcher.overlaps, batcher.busy_seconds
        spent, share.model_seconds = (
            batcher.stats.model_seconds - share.model_seconds,
            batcher.stats.model_seconds,
        )
        if runs and not waits and spent:
            _learn(share, spent / runs)
        if waits * 2 > runs or (batcher.queued and not batcher.has_one_request):
            share.crowded_for, share.last_crowded = max(share.crowded_for, 0) + elapsed, now
        elif runs:
            share.crowded_for = min(share.crowded_for, 0) - elapsed
        if share.is_changing:
            return
        replicas, threads = pool.size, pool.threads
        if share.crowded_for > _CROWDED_AFTER_SECONDS:
            replicas += self._wants_replica(share, active)
            # Beside the gateway's own work, a pool's threads wait for each other and lose to replicas.
            threads = cores // replicas if replicas == share.replicas[1] else 1
            if replicas == pool.size == 1 < share.replicas[1] and share.crowded_for < _REPLICA_WAIT_SECONDS:
                threads = pool.threads
        elif share.crowded_for < -_QUIET_AFTER_SECONDS:
            threads = cores
        if now - share.last_crowded > _RETIRE_AFTER_SECONDS and replicas > share.replicas[0]:
            replicas -= 1
        threads = min(max(min(threads, _useful_threads(share.work)), share.threads[0]), share.threads[1])
        if (replicas, threads) != (pool.size, pool.threads):
            share.change = asyncio.create_task(_apply(share, replicas, threads))


def _learn(share: Share, seconds: float) -> None:
    """From a lone request's time in the model. The first run at a shape is slow, so the least counts."""
    if share.pool.threads == 1:
        share.work = min(seconds, 1.5 * share.work or math.inf)
    elif share.work and len(share.threaded) < _THREAD_TRIALS and not share.is_changing:
        share.threaded.append(seconds)
        if len(share.threaded) == _THREAD_TRIALS and min(share.threaded) > 0.9 * share.work:
            share.threads = (share.threads[0], share.threads[0])  # a graph of many small operators only loses


def _has_room(pool: ModelPool) -> bool:
    return bool(pool.workers) and 3 * resident_memory(pool.workers[0].pid) < spare_memory()


async def _apply(share: Share, replicas: int, threads: int) -> None:
    pool = share.pool
    log.debug("[%s] now %d workers of %d threads", share.name, replicas, threads)
    # A worker stops serving while it changes its threads, so the new one comes first.
    before, pool.threads = pool.threads, threads
    if replicas < pool.size and len(pool.workers) > 1:
        await pool.retire(pool.workers[-1])
    elif replicas > pool.size:
        try:
            await pool.add()
        except LoadError as error:
            log.warning("[%s] stays at %d workers: %s", share.name, pool.size, error)
            share.replicas = (share.replicas[0], pool.size)
    if threads != before and not await pool.apply_threads():
        pool.threads, share.threads = before, (before, before)

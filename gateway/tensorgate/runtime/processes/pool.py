"""Supervision: a pool of worker processes in which one that ends is replaced."""

import asyncio
import logging
import time
from collections import deque
from collections.abc import Awaitable, Callable

from tensorgate.errors import LoadError
from tensorgate.runtime.processes.worker_process import Worker
from tensorgate.runtime.tasks import Tasks

log = logging.getLogger(__name__)

StartWorker = Callable[[], Awaitable[Worker]]

_FAILED_STARTS_TO_GIVE_WAY = 3
_DEATHS_IN_A_CRASH_LOOP = 5
_CRASH_LOOP_SECONDS = 30
_MAX_BACKOFF_SECONDS = 30


class WorkerPool:
    """Its user takes a worker from `idle`, and gives it back with `release`."""

    def __init__(self, label: str) -> None:
        self.idle: list[Worker] = []
        self.workers: list[Worker] = []
        self.restarts = 0
        self.is_serving = True
        """Otherwise it runs made-up inputs, and a worker's death should alarm no one."""
        self.failure: str | None = None
        """Why no worker can be started, while that lasts."""
        self.on_change: Callable[[], None] = lambda: None
        """It is called when a worker becomes idle, or `failure` is set."""
        self._label = label
        self._closed = False
        self._supervisors = Tasks()
        self._claims: dict[Worker, asyncio.Future[None]] = {}
        self._deaths: deque[float] = deque(maxlen=_DEATHS_IN_A_CRASH_LOOP)

    @property
    def size(self) -> int:
        """How many workers it has, with those that are starting."""
        return len(self._supervisors)

    @property
    def crashing(self) -> bool:
        """Whether workers cannot start, or have died again and again with no good run in between."""
        looping = len(self._deaths) == self._deaths.maxlen
        return bool(self.failure) or (looping and time.monotonic() - self._deaths[-1] < _CRASH_LOOP_SECONDS)

    async def add(self, start: StartWorker) -> None:
        """Starts one more worker, or raises. `start` also makes its replacements."""
        worker = await start()
        if self._closed:
            await worker.stop()
            raise LoadError("the model was unloaded")
        self._enlist(worker)
        self._supervisors.start(self._supervise(start, worker))

    def add_in_background(self, start: StartWorker) -> None:
        """Starts one more worker, and keeps trying until that succeeds."""
        self._supervisors.start(self._supervise(start, None))

    def release(self, worker: Worker, succeeded: bool = False) -> None:
        if succeeded and self._deaths:
            self._deaths.clear()
        if worker.is_busy:
            pass  # with a prefetched call
        elif self._claims and (claim := self._claims.pop(worker, None)) and not claim.done():
            claim.set_result(None)
        elif worker.alive:
            self.idle.append(worker)
        self.on_change()

    async def claim(self, worker: Worker) -> bool:
        """Takes a worker out of service as soon as it is idle. Returns whether it is alive."""
        if worker in self.idle:
            self.idle.remove(worker)
        elif worker.alive:
            claim = self._claims[worker] = asyncio.get_running_loop().create_future()
            await claim
        return worker.alive

    def is_claimed(self, worker: Worker) -> bool:
        return worker in self._claims

    def dismiss(self, worker: Worker) -> None:
        """Takes a worker out of the pool, so that it is not replaced when it ends."""
        for listed in (self.workers, self.idle):
            if worker in listed:
                listed.remove(worker)

    async def retire(self, worker: Worker) -> None:
        """Stops a worker for good, once it is idle."""
        if await self.claim(worker) and worker in self.workers:
            self.dismiss(worker)
            await worker.stop()

    async def close(self) -> None:
        self._closed = True
        workers = list(self.workers)
        self.idle.clear()
        self.workers.clear()
        await asyncio.gather(self._supervisors.cancel(), *map(Worker.stop, workers), return_exceptions=True)

    def _enlist(self, worker: Worker) -> None:
        self.failure = None
        self.workers.append(worker)
        self.release(worker)

    async def _supervise(self, start: StartWorker, worker: Worker | None) -> None:
        while True:
            worker = worker or await self._start_with_backoff(start)
            ending = await asyncio.shield(worker.exited)
            if worker not in self.workers:
                return
            died_idle = worker in self.idle
            self.dismiss(worker)
            self.restarts += 1
            self._deaths.append(time.monotonic())
            level = logging.WARNING if self.is_serving else logging.DEBUG
            log.log(
                level, "[%s] the worker %s; starting another%s", self._label, ending, worker.last_output()
            )
            if died_idle and self.crashing:
                await asyncio.sleep(2)
            worker = None

    async def _start_with_backoff(self, start: StartWorker) -> Worker:
        failures = 0
        while True:
            try:
                worker = await start()
            except Exception as error:
                failures += 1
                delay = min(0.1 * 2 ** min(failures, 10), _MAX_BACKOFF_SECONDS)
                log.error("[%s] cannot start a worker, next try in %g s: %s", self._label, delay, error)
                if failures >= _FAILED_STARTS_TO_GIVE_WAY and not self.workers:
                    self.failure = str(error)
                    self.on_change()
            else:
                self._enlist(worker)
                return worker
            await asyncio.sleep(delay)

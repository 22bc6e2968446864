"""The supervised workers of one model."""

import asyncio
import itertools
import logging
import time
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from tensorgate.errors import GatewayError, LoadError, TimedOut, WorkerDied
from tensorgate.runner import ModelSource
from tensorgate.runtime.loading.snapshot import Snapshot
from tensorgate.runtime.processes.worker_process import Launch, Worker

log = logging.getLogger(__name__)

LOAD_SECONDS = 600

FAILED_STARTS_TO_GIVE_WAY = 3
_DEATHS_IN_A_CRASH_LOOP = 5
_CRASH_LOOP_SECONDS = 30
_MAX_BACKOFF_SECONDS = 30


class ModelPool:
    def __init__(
        self, launch: Launch, runner: str, source: ModelSource, snapshot: Snapshot, gpus: Sequence[int] = ()
    ) -> None:
        self.idle: list[Worker] = []
        self.workers: list[Worker] = []
        self.restarts = 0
        self.failure: str | None = None
        """Why no worker can be started, while that lasts."""
        self.on_change: Callable[[], None] = lambda: None
        """Called when a worker becomes idle, or `failure` is set."""
        self._launch = launch
        self._runner = runner
        self._snapshot = snapshot
        self.source = source
        self._gpus = itertools.cycle(gpus or [None])
        self._signature: Any = None
        self._closed = False
        self._setup: dict[str, tuple[Any, ...]] = {}
        """The calls that each new worker gets after its load."""
        self._supervisors: set[asyncio.Task[None]] = set()
        self._claims: dict[Worker, asyncio.Future[None]] = {}
        self._deaths: deque[float] = deque(maxlen=_DEATHS_IN_A_CRASH_LOOP)

    @property
    def size(self) -> int:
        return len(self._supervisors)

    @property
    def threads(self) -> int:
        return self.source.threads

    @threads.setter
    def threads(self, count: int) -> None:
        self.source = replace(self.source, threads=count)

    @property
    def crashing(self) -> bool:
        """Workers cannot start, or have died again and again with no good run in between."""
        looping = len(self._deaths) == self._deaths.maxlen
        return bool(self.failure) or (looping and time.monotonic() - self._deaths[-1] < _CRASH_LOOP_SECONDS)

    def sibling(self) -> ModelPool:
        """An empty fleet whose workers would be the same as this one's."""
        other = ModelPool(self._launch, self._runner, self.source, self._snapshot)
        other._gpus, other._signature, other._setup = self._gpus, self._signature, self._setup
        return other

    async def add(self) -> dict[str, Any]:
        """Starts one more worker, and returns what it says about the model."""
        gpu = next(self._gpus)
        worker, loaded = await self._start(gpu)
        if self._closed:
            await worker.stop()
            raise LoadError("the model was unloaded")
        self._enlist(worker)
        supervisor = asyncio.create_task(self._supervise(worker, gpu))
        self._supervisors.add(supervisor)
        supervisor.add_done_callback(self._supervisors.discard)
        return loaded

    async def retire(self, worker: Worker) -> None:
        """Stops a worker for good, once it is idle."""
        if await self._claim(worker) and worker in self.workers:
            self.workers.remove(worker)
            await worker.stop()

    async def apply_threads(self) -> bool:
        """Brings running workers to `threads`. Returns whether the backend can."""
        try:
            return bool(await self.ask("set_threads", self.threads))
        except GatewayError, LoadError:
            return False

    async def extend(self, factory: str, *arguments: Any, lazily: bool = False) -> None:
        """Gives every worker, later ones too, the object that serves calls of `extension`."""
        await self.set_up("extend", factory, arguments, lazily)

    async def set_up(self, method: str, *arguments: Any) -> None:
        """Calls every worker, and every later one."""
        self._setup[method] = arguments
        await self.ask(method, *arguments)

    async def ask(self, method: str, *arguments: Any) -> Any:
        """Calls each worker in turn, so that the others keep serving, and returns the last result."""
        # A trial may just have killed the only one.
        while not (self.failure or any(worker.alive for worker in self.workers)):
            await asyncio.sleep(0.05)
        result = None
        for worker in list(self.workers):
            if await self._claim(worker):
                try:
                    result = await worker.ask(method, *arguments, timeout=LOAD_SECONDS)
                finally:
                    self.release(worker)
        return result

    def release(self, worker: Worker, succeeded: bool = False) -> None:
        if succeeded and self._deaths:
            self._deaths.clear()
        if worker.is_busy:
            pass  # with the call that was lined up
        elif self._claims and (claim := self._claims.pop(worker, None)) and not claim.done():
            claim.set_result(None)
        elif worker.alive:
            self.idle.append(worker)
        self.on_change()

    def is_claimed(self, worker: Worker) -> bool:
        return worker in self._claims

    async def close(self) -> None:
        self._closed = True
        supervisors, workers = list(self._supervisors), list(self.workers)
        self.idle.clear()
        self.workers.clear()
        for supervisor in supervisors:
            supervisor.cancel()
        await asyncio.gather(*supervisors, *(worker.stop() for worker in workers), return_exceptions=True)

    async def _claim(self, worker: Worker) -> bool:
        """Takes a worker out of service as soon as it is idle."""
        if worker in self.idle:
            self.idle.remove(worker)
        elif worker.alive:
            claim = self._claims[worker] = asyncio.get_running_loop().create_future()
            await claim
        return worker.alive

    async def _start(self, gpu: int | None) -> tuple[Worker, dict[str, Any]]:
        """If a script's files change while it loads, it may have read either, and is started again."""
        locate = partial(self._snapshot.source_for_script, replace(self.source, gpu=gpu))
        worker, loaded = await self._load(source := await asyncio.to_thread(locate))
        try:
            if (settled := await asyncio.to_thread(locate)).path == source.path:
                return worker, loaded
        except BaseException:
            await worker.stop()
            raise
        await worker.stop()
        return await self._load(settled)

    async def _load(self, source: ModelSource) -> tuple[Worker, dict[str, Any]]:
        worker = await Worker.spawn(self._launch)
        try:
            loaded = await worker.ask("load", self._runner, source, timeout=LOAD_SECONDS)
            if self._signature not in (None, loaded["signature"]):
                raise LoadError("the model's files have changed its inputs or outputs, and it needs a reload")
            for method, arguments in list(self._setup.items()):
                await worker.ask(method, *arguments, timeout=LOAD_SECONDS)
            await worker.ask("tidy", timeout=LOAD_SECONDS)
        except (WorkerDied, TimedOut) as error:
            ending = await worker.exited if isinstance(error, WorkerDied) else f"gave {error}"
            raise LoadError(
                f"loading {self.source.path}, the worker {ending}{worker.last_output()}"
            ) from None
        except BaseException:
            await worker.stop()
            raise
        self._signature = loaded["signature"]
        self.source = replace(self.source, memo=loaded["memo"])
        return worker, loaded

    def _enlist(self, worker: Worker) -> None:
        self.failure = None
        self.workers.append(worker)
        self.release(worker)

    async def _supervise(self, worker: Worker, gpu: int | None) -> None:
        while True:
            ending = await asyncio.shield(worker.exited)
            if worker not in self.workers:
                return
            self.workers.remove(worker)
            died_idle = worker in self.idle
            if died_idle:
                self.idle.remove(worker)
            self.restarts += 1
            self._deaths.append(time.monotonic())
            log.warning(
                "[%s] the worker %s; starting another%s", self._launch.label, ending, worker.last_output()
            )
            if died_idle and self.crashing:
                await asyncio.sleep(2)
            worker = await self._restart(gpu)
            self._enlist(worker)

    async def _restart(self, gpu: int | None) -> Worker:
        failures = 0
        while True:
            try:
                return (await self._start(gpu))[0]
            except Exception as error:
                failures += 1
                delay = min(0.1 * 2 ** min(failures, 10), _MAX_BACKOFF_SECONDS)
                log.error(
                    "[%s] cannot start a worker, next try in %g s: %s", self._launch.label, delay, error
                )
                if failures >= FAILED_STARTS_TO_GIVE_WAY and not self.workers:
                    self.failure = str(error)
                    self.on_change()
            await asyncio.sleep(delay)

"""The workers of one model, which all load the same files and get the same set-up."""

import asyncio
import itertools
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from tensorgate.errors import GatewayError, LoadError, TimedOut, WorkerDied
from tensorgate.runner import ModelSource
from tensorgate.runtime.processes.pool import WorkerPool
from tensorgate.runtime.processes.worker_process import Launch, Worker
from tensorgate.worker.host import LoadReport

LOAD_SECONDS = 600


class ModelPool(WorkerPool):
    def __init__(
        self,
        launch: Launch,
        runner: str,
        source: ModelSource,
        locate: Callable[[ModelSource], ModelSource],
        gpus: Sequence[int] = (),
    ) -> None:
        """`locate` gives the files that a worker should start from just now, and may block."""
        super().__init__(launch.label)
        self.source = source
        self.report: LoadReport | None = None
        self.last_seconds = 0.0
        """How long a worker spent on the last call of `ask`."""
        self._launch = launch
        self._runner = runner
        self._locate = locate
        self._gpus = itertools.cycle(gpus or [None])
        self._setup: dict[str, tuple[Any, ...]] = {}
        """The calls that each new worker gets after its load."""

    @property
    def threads(self) -> int:
        return self.source.threads

    @threads.setter
    def threads(self, count: int) -> None:
        self.source = replace(self.source, threads=count)

    def sibling(self) -> ModelPool:
        """Returns an empty pool whose workers would be the same as this one's."""
        other = ModelPool(self._launch, self._runner, self.source, self._locate)
        other._gpus, other.report, other._setup = self._gpus, self.report, self._setup
        return other

    async def add_replica(self) -> LoadReport:
        await self.add(partial(self._start, next(self._gpus)))
        assert self.report is not None
        return self.report

    async def apply_threads(self) -> bool:
        """Brings running workers to `threads`. Returns whether the backend can."""
        try:
            return bool(await self.ask("set_threads", self.threads))
        except GatewayError, LoadError:
            return False

    async def set_up(self, method: str, *arguments: Any) -> None:
        """Calls every worker, and every later one."""
        self._setup[method] = arguments
        await self.ask(method, *arguments)

    async def ask(self, method: str, *arguments: Any, timeout: float = LOAD_SECONDS) -> Any:
        """Calls each worker in turn, so that the others keep serving, and returns the last result."""
        # A made-up input may just have killed the only one.
        while not (self.failure or any(worker.alive for worker in self.workers)):
            await asyncio.sleep(0.05)
        result = None
        for worker in list(self.workers):
            if await self.claim(worker):
                worker.is_on_trial = not self.is_serving
                try:
                    result = await worker.ask(method, *arguments, timeout=timeout)
                    self.last_seconds = worker.seconds
                finally:
                    worker.is_on_trial = False
                    self.release(worker, succeeded=worker.alive)
        return result

    async def _start(self, gpu: int | None) -> Worker:
        """If a script's files change while it loads, it may have read either, and is started again."""
        locate = partial(self._locate, replace(self.source, gpu=gpu))
        worker = await self._load(source := await asyncio.to_thread(locate))
        try:
            if (settled := await asyncio.to_thread(locate)).path == source.path:
                return worker
        except BaseException:
            await worker.stop()
            raise
        await worker.stop()
        return await self._load(settled)

    async def _load(self, source: ModelSource) -> Worker:
        worker = await Worker.spawn(self._launch)
        try:
            report: LoadReport = await worker.ask("load", self._runner, source, timeout=LOAD_SECONDS)
            if self.report and self.report.signature != report.signature:
                raise LoadError("the model's files have changed its inputs or outputs, and it needs a reload")
            for method, arguments in [*self._setup.items(), ("tidy", ())]:
                await worker.ask(method, *arguments, timeout=LOAD_SECONDS)
        except (WorkerDied, TimedOut) as error:
            ending = await worker.exited if isinstance(error, WorkerDied) else f"gave {error}"
            last_words = worker.last_output()
            raise LoadError(f"loading {self.source.path}, the worker {ending}{last_words}") from None
        except BaseException:
            await worker.stop()
            raise
        self.report, self.source = report, replace(self.source, memo=report.memo)
        return worker

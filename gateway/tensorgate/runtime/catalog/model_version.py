"""One version of a model through its life: unloaded, loading, ready, draining, failed."""

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

from tensorgate.config.schema import ModelConfig
from tensorgate.errors import GatewayError, LoadError, Unavailable, summarize
from tensorgate.interface.reader import Reader
from tensorgate.limits import full_queue
from tensorgate.runtime.dispatch.deadlines import WithDeadline
from tensorgate.runtime.dispatch.dispatcher import ModelDispatcher
from tensorgate.runtime.loading.load import LoadedModel, Services, load_model
from tensorgate.runtime.loading.model_files import Stamp, stamp_of
from tensorgate.runtime.processes.machine import resident_memory
from tensorgate.runtime.requests import Endpoint, ReplyTo, Target
from tensorgate.runtime.status import Batching, EndpointStatus, Running, State, first_line
from tensorgate.runtime.tasks import Tasks
from tensorgate.worker.allocator import return_freed_memory

log = logging.getLogger(__name__)

Room = Callable[["ModelVersion"], AbstractAsyncContextManager[Any]]
"""Holds the memory for a version while it loads."""

_RETRY_FAILED_SECONDS = 10


class ModelVersion(Endpoint):
    """Loads and unloads one version, and holds the requests that wait for its load."""

    def __init__(self, name: str, number: str, config: ModelConfig, services: Services, room: Room) -> None:
        self.name = name
        self.number = number
        self.config = config
        self.loaded: LoadedModel | None = None
        self.failure: LoadError | None = None
        self.stamp: Stamp | None = None
        """The identity of each of its files at the last load."""
        self.further_files: frozenset[Path] = frozenset()
        """Its files that the config does not show, such as the data that a script reads."""
        self.on_demand = True
        """A request loads it. Otherwise requests are refused while it is not loaded."""
        self.held = False
        """An operator has unloaded it."""
        self.memory = 0
        """What its workers held when it was last measured."""
        self._services = services
        self._room = room
        self._target: Target | None = None
        self._cleanup = AsyncExitStack()
        self._last_known = EndpointStatus(name, "model", "loading", version=number)
        self._changed = 0.0
        self._loading: asyncio.Task[None] | None = None
        self._draining = Tasks()
        self._waiting: list[tuple[Reader, Any, ReplyTo]] = []
        self._waiting_bytes = 0

    def submit(self, reader: Reader, body: Any, reply_to: ReplyTo) -> None:
        if self._target is not None:
            self._target.submit(reader, body, reply_to)
        elif (
            self.held
            or not self.on_demand
            or (self.failure and time.time() - self._changed < _RETRY_FAILED_SECONDS)
        ):
            reason = "was unloaded" if self.held else "failed to load" if self.failure else "is loading"
            reply_to.reject(Unavailable(f"model '{self.name}' {reason}"))
        elif refusal := full_queue("loading model", self.name, len(self._waiting), self._waiting_bytes):
            reply_to.reject(refusal)
        else:
            self._waiting.append((reader, body, reply_to))
            self._waiting_bytes += reader.size(body)
            self._loading = self._loading or asyncio.create_task(self._load(self._room(self)))

    async def load(self) -> bool:
        """Loads it, or waits for the load that is under way. Returns whether it is loaded."""
        if self.loaded is None:
            self._loading = self._loading or asyncio.create_task(self._load(nullcontext()))
            await asyncio.shield(self._loading)
        return self.loaded is not None

    async def _load(self, room: AbstractAsyncContextManager[Any]) -> None:
        cleanup = self._cleanup = AsyncExitStack()
        try:
            async with room:
                self.stamp = await asyncio.to_thread(stamp_of, self.config, self.further_files)
                loaded = await load_model(self.name, self.number, self.config, self._services, cleanup)
                found = loaded.snapshot.pinned.keys() - dict(self.stamp).keys()
                self.further_files |= found
                self.stamp |= {(file, loaded.snapshot.pinned[file]) for file in found}
                if not await asyncio.to_thread(self._is_unchanged, loaded):
                    raise LoadError("its files changed while it loaded")
                self._adopt(loaded)
        except Exception as error:
            if not isinstance(error, LoadError | GatewayError):
                log.exception("[%s] unexpected failure at load", self.name)
            self.failure = error if isinstance(error, LoadError) else LoadError(summarize(error))
            if self._waiting:
                log.error("[%s] failed to load: %s", self.name, self.failure)
            await cleanup.aclose()
        finally:
            self._loading, self._changed = None, time.time()
            waiting, self._waiting, self._waiting_bytes = self._waiting, [], 0
            for reader, body, reply_to in waiting:
                if self._target is None:
                    reply_to.reject(Unavailable(f"model '{self.name}' failed to load"))
                else:
                    self._target.submit(reader, body, reply_to)

    def _adopt(self, loaded: LoadedModel) -> None:
        dispatcher, limit = loaded.dispatcher, self.config.max_memory
        fresh = resident_memory(dispatcher.pool.workers[0].pid) if limit and dispatcher.pool.workers else 0
        if limit and fresh > limit:
            raise LoadError(f"a fresh worker already holds {fresh / 1e6:.0f} MB", ["max_memory"])
        self.loaded, self.failure = loaded, None
        self._target = WithDeadline(dispatcher, self.config.deadline) if self.config.deadline else dispatcher
        contract = dispatcher.interface.describe()
        self._last_known = replace(
            self._last_known, contract=contract, backend=loaded.backend, engine=loaded.engine
        )
        self.measure_memory()
        for worker in dispatcher.pool.workers:  # the probe's batches may be larger than any real one
            worker.unmap_pages()
        return_freed_memory()

    async def is_unchanged(self) -> bool:
        return self.stamp is None or await asyncio.to_thread(self._is_unchanged, self.loaded)

    def _is_unchanged(self, loaded: LoadedModel | None) -> bool:
        changes = (self.stamp or frozenset()) ^ stamp_of(self.config, self.further_files)
        own = loaded.snapshot.owned_by_model() & self.further_files if changes and loaded else set()
        return all(file in own for file, _ in changes)

    def measure_memory(self) -> int:
        """Returns how much memory its workers hold."""
        if self.loaded is not None:
            self.memory = sum(resident_memory(worker.pid) for worker in self.loaded.dispatcher.pool.workers)
        return self.memory if self.loaded or self._draining else 0

    @property
    def last_used(self) -> float:
        if self.loaded is None or not self.loaded.dispatcher.is_idle:
            return time.time()
        return max(self._changed, self.loaded.dispatcher.runner.stats.last_run)

    def unload(self) -> asyncio.Future[Any]:
        """Takes no more requests from now on, and stops its workers once they have answered the rest."""
        if (loaded := self.loaded) is not None:
            self.loaded = self._target = None
            self._draining.start(_drain(self.name, loaded.dispatcher, self._cleanup))
        return asyncio.gather(*self._draining, return_exceptions=True)

    async def retire(self) -> None:
        """Waits for a load that is under way, and then unloads."""
        while self._loading is not None:
            await asyncio.wait([self._loading])
        await self.unload()

    async def close(self) -> None:
        """Stops its workers now, without waiting for their requests."""
        self.held = True
        self.unload()
        await asyncio.sleep(0)  # a task that has not begun would skip its clean-up when cancelled
        tasks = [*self._draining, *filter(None, [self._loading])]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        await self._cleanup.aclose()

    @property
    def state(self) -> State:
        if self.loaded is not None:
            pool = self.loaded.dispatcher.pool
            is_up = any(worker.alive for worker in pool.workers)
            return "crashing" if pool.crashing else "ready" if is_up else "restarting"
        if self._loading:
            return "loading"
        return "failed" if self.failure else "unloaded" if self.on_demand or self.held else "loading"

    @property
    def ready(self) -> bool:
        if self.loaded is None:
            return self.on_demand and not (self.held or self.failure)
        return self.state == "ready"

    @property
    def backlogged(self) -> bool:
        batcher = self.loaded.dispatcher.batcher if self.loaded else None
        return batcher is not None and batcher.queue.count > max(batcher.policy.max_rows, 4)

    def status(self) -> EndpointStatus:
        if (loaded := self.loaded) is None:
            return replace(self._last_known, state=self.state, error=first_line(self.failure))
        dispatcher = loaded.dispatcher
        pool, policy = dispatcher.pool, dispatcher.policy
        running = Running(
            Batching(bool(policy.max_rows), policy.max_rows or None, policy.reason),
            loaded.python,
            loaded.decoding,
            [worker.pid for worker in pool.workers if worker.alive],
            pool.threads,
            pool.restarts,
            dispatcher.queued,
            loaded.notes,
            dispatcher.runner.stats,
            loaded.inferred,
        )
        return replace(self._last_known, state=self.state, error=first_line(pool.failure), running=running)


async def _drain(name: str, dispatcher: ModelDispatcher, cleanup: AsyncExitStack) -> None:
    try:
        await asyncio.sleep(0.01)  # bodies of this turn of the loop are not in the queue yet
        while not dispatcher.is_idle:
            await asyncio.sleep(0.01)
    finally:
        await cleanup.aclose()
        dispatcher.batcher.reject_all(Unavailable(f"model '{name}' was stopped"))

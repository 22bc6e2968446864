"""Giving memory back: idle models, the budget, and workers that have grown too large."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from tensorgate.errors import LoadError
from tensorgate.runtime.catalog.catalog import Catalog
from tensorgate.runtime.catalog.model_version import ModelVersion
from tensorgate.runtime.processes.machine import resident_memory
from tensorgate.runtime.processes.model_pool import ModelPool
from tensorgate.runtime.processes.worker_process import Worker
from tensorgate.runtime.tasks import Tasks

log = logging.getLogger(__name__)

_TICK_SECONDS = 0.25
_OLDER_VERSION_IDLE_SECONDS = 600


class MemoryManager:
    def __init__(self, catalog: Callable[[], Catalog]) -> None:
        self._catalog = catalog
        self._reserved: dict[ModelVersion, int] = {}
        self._turn = asyncio.Lock()
        self._replacing: set[ModelPool] = set()
        self.tasks = Tasks()

    def start(self) -> None:
        self.tasks.start(self._run())

    @asynccontextmanager
    async def room_for(self, version: ModelVersion) -> AsyncIterator[None]:
        """Waits until the budget has room for what this version, or else the largest other, last held."""
        async with self._turn:
            while budget := self._catalog().config.server.memory_budget:
                needed = version.memory or max(other.memory for other in self._catalog().versions()) or budget
                if not await self._shrink_to(budget - needed) and self._reserved:
                    await asyncio.sleep(0.02)  # another load must end before its model can make way
                    continue
                self._reserved[version] = needed
                break
        try:
            yield
        finally:
            self._reserved.pop(version, None)

    async def _shrink_to(self, limit: int, keep: int = 0) -> bool:
        """Unloads the least recently used first. A busy one counts as used just now, and drains."""
        while True:
            catalog = self._catalog()
            versions = catalog.versions()
            if sum(self._reserved.values()) + sum(version.measure_memory() for version in versions) <= limit:
                return True
            spare = [
                v for v in versions if v.loaded and (v.config.load == "on_demand" or not catalog.is_wanted(v))
            ]
            if len(spare) <= keep:
                return False
            oldest = min(spare, key=lambda version: version.last_used)
            log.info("[%s] unloading, to stay within the memory budget", oldest.name)
            await asyncio.shield(oldest.unload())

    async def _run(self) -> None:
        while True:
            await asyncio.sleep(_TICK_SECONDS)
            catalog = self._catalog()
            for version in catalog.versions():
                if version.loaded is not None:
                    self._review(catalog, version, version.loaded.dispatcher.pool)
            if (budget := catalog.config.server.memory_budget) and not (
                self._turn.locked() or self._reserved
            ):
                async with self._turn:
                    await self._shrink_to(budget, keep=1)

    def _review(self, catalog: Catalog, version: ModelVersion, pool: ModelPool) -> None:
        patience = version.config.idle_unload or (
            None if catalog.is_wanted(version) else _OLDER_VERSION_IDLE_SECONDS
        )
        if patience and time.time() - version.last_used > patience:
            log.info("[%s] unloading, after %g s without a request", version.name, patience)
            version.unload()
        elif (limit := version.config.max_memory) and pool not in self._replacing:
            for worker in [worker for worker in pool.workers if resident_memory(worker.pid) > limit][:1]:
                self._replacing.add(pool)
                self.tasks.start(self._replace(version.name, pool, worker))

    async def _replace(self, name: str, pool: ModelPool, worker: Worker) -> None:
        log.info("[%s] a worker has passed max_memory; replacing it", name)
        try:
            await pool.add_replica()
            await pool.retire(worker)
        except LoadError as error:
            log.error("[%s] cannot start a worker: %s", name, error)
            await asyncio.sleep(10)
        finally:
            self._replacing.remove(pool)

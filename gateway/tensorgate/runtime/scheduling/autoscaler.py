"""Watching the loaded models, and starting, stopping and re-threading their workers as `scaling.py` says."""

import asyncio
import logging
import time
from dataclasses import dataclass, field

from tensorgate import tuning
from tensorgate.errors import LoadError
from tensorgate.runtime.processes.machine import resident_memory, spare_memory, usable_cores
from tensorgate.runtime.processes.model_pool import ModelPool
from tensorgate.runtime.scheduling.batcher import Batcher
from tensorgate.runtime.scheduling.scaling import Allocation, ModelSnapshot, Scaler, ScalingState
from tensorgate.runtime.stats import ModelStats
from tensorgate.runtime.tasks import Tasks

log = logging.getLogger(__name__)


@dataclass(eq=False)
class ScaledModel:
    """A loaded model, as the autoscaler reads and changes it."""

    name: str
    pool: ModelPool
    batcher: Batcher
    stats: ModelStats
    state: ScalingState
    changes: Tasks = field(default_factory=Tasks)

    def snapshot(self) -> ModelSnapshot:
        pool, demand, state = self.pool, self.batcher.demand, self.state
        may_grow = state.crowded_for > 0 and demand.runs > state.last.runs and pool.size < state.most.replicas
        return ModelSnapshot(
            Allocation(pool.size, pool.threads),
            demand.runs,
            demand.crowded_runs,
            demand.busy_seconds,
            self.stats.model_seconds,
            is_running=demand.running > 0,
            has_queue=self.batcher.queue.count > 0 and not demand.has_one_request,
            is_changing=bool(self.changes),
            has_memory_to_grow=may_grow and self.has_memory_to_grow(),  # too slow to ask at every tick
        )

    def has_memory_to_grow(self) -> bool:
        return bool(self.pool.workers) and 3 * resident_memory(self.pool.workers[0].pid) < spare_memory()

    async def apply(self, wanted: Allocation) -> None:
        pool, state = self.pool, self.state
        log.debug("[%s] now %d workers of %d threads", self.name, *wanted)
        # A worker stops serving while it changes its threads, so the new one comes first.
        before, pool.threads = pool.threads, wanted.threads
        if wanted.replicas < pool.size and len(pool.workers) > 1:
            await pool.retire(pool.workers[-1])
        elif wanted.replicas > pool.size:
            try:
                await pool.add_replica()
            except LoadError as error:
                log.warning("[%s] stays at %d workers: %s", self.name, pool.size, error)
                state.most = state.most._replace(replicas=pool.size)
        if wanted.threads != before and not await pool.apply_threads():
            pool.threads = before
            state.least, state.most = (bound._replace(threads=before) for bound in (state.least, state.most))


class Autoscaler:
    def __init__(self) -> None:
        self._models: dict[ScalingState, ScaledModel] = {}
        self._ticks = Tasks()

    def add(self, model: ScaledModel) -> None:
        self._models[model.state] = model
        if not self._ticks:
            self._ticks.start(self._run())

    async def remove(self, model: ScaledModel) -> None:
        del self._models[model.state]
        await model.changes.cancel()

    async def close(self) -> None:
        await self._ticks.cancel()

    async def _run(self) -> None:
        scaler = Scaler(usable_cores(), time.monotonic(), time.process_time())
        while True:
            await asyncio.sleep(tuning.SCALING_TICK_SECONDS)
            snapshots = {state: model.snapshot() for state, model in self._models.items()}
            for state, wanted in scaler.decide(snapshots, time.monotonic(), time.process_time()).items():
                self._models[state].changes.start(self._models[state].apply(wanted))

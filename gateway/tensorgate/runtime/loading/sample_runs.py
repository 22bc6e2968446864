"""Runs of made-up inputs at load, one at a time, that survive a crash as any request would."""

from typing import Any

from tensorgate.errors import Declined, GatewayError, TimedOut, WorkerDied
from tensorgate.interface.interface import Interface, Prepared
from tensorgate.runtime.processes.pool import LOAD_SECONDS, ModelPool
from tensorgate.runtime.processes.worker_process import Worker
from tensorgate.runtime.requests import BatchResult, FutureReply, Job, RequestMeta
from tensorgate.runtime.scheduling.batch_sizing import BatchPolicy
from tensorgate.runtime.scheduling.batcher import Batcher
from tensorgate.tensors.dtypes import Tensors
from tensorgate.tensors.samples import FREE_SIZES, sample_tensors


class SampleRunner:
    def __init__(self, name: str, interface: Interface, pool: ModelPool, timeout: float) -> None:
        self.specs = list(interface.tensors.values())
        self.free: int | None = None
        """A size for the free axes at which the model runs, once `find_size` has found one."""
        self.fastest = 0.0
        """The seconds that the quickest run took."""
        self._latest = 0.0
        self._outputs = interface.output_tensors
        # The first run of a model is often far slower than the `timeout` meant for the rest.
        policy = BatchPolicy(min(max(timeout, 30), LOAD_SECONDS), retry=False)
        self._batcher = Batcher(name, pool, policy, self._call_for, self._deliver)

    async def run(self, tensors: Tensors) -> Tensors:
        before = self._batcher.busy_seconds
        outputs = await self._submit("predict", tensors)
        self._latest = self._batcher.busy_seconds - before
        self.fastest = min(self.fastest or self._latest, self._latest)
        return outputs

    async def attempt(self, tensors: Tensors) -> Tensors | None:
        """For inputs on which the model may well raise. That gives None, and is not logged."""
        try:
            return await self._submit("try_predict", tensors)
        except Declined:
            return None

    async def _submit(self, method: str, tensors: Tensors) -> Tensors:
        waiter, form = FutureReply(), RequestMeta.of(tensors, Prepared([], self._outputs, {}, extras=method))
        self._batcher.add([Job(waiter, form, tuple(tensors.values()))])
        return await waiter.future

    async def time_run(self, tensors: Tensors) -> float:
        await self.run(tensors)
        return self._latest

    async def find_size(self) -> None:
        has_free_axes = any(isinstance(dim, str) for spec in self.specs for dim in spec.shape[1:])
        for free in FREE_SIZES if has_free_axes else FREE_SIZES[:1]:
            try:
                await self.run(sample_tensors(self.specs, 1, free))
            except WorkerDied, TimedOut:
                return
            except GatewayError:
                continue
            self.free = free
            return

    async def sample_runs(self) -> list[tuple[int, Tensors, Tensors]]:
        """Runs of two sizes, to show which axes of a step's result are free."""
        runs: list[Any] = []
        if self.free is None:
            return runs
        for rows, sizes in ((1, [self.free]), (2, [self.free * 2, self.free])):
            for free in sizes:
                inputs = sample_tensors(self.specs, rows, free)
                try:
                    runs.append((rows, inputs, await self.run(inputs)))
                    break
                except GatewayError:
                    continue
        return runs

    def _call_for(self, jobs: list[Job]) -> tuple[str, Any]:
        return jobs[0].form.extras, (
            dict(zip(jobs[0].form.names, jobs[0].arrays, strict=True)),
            self._outputs,
        )

    def _deliver(self, jobs: list[Job], outputs: Tensors, worker: Worker) -> None:
        jobs[0].reply_to.resolve(BatchResult("", "", outputs), jobs[0].form, 0)

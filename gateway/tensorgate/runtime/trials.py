"""Runs of made-up inputs at load, one at a time, that survive a crash as any request would."""

from typing import Any

from tensorgate.errors import GatewayError
from tensorgate.interface.interface import Interface, Prepared
from tensorgate.runtime import probe
from tensorgate.runtime.batcher import Batcher
from tensorgate.runtime.calls import Answer, Form, Job, Waiter
from tensorgate.runtime.fleet import LOAD_SECONDS, Fleet
from tensorgate.runtime.pace import Policy
from tensorgate.runtime.process import Worker
from tensorgate.tensors.dtypes import Tensors
from tensorgate.tensors.samples import sample_tensors


class Trials:
    def __init__(self, name: str, interface: Interface, fleet: Fleet, timeout: float) -> None:
        self.specs = list(interface.tensors.values())
        self.free: int | None = None
        """A size for the free axes at which the model runs, once `find_size` has found one."""
        self.fastest = 0.0
        """The seconds that the quickest run took."""
        self._latest = 0.0
        self._outputs = interface.output_tensors
        # The first run of a model is often far slower than the `timeout` meant for the rest.
        policy = Policy(min(max(timeout, 30), LOAD_SECONDS), retry=False)
        self._batcher = Batcher(name, fleet, policy, self._call_for, self._deliver)

    async def run(self, tensors: Tensors) -> Tensors:
        waiter, before = Waiter(), self._batcher.busy_seconds
        self._batcher.add(
            [Job(waiter, Form.of(tensors, Prepared([], self._outputs, {})), tuple(tensors.values()))]
        )
        outputs = await waiter.future
        self._latest = self._batcher.busy_seconds - before
        self.fastest = min(self.fastest or self._latest, self._latest)
        return outputs

    async def time_run(self, tensors: Tensors) -> float:
        await self.run(tensors)
        return self._latest

    async def find_size(self) -> None:
        self.free = await probe.first_working_size(self.run, self.specs)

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
        return "predict", (dict(zip(jobs[0].form.names, jobs[0].arrays, strict=True)), self._outputs)

    def _deliver(self, jobs: list[Job], outputs: Tensors, worker: Worker) -> None:
        jobs[0].caller.resolve(Answer("", "", outputs), jobs[0].form, 0)

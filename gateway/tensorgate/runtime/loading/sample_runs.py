"""Running a model on made-up inputs while it loads. A crash only costs a new worker."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from tensorgate.errors import (
    Declined,
    GatewayError,
    LoadError,
    ModelFailed,
    TimedOut,
    Unavailable,
    WorkerDied,
)
from tensorgate.runtime.processes.model_pool import LOAD_SECONDS, ModelPool
from tensorgate.tensors.dtypes import Tensors
from tensorgate.tensors.samples import FREE_SIZES, sample_tensors
from tensorgate.tensors.spec import TensorSpec


class SampleRunner:
    """Runs made-up inputs on a model's first worker, and keeps how long they took."""

    def __init__(
        self, pool: ModelPool, specs: Sequence[TensorSpec], outputs: list[str], timeout: float
    ) -> None:
        self.specs = [spec for spec in specs if spec.is_always_given]
        self._all_specs = specs
        self.has_free_axes = any(
            isinstance(dim, str) for spec in self.specs for dim in spec.batch_first().shape[1:]
        )
        self.free: int | None = None
        """A size for the free axes at which the model runs, once `find_size` has found one."""
        self.fastest = 0.0
        """The seconds that the quickest run took."""
        self._outputs = outputs
        self.pool = pool
        # The first run of a model is often far slower than the `timeout` meant for the rest.
        self._timeout = min(max(timeout, 30), LOAD_SECONDS)

    async def run(self, tensors: Tensors) -> Tensors:
        outputs = await self._ask("predict", tensors)
        self.fastest = min(self.fastest or self.pool.last_seconds, self.pool.last_seconds)
        return outputs

    async def attempt(self, tensors: Tensors) -> Tensors | None:
        """Runs inputs on which the model may well raise. That gives None, and is not logged."""
        try:
            return await self._ask("try_predict", tensors)
        except Declined:
            return None

    async def attempt_extreme(self, tensors: Tensors) -> Tensors | None:
        """Runs inputs that may also kill or hang the worker, which gives None as well."""
        with suppress(WorkerDied, TimedOut):
            return await self.attempt(tensors)
        return None

    async def time_run(self, tensors: Tensors) -> float:
        await self.run(tensors)
        return self.pool.last_seconds

    async def _ask(self, method: str, tensors: Tensors) -> Tensors:
        try:
            outputs: Tensors | None = await self.pool.ask(
                method, tensors, self._outputs, timeout=self._timeout
            )
        except LoadError as error:
            raise ModelFailed(str(error)) from None
        if outputs is None:
            raise Unavailable("no worker can be started")
        return outputs

    def sample(self, rows: int, free: int | None = None, seed: int = 0) -> Tensors:
        return sample_tensors(self._all_specs, rows, free or self.free or FREE_SIZES[0], seed)

    async def find_size(self) -> None:
        for free in FREE_SIZES if self.has_free_axes else FREE_SIZES[:1]:
            try:
                await self.run(self.sample(1, free))
            except WorkerDied, TimedOut:
                return
            except GatewayError:
                continue
            self.free = free
            return

    async def sample_runs(self) -> list[tuple[int, Tensors, Tensors]]:
        """Returns runs of two sizes, which show which axes of a step's result are free."""
        runs: list[Any] = []
        if self.free is None:
            return runs
        for choices in ([(1, 1)], [(2, 2), (2, 1), (1, 2), (1, 1)]):
            for rows, factor in choices:
                inputs = self.sample(rows, self.free * factor, len(runs))
                with suppress(GatewayError):
                    runs.append((rows, inputs, await self.run(inputs)))
                    break
        return runs

"""A model in a worker of its own, for checks that may kill it."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from tensorgate.errors import Declined, GatewayError, LoadError, TimedOut, WorkerDied
from tensorgate.runtime.loading.launch import LaunchPlan
from tensorgate.runtime.processes.pool import LOAD_SECONDS
from tensorgate.runtime.processes.worker_process import Worker
from tensorgate.tensors.dtypes import Tensors
from tensorgate.tensors.spec import Signature

_ATTEMPT_SECONDS = 60


class TrialWorker:
    worker: Worker
    signature: Any

    def __init__(self, plan: LaunchPlan) -> None:
        self._plan = plan

    async def start(self) -> None:
        plan = self._plan
        self.worker = await Worker.spawn(plan.launch)
        self.signature = (await self.ask("load", plan.runner, plan.source))["signature"]
        self._names = [spec.name for spec in Signature.from_json(self.signature).outputs]

    async def ask(self, method: str, *arguments: Any) -> Any:
        return await self.worker.ask(method, *arguments, timeout=LOAD_SECONDS)

    async def predict(self, inputs: Tensors) -> Tensors:
        outputs: Tensors = await self.ask("predict", inputs, self._names)
        return outputs

    async def attempt(self, inputs: Tensors) -> Tensors | None:
        """None if the model raises, dies or hangs. It is then ready for the next."""
        try:
            outputs: Tensors = await self.worker.ask(
                "try_predict", inputs, self._names, timeout=_ATTEMPT_SECONDS
            )
        except Declined:
            return None
        except WorkerDied, TimedOut:
            await self.worker.stop()
            await self.start()
            return None
        return outputs


@asynccontextmanager
async def trial_worker(plan: LaunchPlan) -> AsyncIterator[TrialWorker]:
    model = TrialWorker(plan)
    try:
        await model.start()
        yield model
    except GatewayError as error:
        raise LoadError(f"{error}{model.worker.last_output()}") from None
    finally:
        if hasattr(model, "worker"):
            await model.worker.stop()

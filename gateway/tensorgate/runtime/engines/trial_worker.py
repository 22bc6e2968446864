"""A model in a worker of its own, for checks that may kill it."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from tensorgate.errors import Declined, GatewayError, LoadError, TimedOut, WorkerDied
from tensorgate.runtime.fleet import LOAD_SECONDS
from tensorgate.runtime.placement import Placement
from tensorgate.runtime.process import Worker
from tensorgate.tensors.dtypes import Tensors
from tensorgate.tensors.spec import Signature

_ATTEMPT_SECONDS = 60


class TrialWorker:
    worker: Worker
    signature: Any

    def __init__(self, placement: Placement) -> None:
        self._placement = placement

    async def start(self) -> None:
        placement = self._placement
        self.worker = await Worker.spawn(placement.launch)
        self.signature = (await self.ask("load", placement.runner, placement.source))["signature"]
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
async def trial_worker(placement: Placement) -> AsyncIterator[TrialWorker]:
    model = TrialWorker(placement)
    try:
        await model.start()
        yield model
    except GatewayError as error:
        raise LoadError(f"{error}{model.worker.last_output()}") from None
    finally:
        if hasattr(model, "worker"):
            await model.worker.stop()

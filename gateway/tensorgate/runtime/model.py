"""A configured model through its life: loading, ready, restarting, failed, stopped."""

from __future__ import annotations

import logging
from contextlib import AsyncExitStack
from typing import Any

from tensorgate.config.schema import ModelConfig
from tensorgate.errors import GatewayError, LoadError, Unavailable, summarize, without_paths
from tensorgate.interface.reader import Reader
from tensorgate.runtime.calls import Caller
from tensorgate.runtime.loading import Loaded, Services, load_model

log = logging.getLogger(__name__)


class Model:
    def __init__(self, name: str, config: ModelConfig) -> None:
        self.name = name
        self.config = config
        self.loaded: Loaded | None = None
        self.failure: LoadError | None = None
        self._cleanup = AsyncExitStack()

    async def load(self, services: Services) -> None:
        try:
            self.loaded = await load_model(self.name, self.config, services, self._cleanup)
        except Exception as error:
            if not isinstance(error, LoadError | GatewayError):
                log.exception("[%s] unexpected failure at load", self.name)
            self.failure = error if isinstance(error, LoadError) else LoadError(summarize(error))
            await self.close()

    async def close(self) -> None:
        loaded, self.loaded = self.loaded, None
        await self._cleanup.aclose()
        if loaded is not None:
            loaded.serving.batcher.reject_all(Unavailable(f"model '{self.name}' was stopped"))

    @property
    def state(self) -> str:
        if self.loaded is None:
            return "failed" if self.failure else "loading"
        fleet = self.loaded.serving.fleet
        if fleet.crashing:
            return "crashing"
        return "ready" if any(worker.alive for worker in fleet.workers) else "restarting"

    @property
    def ready(self) -> bool:
        return self.state == "ready"

    def submit(self, reader: Reader, body: Any, caller: Caller) -> None:
        if self.loaded is not None:
            self.loaded.serving.submit(reader, body, caller)
        else:
            caller.reject(
                Unavailable(f"model '{self.name}' {'failed to load' if self.failure else 'is loading'}")
            )

    def describe(self) -> dict[str, Any]:
        facts: dict[str, Any] = {"name": self.name, "kind": "model", "state": self.state}
        if self.loaded is None:
            return facts | _reason(self.failure)
        serving = self.loaded.serving
        max_rows = serving.batcher.policy.max_rows
        return {
            **facts,
            **_reason(serving.fleet.failure),
            "version": serving.version,
            "backend": self.loaded.backend,
            "engine": self.loaded.engine,
            "batching": {
                "enabled": bool(max_rows),
                "max_size": max_rows or None,
                "reason": self.loaded.batching,
            },
            "workers": [worker.pid for worker in serving.fleet.workers if worker.alive],
            "threads": serving.fleet.threads,
            "restarts": serving.fleet.restarts,
            "notes": self.loaded.notes,
            **serving.interface.describe(),
        }


def _reason(failure: object) -> dict[str, str]:
    """The first line only: the rest is a worker's output, which is for the log."""
    return {"error": without_paths(str(failure).partition("\n")[0])} if failure else {}

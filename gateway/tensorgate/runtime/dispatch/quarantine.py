"""Keeping a model up for everyone else while someone sends what kills its workers.

A request that has killed twice is recognised, and fails without a run. A client that keeps finding new
ones is given a worker of its own. It is not refused, since behind a proxy, or with a shared key, many
innocent callers look like one client.
"""

import asyncio
import logging
import time
from collections.abc import Sequence
from typing import Any

import numpy as np

from tensorgate.errors import GatewayError, LoadError, Unavailable, WorkerDied
from tensorgate.runtime.dispatch.jobs import BodyJob, TensorJob
from tensorgate.runtime.processes.model_pool import ModelPool
from tensorgate.runtime.scheduling.batcher import Batcher, BatchHandler
from tensorgate.runtime.tasks import Tasks

log = logging.getLogger(__name__)

_MEMORY_SECONDS = 60
_TICK_SECONDS = 1
_STRIKES = 2
# One connection is the finest that we can tell clients apart. After this many, it is their key or address.
_CONNECTIONS = 3

ModelJob = TensorJob | BodyJob


class Quarantine:
    def __init__(self, pool: ModelPool, batcher: Batcher, handler: BatchHandler) -> None:
        self.active = False
        self.tasks = Tasks()
        self._name = handler.name
        self._pool = pool
        self._batcher = batcher
        self._isolated_batcher: Batcher | None = None
        self._handler = handler
        self._poison_requests: dict[int, dict[int, float]] = {}
        """When each request that kills was last seen, by its size and then its hash."""
        self._strikes: dict[str, list[tuple[str, float]]] = {}
        """The connection and the time of each death or hang that a sender has caused."""
        batcher.on_crash = self._record_crash

    @property
    def is_idle(self) -> bool:
        return self._isolated_batcher is None or self._isolated_batcher.is_idle

    def screen(self, jobs: Sequence[ModelJob]) -> list[ModelJob]:
        """Deals with the jobs that are not for the model's ordinary workers, and returns the rest."""
        return [job for job in jobs if not self._takes(job)]

    def _takes(self, job: ModelJob) -> bool:
        if self._refuses(job):
            return True
        if not self._is_suspect(job.reply_to.client):
            return False
        if self._isolated_batcher is None:
            self._isolated_batcher = Batcher(pool := self._pool.sibling(), self._handler)
            self._isolated_batcher.on_crash = self._record_crash
            self.tasks.start(self._run_isolated(pool, self._isolated_batcher))
        if refusal := self._isolated_batcher.refusal():
            job.reply_to.reject(refusal)
        else:
            self._isolated_batcher.add([job])
        return True

    def _refuses(self, job: ModelJob) -> bool:
        known = self._poison_requests.get(job.size)
        if not known or (mark := _hash(job)) not in known:
            return False
        known[mark] = time.monotonic()
        self._handler.stats.failures += 1
        message = f"model '{self._name}': the worker died when it last ran this request"
        job.reply_to.reject(WorkerDied(message))
        return True

    def _is_suspect(self, client: str) -> bool:
        strikes = self._strikes.get(_sender(client), ())
        connections = {connection for connection, _ in strikes}
        return len(strikes) >= _STRIKES and (client in connections or len(connections) >= _CONNECTIONS)

    def _record_crash(self, job: ModelJob, is_proven: bool) -> None:
        now, client = time.monotonic(), job.reply_to.client
        if is_proven:
            self._poison_requests.setdefault(job.size, {})[_hash(job)] = now
        if client:
            self._strikes.setdefault(_sender(client), []).append((client, now))
        if not self.active:
            self.active = True
            self.tasks.start(self._forget())
        if self._isolated_batcher is not None:
            self._isolated_batcher.withdraw(self._refuses)
        self._batcher.withdraw(self._takes)

    async def _forget(self) -> None:
        while self._poison_requests or self._strikes:
            await asyncio.sleep(_TICK_SECONDS)
            since = time.monotonic() - _MEMORY_SECONDS
            self._poison_requests = {
                size: recent
                for size, known in self._poison_requests.items()
                if (recent := {mark: seen for mark, seen in known.items() if seen > since})
            }
            self._strikes = {
                sender: fresh
                for sender, strikes in self._strikes.items()
                if (fresh := [strike for strike in strikes if strike[1] > since])
            }
        self.active = False

    async def _run_isolated(self, pool: ModelPool, batcher: Batcher) -> None:
        name = self._name
        log.warning("[%s] a client keeps ending workers; its requests now get a worker of their own", name)
        try:
            await pool.add_replica()
            while self._strikes or not batcher.is_idle:
                await asyncio.sleep(_TICK_SECONDS)
        except (LoadError, GatewayError) as error:
            log.error("[%s] cannot start that worker: %s", name, error)
        finally:
            self._isolated_batcher = None
            batcher.reject_all(Unavailable(f"model '{name}' has no worker for this client just now"))
            await pool.close()


def _sender(client: str) -> str:
    return client.rpartition(":")[0]


def _hash(value: Any) -> int:
    if isinstance(value, TensorJob | BodyJob):
        return _hash(value.body if isinstance(value, BodyJob) else value.tensors)
    if isinstance(value, np.ndarray):
        return hash((value.shape, _hash(list(value.flat)) if value.dtype.kind == "O" else value.tobytes()))
    if isinstance(value, dict):
        return _hash(list(value.values()))
    return hash(tuple(map(_hash, value)) if isinstance(value, list | tuple) else bytes(value))

"""Keeping a model up for everyone else while someone sends what kills its workers.

A request that has killed twice is recognised, and fails without a run. A client that keeps finding new
ones is given a worker of its own. It is not refused, since behind a proxy, or with a shared key, many
innocent callers look like one client.
"""

import asyncio
import logging
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from tensorgate.errors import GatewayError, LoadError, Unavailable, WorkerDied
from tensorgate.runtime.processes.pool import ModelPool
from tensorgate.runtime.requests import Job
from tensorgate.runtime.scheduling.batcher import Batcher

log = logging.getLogger(__name__)

_MEMORY_SECONDS = 60
_TICK_SECONDS = 1
_STRIKES = 2
# One connection is the finest that we can tell clients apart. After this many, it is their key or address.
_CONNECTIONS = 3


class Quarantine:
    def __init__(self, name: str, batcher: Batcher, make_batcher: Callable[[ModelPool], Batcher]) -> None:
        self.active = False
        self.pen: Batcher | None = None
        self._name = name
        self._batcher = batcher
        self._make_batcher = make_batcher
        self._killers: dict[int, dict[int, float]] = {}
        """When each request that kills was last seen, by its size and then its hash."""
        self._strikes: dict[str, list[tuple[str, float]]] = {}
        """The connection and the time of each death or hang that a sender has caused."""
        self._tasks: set[asyncio.Task[None]] = set()
        batcher.on_guilty = self._convict

    def sort(self, jobs: list[Job]) -> list[Job]:
        """Deals with the jobs that are not for the model's ordinary workers, and returns the rest."""
        return [job for job in jobs if not self._takes(job)]

    async def close(self) -> None:
        tasks = list(self._tasks)
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    def _takes(self, job: Job) -> bool:
        if self._refuses(job):
            return True
        if not self._is_suspect(job.reply_to.client):
            return False
        if self.pen is None:
            self.pen = self._make_batcher(self._batcher.pool.sibling())
            self.pen.on_guilty = self._convict
            self._start(self._keep(self.pen))
        if refusal := self.pen.refusal():
            job.reply_to.reject(refusal)
        else:
            self.pen.add([job])
        return True

    def _refuses(self, job: Job) -> bool:
        known = self._killers.get(job.form.size)
        if not known or (mark := _hash(job.arrays)) not in known:
            return False
        known[mark] = time.monotonic()
        self._batcher.stats.failures += 1
        job.reply_to.reject(
            WorkerDied(f"model '{self._name}': the worker died when it last ran this request")
        )
        return True

    def _is_suspect(self, client: str) -> bool:
        strikes = self._strikes.get(_sender(client), ())
        connections = {connection for connection, _ in strikes}
        return len(strikes) >= _STRIKES and (client in connections or len(connections) >= _CONNECTIONS)

    def _convict(self, job: Job, is_proven: bool) -> None:
        now, client = time.monotonic(), job.reply_to.client
        if is_proven:
            self._killers.setdefault(job.form.size, {})[_hash(job.arrays)] = now
        if client:
            self._strikes.setdefault(_sender(client), []).append((client, now))
        if not self.active:
            self.active = True
            self._start(self._forget())
        if self.pen is not None:
            self.pen.withdraw(self._refuses)
        self._batcher.withdraw(self._takes)

    async def _forget(self) -> None:
        while self._killers or self._strikes:
            await asyncio.sleep(_TICK_SECONDS)
            since = time.monotonic() - _MEMORY_SECONDS
            self._killers = {
                size: recent
                for size, known in self._killers.items()
                if (recent := {mark: seen for mark, seen in known.items() if seen > since})
            }
            self._strikes = {
                sender: fresh
                for sender, strikes in self._strikes.items()
                if (fresh := [strike for strike in strikes if strike[1] > since])
            }
        self.active = False

    async def _keep(self, pen: Batcher) -> None:
        log.warning(
            "[%s] a client keeps ending workers; its requests now get a worker of their own", self._name
        )
        try:
            await pen.pool.add()
            while self._strikes or not pen.is_idle:
                await asyncio.sleep(_TICK_SECONDS)
        except (LoadError, GatewayError) as error:
            log.error("[%s] cannot start that worker: %s", self._name, error)
        finally:
            self.pen = None
            pen.reject_all(Unavailable(f"model '{self._name}' has no worker for this client just now"))
            await pen.pool.close()

    def _start(self, work: Any) -> None:
        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._tasks.discard)


def _sender(client: str) -> str:
    return client.rpartition(":")[0]


def _hash(value: Any) -> int:
    if isinstance(value, np.ndarray):
        return hash((value.shape, _hash(list(value.flat)) if value.dtype.kind == "O" else value.tobytes()))
    if isinstance(value, dict):
        return _hash(list(value.values()))
    return hash(tuple(map(_hash, value)) if isinstance(value, list | tuple) else bytes(value))

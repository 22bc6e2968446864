"""The codec workers, which read large bodies, decode pictures and write large replies.

They are processes, not threads: the JSON libraries hold the GIL, a decoder that crashes on a bad file
takes only itself down, and their memory goes back to the system when they retire.
"""

import asyncio
import itertools
import time
from collections import Counter, deque
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

from tensorgate import tuning
from tensorgate.errors import ClientLeft, LoadError, Unavailable, WorkerDied
from tensorgate.interface.interface import Interface
from tensorgate.limits import TooManyPixels
from tensorgate.records import import_string
from tensorgate.runtime.processes.codec_service import KEPT_INTERFACES, CodecService
from tensorgate.runtime.processes.machine import usable_cores
from tensorgate.runtime.processes.pool import WorkerPool
from tensorgate.runtime.processes.worker_process import Done, Launch, Worker, settle, thread_environ
from tensorgate.runtime.requests import ReplyTo
from tensorgate.runtime.tasks import Tasks

_TIMEOUT_SECONDS = 120

_huge: deque[Callable[[], None]] = deque()
"""What starts each call with a huge picture. Only the first is under way, which bounds their memory."""


def _end_huge(done: Done, result: Any) -> None:
    _huge.popleft()
    if _huge:
        asyncio.get_running_loop().call_soon(_huge[0])
    done(result)


@dataclass(eq=False)
class InterfaceRef:
    """An interface, under the number by which codec workers remember it."""

    interface: Interface
    number: int = field(default_factory=itertools.count().__next__)


@dataclass(slots=True)
class _Task:
    ref: InterfaceRef | None
    method: str
    arguments: Sequence[Any]
    done: Done
    reply_to: ReplyTo | None
    owner: Hashable
    """Tasks of one owner wait in one queue."""
    retried: bool = False
    is_huge: bool = False

    @property
    def gone(self) -> bool:
        return self.reply_to is not None and self.reply_to.gone


class CodecPool:
    """Starts workers while work stays queued, to one per core, and retires all but one when it ebbs.

    No owner has more workers than cores, and beside long tasks a spare one is kept for the other owners.
    """

    def __init__(
        self, environ: Mapping[str, str], label: str = "codec", timeout: float = _TIMEOUT_SECONDS
    ) -> None:
        self._launch = Launch(label, import_string(CodecService), {**environ, **thread_environ(1)})
        self._timeout = timeout
        self._pool = WorkerPool(label)
        self._pool.on_change = self._dispatch
        self._queues: dict[Hashable, deque[_Task]] = {}
        self._running: dict[Worker, _Task] = {}
        self._known: WeakKeyDictionary[Worker, set[int]] = WeakKeyDictionary()
        """The numbers of the interfaces that each worker holds."""
        self._last_drained = 0.0
        self._scaling = Tasks()
        self._closed = False

    def submit(
        self,
        ref: InterfaceRef | None,
        method: str,
        arguments: Sequence[Any],
        done: Done,
        reply_to: ReplyTo | None = None,
        kind: Hashable = None,
    ) -> None:
        """Queues a call of a `CodecService` method. Each `kind` for each interface is an owner of its own."""
        self._enqueue(_Task(ref, method, arguments, done, reply_to, (ref, kind)))

    async def ask(self, ref: InterfaceRef | None, method: str, *arguments: Any) -> Any:
        future = asyncio.get_running_loop().create_future()
        self.submit(ref, method, arguments, settle(future))
        return await future

    def warm_up(self) -> bool:
        """Starts the first worker, if there is none. Returns whether one is running already."""
        if not (self._pool.size or self._closed):
            self._pool.add_in_background(self._start)
        return bool(self._pool.workers)

    async def close(self) -> None:
        self._closed = True
        await self._scaling.cancel()
        await self._pool.close()
        self._dispatch()

    def _enqueue(self, task: _Task) -> None:
        self._queues.setdefault(task.owner, deque()).append(task)
        self._dispatch()

    def _dispatch(self) -> None:
        while self._queues and (self._closed or self._pool.failure):
            lacking = "no codec worker could be started; see the gateway's log"
            for waiting in self._queues.popitem()[1]:
                waiting.done(Unavailable("the gateway is stopping" if self._closed else lacking))
        while self._pool.idle and (task := self._next_task()):
            if task.gone:
                task.done(ClientLeft())
            else:
                self._run(self._pool.idle.pop(), task)  # the most recently used, so that the others retire
        if self._queues:
            self.warm_up()
        else:
            self._last_drained = time.monotonic()
        if not (self._scaling or self._closed):
            self._scaling.start(self._scale())

    def _next_task(self) -> _Task | None:
        """Takes a task of the owner with the fewest workers. Equals take turns, so that none starves."""
        held = Counter(task.owner for task in self._running.values())
        owner = min(self._queues, key=held.__getitem__, default=None)
        if owner is None or held[owner] >= usable_cores():
            return None
        queue = self._queues.pop(owner)
        task = queue.popleft()
        if queue:
            self._queues[owner] = queue
        return task

    def _run(self, worker: Worker, task: _Task) -> None:
        method, arguments = task.method, task.arguments
        self._running[worker] = task
        if task.ref is not None:
            known, spec = self._known.setdefault(worker, set()), None
            if task.ref.number not in known:
                if len(known) == KEPT_INTERFACES:
                    known.clear()
                known.add(task.ref.number)
                spec = task.ref.interface.spec
            method, arguments = "use", (task.ref.number, spec, method, *arguments)
        if task.is_huge:
            method, arguments = "with_all_pixels", (method, *arguments)
        worker.call(method, arguments, partial(self._done, worker, task), self._timeout)

    def _done(self, worker: Worker, task: _Task, result: Any) -> None:
        del self._running[worker]
        retry = isinstance(result, WorkerDied) and not task.retried
        if retry:
            task.retried = True
            self._queues.setdefault(task.owner, deque()).appendleft(task)
        self._pool.release(worker, succeeded=worker.alive)
        if isinstance(result, TooManyPixels):
            task.is_huge, task.done = True, partial(_end_huge, task.done)
            _huge.append(partial(self._enqueue, task))
            if len(_huge) == 1:
                self._enqueue(task)
        elif not retry:
            task.done(result)

    async def _scale(self) -> None:
        pool = self._pool
        while True:
            await asyncio.sleep(tuning.CODEC_BACKLOG_SECONDS)
            now = time.monotonic()
            for worker, task in list(self._running.items()):
                if task.gone and now - worker.call_began > tuning.CODEC_ABANDON_SECONDS:
                    pool.dismiss(worker)
                    worker.kill(ClientLeft())
            for _ in range(self._workers_to_add(now) if self._queues or self._running else 0):
                pool.add_in_background(self._start)
            if len(pool.workers) > 1 and pool.idle and now - pool.idle[0].call_began > tuning.RETIRE_SECONDS:
                await pool.retire(pool.idle[0])

    def _workers_to_add(self, now: float) -> int:
        pool, cores = self._pool, usable_cores()
        long = sum(now - worker.call_began > tuning.CODEC_LONG_SECONDS for worker in self._running)
        held = Counter(task.owner for task in self._running.values())
        waiting = sum(min(len(queue), cores - held[owner]) for owner, queue in self._queues.items())
        is_backlogged = now - self._last_drained > tuning.CODEC_BACKLOG_SECONDS / 2
        wanted = waiting * is_backlogged + bool(long) - len(pool.idle) - (pool.size - len(pool.workers))
        return min(wanted, cores + min(long, cores + 1) - pool.size, pool.size or 1)

    async def _start(self) -> Worker:
        worker = await Worker.spawn(self._launch)
        try:
            await worker.ask("run", "os:getpid", timeout=_TIMEOUT_SECONDS)
        except BaseException as error:
            await worker.stop()
            raise LoadError(worker.last_output()) if isinstance(error, WorkerDied) else error from None
        return worker

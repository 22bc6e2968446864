"""The codec workers, which read large bodies, decode pictures and write large replies.

They are processes, not threads: the JSON libraries hold the GIL, a decoder that crashes on a bad file
takes only itself down, and their memory goes back to the system when they retire.
"""

import asyncio
import itertools
import logging
import time
from collections import Counter, deque
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from tensorgate.errors import ClientLeft, GatewayError, LoadError, Unavailable, WorkerDied
from tensorgate.interface.interface import Interface
from tensorgate.limits import TooManyPixels
from tensorgate.runtime.processes.codec_service import KEPT_INTERFACES
from tensorgate.runtime.processes.machine import usable_cores
from tensorgate.runtime.processes.pool import FAILED_STARTS_TO_GIVE_WAY
from tensorgate.runtime.processes.worker_process import Done, Launch, Worker, settle, thread_environ
from tensorgate.runtime.requests import ReplyTo, as_gateway_error
from tensorgate.tensors.dtypes import Tensors, total_bytes

log = logging.getLogger(__name__)

INLINE_BYTES = 128 << 10
"""Work on up to this much JSON is quicker done on the event loop than handed over."""
INLINE_REPLY_BYTES = 64 << 10
LARGE_BYTES = 8 << 20
"""Work on more JSON than this would hold up the small requests that came after it."""

_INLINE_BINARY_REPLY_BYTES = 8 << 20
_TIMEOUT_SECONDS = 120
_IDLE_SECONDS = 60
# A burst that one worker clears in less is over before another could start.
_BACKLOG_SECONDS = 0.1
# A worker that has been on one task for longer is not counted on for others.
_LONG_SECONDS = 0.2
# After this long, a new worker costs less than going on for a client that has left.
_ABANDON_SECONDS = 1

_numbers = itertools.count()
_huge: deque[Callable[[], None]] = deque()
"""What starts each call with a huge picture. Only the first is under way, which bounds their memory."""


def _end_huge(done: Done, result: Any) -> None:
    _huge.popleft()
    if _huge:
        asyncio.get_running_loop().call_soon(_huge[0])
    done(result)


def import_string(function: Callable[..., Any]) -> str:
    return f"{function.__module__}:{function.__name__}"


@dataclass(eq=False)
class InterfaceRef:
    """An interface, under the number by which codec workers remember it."""

    interface: Interface
    number: int = field(default_factory=lambda: next(_numbers))


@dataclass(slots=True)
class _Task:
    shared: InterfaceRef | None
    method: str
    arguments: Sequence[Any]
    done: Done
    reply_to: ReplyTo | None
    owner: Hashable
    """Tasks of one owner wait in one queue."""
    started: float = 0
    retried: bool = False
    is_huge: bool = False


class CodecPool:
    """Starts workers while work stays queued, to one per core, and retires all but one when it ebbs.

    No owner has more workers than cores, and beside long tasks a spare one is kept for the other owners.
    """

    def __init__(
        self, environ: Mapping[str, str], label: str = "codec", timeout: float = _TIMEOUT_SECONDS
    ) -> None:
        self._launch = Launch(
            label, "tensorgate.runtime.processes.codec_service:CodecService", {**environ, **thread_environ(1)}
        )
        self._timeout = timeout
        self._queues: dict[Hashable, deque[_Task]] = {}
        self._running: dict[Worker, _Task] = {}
        self._known: dict[Worker, set[int]] = {}
        self._idle: dict[Worker, float] = {}
        self._lives: set[asyncio.Task[None]] = set()
        self._starting = self._failed_starts = 0
        self._drained = 0.0
        """When nothing last waited."""
        self._review: asyncio.TimerHandle | None = None
        self._closed = False

    def submit(
        self,
        shared: InterfaceRef | None,
        method: str,
        arguments: Sequence[Any],
        done: Done,
        reply_to: ReplyTo | None = None,
        kind: Hashable = None,
    ) -> None:
        """Queues a call of a `CodecService` method. If `caller` goes first, `done` gets None.

        Each `kind` of task for each interface is an owner of its own.
        """
        self._enqueue(_Task(shared, method, arguments, done, reply_to, (shared, kind)))

    def _enqueue(self, task: _Task) -> None:
        self._queues.setdefault(task.owner, deque()).append(task)
        self._dispatch()

    async def ask(self, shared: InterfaceRef | None, method: str, *arguments: Any) -> Any:
        future = asyncio.get_running_loop().create_future()
        self.submit(shared, method, arguments, settle(future))
        return await future

    def write(
        self, writer: Callable[..., Any], facts: Mapping[str, Any], tensors: Tensors, binary: bool, done: Done
    ) -> None:
        """Runs a protocol's `writer`, here if that is quick. A `weight` in `facts` says that it is slow."""
        work = sum(map(total_bytes, tensors.values())) * facts.get("weight", 1)
        if work > (_INLINE_BINARY_REPLY_BYTES if binary else INLINE_REPLY_BYTES):
            self.submit(
                None,
                "run",
                (import_string(writer), facts, tensors),
                done,
                kind=(facts["model"], work > LARGE_BYTES),
            )
            return
        try:
            written = writer(facts, tensors)
        except Exception as error:
            written = as_gateway_error(error)
        done(written)

    @property
    def has_workers(self) -> bool:
        return bool(self._known)

    def warm_up(self) -> None:
        if not self._lives:
            self._add_worker()

    async def close(self) -> None:
        self._closed = True
        for life in self._lives:
            life.cancel()
        await asyncio.gather(*self._lives, return_exceptions=True)
        self._dispatch()

    def _dispatch(self) -> None:
        if self._closed:
            self._fail_all(Unavailable("the gateway is stopping"))
        while self._idle and (task := self._next_task()):
            if task.reply_to is not None and task.reply_to.gone:
                task.done(None)
            else:
                self._run(self._idle.popitem()[0], task)  # the most recently used, so that the others retire
        if not self._queues:
            self._drained = time.monotonic()
        elif not self._lives:
            self._add_worker()
        if self._review is None and (self._queues or self._running):
            self._review = asyncio.get_running_loop().call_later(_BACKLOG_SECONDS, self._grow)

    def _grow(self) -> None:
        now, cores = time.monotonic(), usable_cores()
        for worker, task in list(self._running.items()):
            if now - task.started > _ABANDON_SECONDS and task.reply_to is not None and task.reply_to.gone:
                self._known.pop(worker, None)
                worker.kill(ClientLeft())
        long = sum(now - task.started > _LONG_SECONDS for task in self._running.values())
        held = Counter(task.owner for task in self._running.values())
        waiting = sum(min(len(queue), cores - held[owner]) for owner, queue in self._queues.items())
        wanted = waiting * (now - self._drained > _BACKLOG_SECONDS / 2) + bool(long) - len(self._idle)
        room = cores + min(long, cores + 1) - len(self._lives)
        for _ in range(0 if self._closed else min(wanted - self._starting, room, len(self._lives))):
            self._add_worker()
        self._review = None
        self._dispatch()

    def _next_task(self) -> _Task | None:
        """A task of the owner with the fewest workers. Equals take turns, so that none starves."""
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
        self._running[worker], task.started = task, time.monotonic()
        if task.shared is not None:
            known, recipe = self._known[worker], None
            if task.shared.number not in known:
                if len(known) == KEPT_INTERFACES:
                    known.clear()
                known.add(task.shared.number)
                recipe = task.shared.interface.recipe
            method, arguments = "use", (task.shared.number, recipe, method, *arguments)
        if task.is_huge:
            method, arguments = "with_all_pixels", (method, *arguments)
        worker.call(method, arguments, partial(self._done, worker, task), self._timeout)

    def _done(self, worker: Worker, task: _Task, result: Any) -> None:
        del self._running[worker]
        retry = isinstance(result, WorkerDied) and not task.retried
        if retry:
            task.retried = True
            self._queues.setdefault(task.owner, deque()).appendleft(task)
        self._release(worker)
        if isinstance(result, TooManyPixels):
            task.is_huge, task.done = True, partial(_end_huge, task.done)
            _huge.append(partial(self._enqueue, task))
            if len(_huge) == 1:
                self._enqueue(task)
        elif not retry:
            task.done(None if isinstance(result, ClientLeft) else result)

    def _release(self, worker: Worker) -> None:
        if worker.alive:
            self._idle[worker] = asyncio.get_running_loop().time()
        self._dispatch()

    def _fail_all(self, error: GatewayError) -> None:
        while self._queues:
            for task in self._queues.popitem()[1]:
                task.done(error)

    def _add_worker(self) -> None:
        self._starting += 1
        life = asyncio.create_task(self._live())
        self._lives.add(life)
        life.add_done_callback(self._ended)

    def _ended(self, life: asyncio.Task[None]) -> None:
        self._lives.discard(life)
        if not life.cancelled() and (error := life.exception()):
            log.error("[%s] cannot start a worker: %s", self._launch.label, error)
            self._failed_starts += 1
            if not self._known and self._failed_starts >= FAILED_STARTS_TO_GIVE_WAY:
                self._fail_all(Unavailable("no codec worker could be started; see the gateway's log"))
        self._dispatch()

    async def _live(self) -> None:
        worker = None
        try:
            try:
                worker = await Worker.spawn(self._launch)
                await worker.ask("run", "os:getpid", timeout=_TIMEOUT_SECONDS)
            except WorkerDied:
                raise LoadError(worker.last_output() if worker else "") from None
            finally:
                self._starting -= 1
            self._known[worker], self._failed_starts = set(), 0
            self._release(worker)
            while not (worker.exited.done() or self._is_spare(worker)):
                await asyncio.wait([worker.exited], timeout=_IDLE_SECONDS / 4)
            if worker.exited.done() and worker in self._known:
                log.warning("[%s] the worker %s", self._launch.label, worker.exited.result())
        finally:
            if worker is not None:
                self._idle.pop(worker, None)
                self._known.pop(worker, None)
                await worker.stop()

    def _is_spare(self, worker: Worker) -> bool:
        now = asyncio.get_running_loop().time()
        return len(self._known) > 1 and now - self._idle.get(worker, now) > _IDLE_SECONDS

"""Receiving gRPC messages within limits: on how long one may take, and on what all of them may hold."""

import asyncio
import os
from time import monotonic
from typing import Any

from tensorgate.errors import GatewayError, Overloaded, TooSlow
from tensorgate.formats.compressed import inflate, inflate_small
from tensorgate.limits import MAX_ARRIVING_BYTES
from tensorgate.runtime.gateway import Gateway
from tensorgate.runtime.processes.machine import resident_memory
from tensorgate.worker.allocator import return_freed_memory

# grpcio shows nothing of a message until all of it has come, so a large one on a slow line needs this long.
_TIMEOUTS_FOR_A_MESSAGE = 4
_TICK_SECONDS = 0.05
_LARGE_INFLATIONS_AT_ONCE = 2
# How gzip and deflate begin. As protobuf, the first is invalid and the second is a field that we do not have.
_COMPRESSED = (b"\x1f\x8b", b"\x78")

Task = asyncio.Task[Any]


class MessageReceiver:
    """Receives messages. grpcio hides how much of one has come, so the gateway's growth stands for that."""

    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        self._waiting: dict[Task, tuple[float, bool]] = {}
        """Since when each call has waited for a message, and whether it is a stream, which may be idle."""
        self._refusals: dict[Task, GatewayError] = {}
        self._timer: asyncio.TimerHandle | None = None
        self._least_memory = 0
        self._inflating = asyncio.Semaphore(_LARGE_INFLATIONS_AT_ONCE)

    async def receive(self, context: Any, is_stream: bool = False) -> bytes | None:
        """Returns the call's next message, or None after its last."""
        task = asyncio.current_task()
        assert task is not None
        self._waiting[task] = monotonic(), is_stream
        if self._timer is None:
            self._least_memory = resident_memory(os.getpid())
            self._timer = asyncio.get_running_loop().call_later(_TICK_SECONDS, self._review)
        try:
            body = await context.read()
            if not isinstance(body, bytes):
                return None
            return await self._inflated(body) if body.startswith(_COMPRESSED) else body
        except asyncio.CancelledError:
            if task not in self._refusals:
                raise
            task.uncancel()
            raise self._refusals.pop(task) from None
        finally:
            self._waiting.pop(task, None)

    async def _inflated(self, body: bytes) -> bytes:
        """Decompresses a message, a few at a time. grpcio would inflate any number at once."""
        limit = int(self._gateway.config.server.max_body)
        if (plain := inflate_small(body, limit)) is not None:
            return plain
        await self._inflating.acquire()
        work = asyncio.get_running_loop().run_in_executor(None, inflate, body, limit)
        work.add_done_callback(lambda _: self._inflating.release())  # it goes on if the call is cancelled
        return await asyncio.shield(work)

    def _review(self) -> None:
        server, now = self._gateway.config.server, monotonic()
        for task, (since, is_stream) in list(self._waiting.items()):
            if not is_stream and now - since > _TIMEOUTS_FOR_A_MESSAGE * server.read_timeout:
                limit = f"{_TIMEOUTS_FOR_A_MESSAGE} times `server.read_timeout`"
                self._refuse(task, TooSlow(f"the message did not arrive within the limit, {limit}"))
        self._bound_memory(
            [task for task, (since, _) in self._waiting.items() if now - since > _TICK_SECONDS]
        )
        self._timer = (
            asyncio.get_running_loop().call_later(_TICK_SECONDS, self._review) if self._waiting else None
        )

    def _bound_memory(self, slow: list[Task]) -> None:
        max_body = self._gateway.config.server.max_body
        limit, memory = max(MAX_ARRIVING_BYTES, 2 * max_body), resident_memory(os.getpid())
        if len(slow) * max_body > limit and memory - self._least_memory > limit:
            return_freed_memory()
            if (memory := resident_memory(os.getpid())) - self._least_memory > limit:
                # The oldest are left to finish, and a call that is surely sending goes before a stream.
                slow.sort(key=lambda task: (self._waiting[task][1], -self._waiting[task][0]))
                for task in slow[: len(slow) // 2]:
                    self._refuse(
                        task, Overloaded(f"the messages now arriving are at their limit of {limit >> 20} MiB")
                    )
        self._least_memory = min(self._least_memory, memory) if slow else memory

    def _refuse(self, task: Task, error: GatewayError) -> None:
        del self._waiting[task]
        self._refusals[task] = error
        task.cancel()

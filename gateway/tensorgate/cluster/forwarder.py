"""Sending requests to a model's deployment, many in each Ray call."""

import asyncio
import contextvars
import logging
from collections import deque
from dataclasses import dataclass

from ray.exceptions import RayError, RayTaskError
from ray.serve.exceptions import RayServeException
from ray.serve.handle import DeploymentHandle

from tensorgate.cluster.messages import Forwarded, Outcome, Refusal
from tensorgate.errors import GatewayError, Unavailable, WorkerDied, summarize
from tensorgate.limits import full_queue
from tensorgate.runtime.requests import ReplyTo, as_gateway_error

log = logging.getLogger(__name__)

CALLS_PER_REPLICA = 4
"""Enough that a replica has its next requests at hand, and few enough that each call carries many."""

_MAX_REQUESTS_IN_CALL = 64
_MAX_BYTES_IN_CALL = 8 << 20


@dataclass(slots=True)
class _Pending:
    request: Forwarded
    size: int
    reply_to: ReplyTo
    may_retry: bool


class Forwarder:
    """A Ray call costs far more than a small request, so what arrives while calls are out shares the next."""

    def __init__(self, name: str, handle: DeploymentHandle, retry: bool) -> None:
        self.replicas = 0
        self._name = name
        self._predict = handle.options(method_name="predict")
        self._retry = retry
        self._queue: deque[_Pending] = deque()
        self._queued_bytes = 0
        self._calls: set[asyncio.Task[None]] = set()
        self._is_due = False

    @property
    def queued(self) -> int:
        return len(self._queue)

    def submit(self, request: Forwarded, size: int, reply_to: ReplyTo) -> None:
        if not self.replicas:
            reply_to.reject(self._no_replica())
        elif refusal := full_queue("model", self._name, len(self._queue), self._queued_bytes):
            reply_to.reject(refusal)
        else:
            self._queue.append(_Pending(request, size, reply_to, self._retry))
            self._queued_bytes += size
            if not self._is_due:
                self._is_due = True
                asyncio.get_running_loop().call_soon(self._dispatch)

    def give_up(self) -> None:
        """Refuses whatever still waits for a replica."""
        while self._queue:
            for pending in self._take():
                pending.reply_to.reject(self._no_replica())
        for call in self._calls:
            call.cancel()

    def _no_replica(self) -> GatewayError:
        return Unavailable(f"model '{self._name}' has no replica running")

    def _dispatch(self) -> None:
        self._is_due = False
        while len(self._calls) < CALLS_PER_REPLICA * max(self.replicas, 1) and (batch := self._take()):
            # When a client leaves, Ray cancels the calls made in its context. This one is shared.
            call = contextvars.Context().run(asyncio.create_task, self._call(batch))
            self._calls.add(call)
            call.add_done_callback(self._ended)

    def _ended(self, call: asyncio.Task[None]) -> None:
        self._calls.discard(call)
        self._dispatch()

    def _take(self) -> list[_Pending]:
        """One replica's share of the queue, so that a burst does not all go to the same one."""
        share = min(-(-len(self._queue) // max(self.replicas, 1)), _MAX_REQUESTS_IN_CALL)
        batch: list[_Pending] = []
        size = 0
        while self._queue and len(batch) < share and size < _MAX_BYTES_IN_CALL:
            pending = self._queue.popleft()
            self._queued_bytes -= pending.size
            if not pending.reply_to.gone:
                batch.append(pending)
                size += pending.size
        return batch

    async def _call(self, batch: list[_Pending]) -> None:
        response = self._predict.remote([pending.request for pending in batch])
        try:
            outcomes: list[Outcome] = await response
        except RayTaskError as error:
            _reject_all(batch, as_gateway_error(error))
        except RayServeException, asyncio.CancelledError:
            response.cancel()  # or it would run once there is a replica, long after its refusal
            _reject_all(batch, self._no_replica())
        except RayError as error:
            log.warning(
                "[%s] a replica was lost with %d request(s): %s", self._name, len(batch), summarize(error)
            )
            self._send_again(batch)
        except Exception as error:
            _reject_all(batch, as_gateway_error(error))
        else:
            for pending, outcome in zip(batch, outcomes, strict=True):
                if isinstance(outcome, Refusal):
                    pending.reply_to.reject(GatewayError.from_code(*outcome))
                else:
                    pending.reply_to.resolve(*outcome, 0)

    def _send_again(self, batch: list[_Pending]) -> None:
        for pending in reversed(batch):
            if pending.may_retry:
                pending.may_retry = False
                self._queue.appendleft(pending)
                self._queued_bytes += pending.size
            else:
                message = f"a replica of model '{self._name}' was lost, and may have run this request"
                pending.reply_to.reject(WorkerDied(message))


def _reject_all(batch: list[_Pending], error: GatewayError) -> None:
    for pending in batch:
        pending.reply_to.reject(error)

"""Sending requests to a model's deployment, many in each Ray call."""

import asyncio
import contextvars
import logging
from dataclasses import dataclass

from ray.exceptions import RayError, RayTaskError
from ray.serve.exceptions import RayServeException
from ray.serve.handle import DeploymentHandle

from tensorgate.cluster.messages import Forwarded, Outcome
from tensorgate.errors import GatewayError, Refusal, Unavailable, WorkerDied, summarize
from tensorgate.limits import full_queue
from tensorgate.runtime.requests import ReplyTo, as_gateway_error
from tensorgate.runtime.scheduling.queue import Job, JobQueue
from tensorgate.tensors.batches import BatchBudget

log = logging.getLogger(__name__)

CALLS_PER_REPLICA = 4
"""This many keep a replica's next requests at hand, and are few enough that each carries many."""

_MAX_REQUESTS_IN_CALL = 64
_MAX_BYTES_IN_CALL = 8 << 20


@dataclass(slots=True, eq=False)
class _ForwardedJob(Job):
    request: Forwarded
    may_retry: bool


class Forwarder:
    """Sends a model's requests to its replicas. What arrives while calls are out shares the next."""

    def __init__(self, name: str, handle: DeploymentHandle, retry: bool) -> None:
        self.replicas = 0
        self._name = name
        self._predict = handle.options(method_name="predict")
        self._retry = retry
        self.queue = JobQueue[_ForwardedJob]()
        self._calls: set[asyncio.Task[None]] = set()
        self._is_due = False

    def submit(self, request: Forwarded, size: int, reply_to: ReplyTo) -> None:
        if not self.replicas:
            reply_to.reject(self._no_replica())
        elif refusal := full_queue("model", self._name, self.queue.count, self.queue.size):
            reply_to.reject(refusal)
        else:
            self.queue.add([_ForwardedJob(reply_to, None, 1, size, request, self._retry)])
            if not self._is_due:
                self._is_due = True
                asyncio.get_running_loop().call_soon(self._dispatch)

    def give_up(self) -> None:
        """Refuses whatever still waits for a replica."""
        while batch := self._take():
            _reject_all(batch, self._no_replica())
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

    def _take(self) -> list[_ForwardedJob]:
        """Takes one replica's share of the queue, so that a burst does not all go to the same one."""
        share = -(-self.queue.count // max(self.replicas, 1))
        return self.queue.take(share, BatchBudget(_MAX_REQUESTS_IN_CALL, _MAX_BYTES_IN_CALL)) if share else []

    async def _call(self, batch: list[_ForwardedJob]) -> None:
        response = self._predict.remote([job.request for job in batch])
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
            for job, outcome in zip(batch, outcomes, strict=True):
                if isinstance(outcome, Refusal):
                    job.reply_to.reject(outcome.as_error())
                else:
                    job.reply_to.resolve(*outcome, 0)

    def _send_again(self, batch: list[_ForwardedJob]) -> None:
        for job in reversed(batch):
            if job.may_retry:
                job.may_retry = False
                self.queue.add([job], in_front=True)
            else:
                message = f"a replica of model '{self._name}' was lost, and may have run this request"
                job.reply_to.reject(WorkerDied(message))


def _reject_all(batch: list[_ForwardedJob], error: GatewayError) -> None:
    for job in batch:
        job.reply_to.reject(error)

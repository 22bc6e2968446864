"""A model that runs elsewhere, as an ingress sees it."""

import asyncio
import logging
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from ray.exceptions import RayError
from ray.serve.exceptions import DeploymentUnavailableError
from ray.serve.handle import DeploymentHandle

from tensorgate.cluster.forwarder import CALLS_PER_REPLICA, Forwarder
from tensorgate.cluster.messages import Forwarded, PlainReader, Report
from tensorgate.config.schema import ModelConfig
from tensorgate.errors import summarize
from tensorgate.interface.reader import Reader
from tensorgate.runtime.dispatch.deadlines import WithDeadline
from tensorgate.runtime.requests import Endpoint, ReplyTo, Target
from tensorgate.runtime.stats import ModelStats
from tensorgate.runtime.status import EndpointStatus, Running, State

log = logging.getLogger(__name__)

_ASK_EVERY_SECONDS = 2
_ASK_AGAIN_SECONDS = 0.25
_REPORT_SECONDS = 5


class Deployment:
    """A model's replicas, as they last reported."""

    def __init__(self, name: str, config: ModelConfig, handle: DeploymentHandle) -> None:
        self.forwarder = Forwarder(name, handle, config.retry)
        self.reports: list[Report] = []
        self.last: Report | None = None
        """It outlasts the replicas, so that the model keeps its contract while Ray replaces them."""
        self.counted: dict[str, dict[str, Running]] = {}
        """Each version's counters, by replica. Those of the departed stay, so that no total falls."""
        self.has_reported = asyncio.Event()
        self._handle = handle
        self._patience = config.timeout

    async def follow(self, on_report: Callable[[Report], None]) -> None:
        last_seen = time.monotonic()
        while True:
            try:
                asked = self._handle.broadcast("report")
                results = await asked.results_async(timeout_s=_REPORT_SECONDS, return_exceptions=True)
            except DeploymentUnavailableError:
                results = []
            except TimeoutError:  # one silent replica says nothing of the rest, and Ray will replace it
                continue
            except RayError as error:
                log.warning("cannot ask the replicas how they are: %s", summarize(error))
                await asyncio.sleep(_ASK_EVERY_SECONDS)
                continue
            self.reports = [result for result in results if isinstance(result, Report)]
            self.forwarder.replicas = len(self.reports)
            for report in self.reports:
                self._count(report)
            if self.reports:
                self.last, last_seen = self.reports[0], time.monotonic()
                on_report(self.last)
                self.has_reported.set()
            elif time.monotonic() - last_seen > self._patience:
                self.forwarder.give_up()
            await asyncio.sleep(_ASK_EVERY_SECONDS if self.reports else _ASK_AGAIN_SECONDS)

    def _count(self, report: Report) -> None:
        for number, status in report.versions.items():
            if status.running:
                self.counted.setdefault(number, {})[report.replica] = status.running


class RemoteModel(Endpoint):
    """Forwards a model's requests, and describes all its replicas as one.

    It stands for one version if it has a `number`. Otherwise each replica answers with its default.
    """

    def __init__(
        self, name: str, config: ModelConfig, deployment: Deployment, number: str | None = None
    ) -> None:
        self.name = name
        self._config = config
        self._deployment = deployment
        self._pinned = number
        target = _Forward(deployment.forwarder, number)
        self._target: Target = WithDeadline(target, config.deadline) if config.deadline else target

    def submit(self, reader: Reader, body: Any, reply_to: ReplyTo) -> None:
        self._target.submit(reader, body, reply_to)

    @property
    def versions(self) -> dict[str, RemoteModel]:
        numbers = last.versions if (last := self._deployment.last) else ["1"]
        return {number: RemoteModel(self.name, self._config, self._deployment, number) for number in numbers}

    @property
    def _number(self) -> str:
        return self._pinned or (last.default if (last := self._deployment.last) else "1")

    @property
    def _reports(self) -> list[Report]:
        return [report for report in self._deployment.reports if self._number in report.versions]

    @property
    def _state(self) -> State:
        states = [report.versions[self._number].state for report in self._reports]
        if not states:
            return "unavailable" if self._deployment.last else "loading"
        return "ready" if "ready" in states else states[0]

    @property
    def ready(self) -> bool:
        return any(self._number in report.ready for report in self._reports)

    @property
    def counts_as_ready(self) -> bool:
        return self.ready or self._state == "restarting"

    @property
    def backlogged(self) -> bool:
        return self._deployment.forwarder.queue.count > CALLS_PER_REPLICA

    def measure_memory(self) -> int:
        return sum(report.memory[self._number] for report in self._reports)

    def status(self) -> EndpointStatus:
        deployment, number = self._deployment, self._number
        live = [(report.node, report.versions[number]) for report in self._reports]
        last = deployment.last and deployment.last.versions.get(number)
        fullest = max(
            (one for _, one in live),
            key=lambda one: (bool(one.running), bool(one.contract)),
            default=last or EndpointStatus(self.name, "model", "loading", version=number),
        )
        replicas = [
            {
                "node": node,
                "state": one.state,
                "requests": one.running.statistics.requests if one.running else 0,
            }
            for node, one in live
        ]
        return replace(
            fullest,
            state=self._state,
            versions=None if self._pinned else list(self.versions)[::-1],
            running=self._running_together([one.running for _, one in live if one.running]),
            details={"replicas": replicas},
        )

    def _running_together(self, live: list[Running]) -> Running | None:
        if not (counted := list(self._deployment.counted.get(self._number, {}).values())):
            return None
        return replace(
            (live or counted)[0],
            statistics=sum((one.statistics for one in counted), ModelStats()),
            restarts=sum(one.restarts for one in counted),
            workers=[pid for one in live for pid in one.workers],
            queued=self._deployment.forwarder.queue.count + sum(one.queued for one in live),
        )


@dataclass(frozen=True, slots=True)
class _Forward:
    forwarder: Forwarder
    version: str | None

    def submit(self, reader: Reader, body: Any, reply_to: ReplyTo) -> None:
        request = Forwarded(self.version, PlainReader.of(reader, body), body, reply_to.client)
        self.forwarder.submit(request, reader.size(body), reply_to)

"""A model that runs elsewhere, as an ingress sees it."""

import asyncio
import logging
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from typing import Any

from ray.exceptions import RayError
from ray.serve.exceptions import DeploymentUnavailableError
from ray.serve.handle import DeploymentHandle

from tensorgate.cluster.forwarder import CALLS_PER_REPLICA, Forwarder
from tensorgate.cluster.messages import Facts, Forwarded, PlainReader, Report
from tensorgate.config.schema import ModelConfig
from tensorgate.errors import summarize
from tensorgate.interface.reader import Reader
from tensorgate.runtime.catalog.model_version import ModelVersion
from tensorgate.runtime.dispatch.deadlines import WithDeadline
from tensorgate.runtime.requests import ReplyTo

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
        """Outlasts the replicas, so that the model keeps its contract while Ray replaces them."""
        self.counted: dict[str, dict[str, Facts]] = {}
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
        for number, facts in report.versions.items():
            if "statistics" in facts:
                counters = {key: facts[key] for key in ("statistics", "restarts")}
                self.counted.setdefault(number, {})[report.replica] = counters


class RemoteVersion(ModelVersion):
    """Is never loaded here. It forwards requests, and describes all the replicas as one."""

    def connect(self, deployment: Deployment, pinned: bool) -> RemoteVersion:
        """Unless it is `pinned`, each replica answers with the version that it serves by default."""
        self._deployment = deployment
        target = _Forward(deployment.forwarder, self.number if pinned else None)
        self._target = WithDeadline(target, self.config.deadline) if self.config.deadline else target
        return self

    @property
    def _reports(self) -> list[Report]:
        return [report for report in self._deployment.reports if self.number in report.versions]

    @property
    def state(self) -> str:
        states = [report.versions[self.number]["state"] for report in self._reports]
        if not states:
            return "unavailable" if self._deployment.last else "loading"
        return "ready" if "ready" in states else str(states[0])

    @property
    def ready(self) -> bool:
        return any(self.number in report.ready for report in self._reports)

    @property
    def backlogged(self) -> bool:
        return self._deployment.forwarder.queued > CALLS_PER_REPLICA

    def measure(self) -> int:
        return sum(report.memory[self.number] for report in self._reports)

    def describe(self) -> dict[str, Any]:
        deployment = self._deployment
        running = [(report.node, report.versions[self.number]) for report in self._reports]
        last = deployment.last.versions.get(self.number, {}) if deployment.last else {}
        fullest = max((one for _, one in running), key=len, default=last)  # of one that has it loaded
        facts = {
            **fullest,
            "name": self.name,
            "kind": "model",
            "state": self.state,
            "version": self.number,
            "replicas": [
                {
                    "node": node,
                    "state": one["state"],
                    "requests": one.get("statistics", {}).get("requests", 0),
                }
                for node, one in running
            ],
        }
        if counted := deployment.counted.get(self.number):
            facts |= reduce(_add, counted.values())
            facts["workers"] = [pid for _, one in running for pid in one.get("workers", ())]
            facts["queued"] = deployment.forwarder.queued + sum(one.get("queued", 0) for _, one in running)
        return facts


@dataclass(frozen=True, slots=True)
class _Forward:
    forwarder: Forwarder
    version: str | None

    def submit(self, reader: Reader, body: Any, reply_to: ReplyTo) -> None:
        request = Forwarded(self.version, PlainReader.of(reader, body), body, reply_to.client)
        self.forwarder.submit(request, reader.size(body), reply_to)


def _add(left: Any, right: Any, key: str = "") -> Any:
    """Two replicas' counters, as one."""
    if isinstance(left, dict):
        return {name: _add(left.get(name, 0), right.get(name, 0), name) for name in left | right}
    if isinstance(left, list):
        return list(map(_add, left, right, strict=False))
    return max(left, right) if key == "last_run" else left + right

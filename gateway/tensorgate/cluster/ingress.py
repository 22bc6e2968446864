"""The ingress deployment: the ordinary ASGI app, over models that run elsewhere."""

import asyncio
import logging
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from typing import Any

from ray.serve.handle import DeploymentHandle
from starlette.applications import Starlette

from tensorgate.cluster.keys import SharedKeys
from tensorgate.cluster.logs import log_to_stderr
from tensorgate.cluster.messages import Facts, Report
from tensorgate.cluster.plan import SettledSource
from tensorgate.cluster.remote import Deployment, RemoteVersion
from tensorgate.config.document import Document
from tensorgate.config.schema import Config, ModelConfig
from tensorgate.runtime.gateway import Gateway
from tensorgate.server.access import Access
from tensorgate.server.app import build_app

log = logging.getLogger(__name__)

_FIRST_REPORTS_SECONDS = 5


class ClusterGateway(Gateway):
    """It learns each model's versions and contract from the replicas, so it needs none of their files."""

    def __init__(self, config: Config, document: Document, handles: Mapping[str, DeploymentHandle]) -> None:
        self._deployments = {name: Deployment(name, config.models[name], handles[name]) for name in handles}
        self._contracts: dict[str, Any] = {}
        self._following: list[asyncio.Task[None]] = []
        super().__init__(SettledSource(config, document))

    def make_version(self, name: str, number: str, entry: ModelConfig, pinned: bool = True) -> RemoteVersion:
        version = RemoteVersion(name, number, entry, self._services, self._memory.room_for)
        return version.connect(self._deployments[name], pinned)

    async def load(self) -> None:
        """Does not wait for a model that has no replica: the others must be served meanwhile."""
        self._following += [
            asyncio.create_task(deployment.follow(partial(self._mirror, name)))
            for name, deployment in self._deployments.items()
        ]
        with suppress(TimeoutError):
            await asyncio.wait_for(self.all_reported(), _FIRST_REPORTS_SECONDS)

    async def follow_keys(self, shared: SharedKeys) -> None:
        self.keyring.replace(await shared.read())
        self._following.append(asyncio.create_task(shared.follow(self.keyring)))

    async def all_reported(self) -> None:
        for deployment in self._deployments.values():
            await deployment.has_reported.wait()

    async def close(self) -> None:
        for task in self._following:
            task.cancel()
        await super().close()

    def _mirror(self, name: str, report: Report) -> None:
        contracts = {number: (f.get("inputs"), f.get("outputs")) for number, f in report.versions.items()}
        if self._contracts.get(name) == (report.default, contracts):
            return
        self._contracts[name] = report.default, contracts
        model, known = self.catalog.models[name], set(self.failures())
        model.versions = {number: self.make_version(name, number, model.config) for number in report.versions}
        model.default = self.make_version(name, report.default, model.config, pinned=False)
        for pipeline in self.catalog.pipelines.values():
            pipeline.interface = None  # it may rest on the contract of a replica that has been replaced
        self.catalog.check_graphs()
        if len(self._contracts) == len(self._deployments):
            for failure in set(self.failures()) - known:
                log.error("failed to load: %s", self.source.document.fault(*failure))


class Ingress:
    async def __init__(  # type: ignore[misc]  # Ray Serve awaits it
        self,
        config: Config,
        document: Document,
        handles: Mapping[str, DeploymentHandle],
        keys: SharedKeys | None,
    ) -> None:
        log_to_stderr()
        self._gateway = ClusterGateway(config, document, handles)
        if keys:
            await self._gateway.follow_keys(keys)
        await self._gateway.load()

    def __serve_build_asgi_app__(self) -> Starlette:
        return build_app(self._gateway, Access(self._gateway))

    async def served(self) -> tuple[list[Facts], str]:
        """Once every model has a replica: each endpoint's description, and any faults."""
        await self._gateway.all_reported()
        endpoints = [endpoint.describe() for endpoint in self._gateway.endpoints.values()]
        return endpoints, str(self._gateway.faults() or "")

    async def __del__(self) -> None:
        await self._gateway.close()

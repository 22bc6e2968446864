"""The ingress deployment: the ordinary ASGI app, over models that run elsewhere."""

import asyncio
import logging
from collections.abc import Mapping
from contextlib import suppress
from functools import partial

from ray.serve.handle import DeploymentHandle
from starlette.applications import Starlette

from tensorgate.cluster.keys import SharedKeys
from tensorgate.cluster.logs import log_to_stderr
from tensorgate.cluster.messages import Report
from tensorgate.cluster.plan import SettledSource
from tensorgate.cluster.remote import Deployment, RemoteModel
from tensorgate.config.document import Document
from tensorgate.config.schema import Config
from tensorgate.runtime.gateway import Gateway
from tensorgate.runtime.status import EndpointStatus
from tensorgate.server.access import Access
from tensorgate.server.app import build_app

log = logging.getLogger(__name__)

_FIRST_REPORTS_SECONDS = 5


class ClusterGateway(Gateway):
    """A gateway that learns its models' versions and contracts from their replicas, and needs no files."""

    def __init__(self, config: Config, document: Document, handles: Mapping[str, DeploymentHandle]) -> None:
        self._deployments = {name: Deployment(name, config.models[name], handles[name]) for name in handles}
        self._contracts: dict[str, object] = {}
        remote = {
            name: RemoteModel(name, entry, self._deployments[name]) for name, entry in config.models.items()
        }
        super().__init__(SettledSource(config, document), remote)

    async def load(self) -> None:
        """Follows the replicas. It does not wait long for a model without one, as others must be served."""
        for name, deployment in self._deployments.items():
            self.tasks.start(deployment.follow(partial(self._check_contracts, name)))
        with suppress(TimeoutError):
            await asyncio.wait_for(self.all_reported(), _FIRST_REPORTS_SECONDS)

    async def follow_keys(self, shared: SharedKeys) -> None:
        self.keyring.replace(await shared.read())
        self.tasks.start(shared.follow(self.keyring))

    async def all_reported(self) -> None:
        for deployment in self._deployments.values():
            await deployment.has_reported.wait()

    def _check_contracts(self, name: str, report: Report) -> None:
        contracts = report.default, {number: status.contract for number, status in report.versions.items()}
        if self._contracts.get(name) == contracts:
            return
        self._contracts[name], known = contracts, set(self.failures())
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

    async def served(self) -> tuple[list[EndpointStatus], str]:
        """Waits until every model has a replica, and returns each endpoint's status and any faults."""
        await self._gateway.all_reported()
        endpoints = [endpoint.status() for endpoint in self._gateway.endpoints.values()]
        return endpoints, str(self._gateway.faults() or "")

    async def __del__(self) -> None:
        await self._gateway.close()

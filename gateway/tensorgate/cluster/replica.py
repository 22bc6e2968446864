"""A replica of a model's deployment: an ordinary gateway for that one model, called without HTTP."""

import asyncio
import logging
import os
from dataclasses import replace

import ray
from ray import serve

from tensorgate.cluster.logs import log_to_stderr
from tensorgate.cluster.messages import Forwarded, Outcome, Report, reader_for
from tensorgate.cluster.plan import ModelPlan, SettledSource
from tensorgate.config.schema import Config
from tensorgate.config.server import KeyConfig, ServerConfig
from tensorgate.errors import GatewayError, NotFound, Refusal
from tensorgate.interface.prepared import RequestMeta
from tensorgate.runtime.gateway import Gateway
from tensorgate.runtime.requests import BatchResult

log = logging.getLogger(__name__)


class CannotServe(Exception):
    """Raising this has Ray start the replica again, and fail the deployment if none ever starts."""


class ModelReplica:
    async def __init__(self, plan: ModelPlan) -> None:  # type: ignore[misc]  # Ray Serve awaits it
        log_to_stderr()
        self._gateway = Gateway(SettledSource(_with_keys_found_here(plan), plan.document))
        self._model = self._gateway.catalog.models[plan.name]
        self._node = ray.util.get_node_ip_address()
        self._gateway.catalog.used[plan.name] = plan.used
        await self._gateway.load()
        if faults := self._gateway.faults():
            if self._model.default.failure:
                await self._gateway.close()
                raise CannotServe(f"{faults}\n(on the node {self._node})")
            log.error("failed to load, so an earlier version serves: %s", faults)

    async def predict(self, requests: list[Forwarded]) -> list[Outcome]:
        recipients = [_Forwarding(request.client) for request in requests]
        for request, reply_to in zip(requests, recipients, strict=True):
            try:
                endpoint = self._gateway.find(self._model.name, request.version)
            except NotFound as error:
                reply_to.reject(error)
            else:
                endpoint.submit(reader_for(request.reader), request.body, reply_to)
        # If Ray cancels the call, this cancels the futures, and so the requests count as gone.
        return await asyncio.gather(*(reply_to.outcome for reply_to in recipients))

    async def report(self) -> Report:
        versions = self._model.versions
        return Report(
            serve.get_replica_context().replica_id.unique_id,
            self._node,
            self._model.default.number,
            {number: version.status() for number, version in versions.items()},
            {number for number, version in versions.items() if version.ready},
            {number: version.measure_memory() for number, version in versions.items()},
        )

    async def check_health(self) -> None:
        if self._model.default.state == "crashing":
            raise CannotServe(f"the workers of '{self._model.name}' cannot start on {self._node}")

    async def __del__(self) -> None:
        await self._gateway.close()


def _with_keys_found_here(plan: ModelPlan) -> Config:
    """Returns the config with the keys and Ray's token that this node has, which workers must not get."""
    found = {os.environ.get("RAY_AUTH_TOKEN", "")}.union(*map(plan.keys_within, os.environ.values()))
    keys = [KeyConfig(key=key) for key in found if key]
    return plan.config.model_copy(update={"server": ServerConfig(admin_keys=tuple(keys))})


class _Forwarding:
    """A `ReplyTo` whose outcome goes back to the ingress."""

    trace = None
    """The ingress lays out its spans, from the durations in the outcome."""

    def __init__(self, client: str) -> None:
        self.client = client
        self.outcome: asyncio.Future[Outcome] = asyncio.get_running_loop().create_future()

    @property
    def gone(self) -> bool:
        return self.outcome.done()

    def resolve(self, result: BatchResult, meta: RequestMeta, row: int) -> None:
        if not self.gone:  # the batch's other rows may be another ingress's
            own = replace(result, tensors=result.select(meta, row), is_uniform=False, encoded_rows=None)
            self.outcome.set_result((own, meta))

    def reject(self, error: GatewayError) -> None:
        if not self.gone:
            self.outcome.set_result(Refusal.of(error))

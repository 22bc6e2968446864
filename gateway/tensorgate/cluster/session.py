"""Deploying a config on a running cluster for as long as one command lasts."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

import ray
from ray import serve
from ray.exceptions import RayError
from ray.serve.context import _get_global_client
from ray.serve.exceptions import RayServeException

from tensorgate.cluster.application import application_for
from tensorgate.cluster.keys import sharing
from tensorgate.cluster.logs import RAY_LOGGING
from tensorgate.cluster.plan import ClusterPlan
from tensorgate.cluster.replica import CannotServe
from tensorgate.config.server import ServerConfig
from tensorgate.runtime.keyring import Keyring
from tensorgate.runtime.status import EndpointStatus
from tensorgate.server.http.connection_limits import KEEP_ALIVE_SECONDS

log = logging.getLogger(__name__)

APPLICATION = "tensorgate"

_MAX_INGRESSES = 8


class CannotDeploy(Exception):
    pass


def connect(address: str) -> None:
    if address == "local":  # Ray's word for starting a new cluster
        raise CannotDeploy("--ray takes the address of a running cluster; `ray start --head` starts one")
    try:
        ray.init(address, logging_level=logging.WARNING)
    except (ConnectionError, ValueError, RayError) as error:
        raise CannotDeploy(f"cannot connect to a Ray cluster at {address}: {error}") from None


@contextmanager
def deployed(plan: ClusterPlan, keyring: Keyring) -> Iterator[tuple[list[EndpointStatus], str]]:
    """Deploys the plan, and gives each endpoint's status and any faults. Afterwards it removes it."""
    _listen(plan.config.server)
    nodes = sum(node["Alive"] for node in ray.nodes())
    ingresses = 1 if plan.limits_rates else min(nodes, _MAX_INGRESSES)
    log.info("deploying %d model(s) on %d node(s)", len(plan.config.models), nodes)
    with sharing(keyring) as keys:
        application = application_for(plan, keys, num_replicas=ingresses, max_replicas_per_node=1)
        try:
            try:
                ingress = serve.run(application, name=APPLICATION)
            except (RuntimeError, RayServeException) as error:
                raise CannotDeploy(_faults_of_replicas() or error) from None
            yield ingress.broadcast("served").results()[0]
        finally:
            serve.delete(APPLICATION)


def _listen(server: ServerConfig) -> None:
    wanted = {
        "host": server.host,
        "port": server.port,
        "ssl_certfile": server.tls and server.tls.certificate,
        "ssl_keyfile": server.tls and server.tls.key,
    }
    try:
        serve.start(
            http_options={**wanted, "keep_alive_timeout_s": KEEP_ALIVE_SECONDS}, logging_config=RAY_LOGGING
        )
    except RayError as error:
        serve.shutdown()  # it was not running before, and would otherwise keep this address
        reason = str(error).strip().rpartition("\n")[2]
        raise CannotDeploy(f"cannot listen on {server.host}:{server.port}: {reason}") from None
    # A running Serve keeps its address. Going on could put a config without keys on an open port.
    actual = _get_global_client().http_config
    if any(getattr(actual, key) != value for key, value in wanted.items()):
        raise CannotDeploy(
            f"Ray Serve already listens on {actual.host}:{actual.port}, "
            f"{'with' if actual.ssl_certfile else 'without'} TLS, for the whole cluster; "
            "give the same --host, --port and `server.tls`, or end it with `serve shutdown`"
        )


def _faults_of_replicas() -> str:
    """Returns why replicas failed to start, which Ray reports at the end of a traceback."""
    status = serve.status().applications.get(APPLICATION)
    marker = f"{CannotServe.__name__}: "
    messages = [deployment.message for deployment in status.deployments.values()] if status else []
    return "\n".join(message.rpartition(marker)[2].strip() for message in messages if marker in message)

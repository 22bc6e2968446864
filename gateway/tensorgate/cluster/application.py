"""The Ray Serve application for a config: an ingress, and a deployment for each model."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from ray import serve

from tensorgate.cluster.forwarder import CALLS_PER_REPLICA
from tensorgate.cluster.ingress import Ingress
from tensorgate.cluster.keys import SharedKeys
from tensorgate.cluster.logs import RAY_LOGGING, logging_environ
from tensorgate.cluster.plan import ClusterPlan
from tensorgate.cluster.replica import ModelReplica
from tensorgate.config.loader import read_target
from tensorgate.errors import Key, suggest
from tensorgate.limits import MAX_QUEUED
from tensorgate.runtime.config_source import ConfigSource
from tensorgate.server.serve import DRAIN_SECONDS

INGRESS = "_ingress"
"""The name of the ingress deployment. No model's name starts with an underscore."""

_ARGUMENTS = ("config", "weights", "auth", "ingress_replicas")
_ENVIRON = {
    # Nothing of ours blocks the event loop, so Ray's hand-overs between threads would be pure cost.
    "RAY_SERVE_RUN_USER_CODE_IN_SEPARATE_THREAD": "0",
    "RAY_SERVE_RUN_ROUTER_IN_SEPARATE_LOOP": "0",
}
_EVERY_DEPLOYMENT = {
    "max_ongoing_requests": MAX_QUEUED,  # our own queues refuse first, and in our own words
    "max_constructor_retry_count": 2,
    "graceful_shutdown_timeout_s": DRAIN_SECONDS,
    "graceful_shutdown_wait_loop_s": 0.5,
    "logging_config": RAY_LOGGING,
}
_AUTOSCALING = {
    # Ray counts calls, not the requests in them. A replica that cannot keep up has its full share of calls.
    "target_ongoing_requests": CALLS_PER_REPLICA / 2,
    "look_back_period_s": 15,
    "upscale_delay_s": 5,
}


def build(args: Mapping[str, Any]) -> serve.Application:
    """Builds the application for `serve run tensorgate.cluster:build config=FILE`, or a Serve config."""
    for name in args.keys() - _ARGUMENTS:
        raise ValueError(f"unknown argument '{name}'; {suggest(name, _ARGUMENTS)}")
    if "config" not in args:
        raise ValueError("the argument `config` is required: a config file, or one model's path")
    read = partial(read_target, args["config"], args.get("weights"))
    plan = ClusterPlan(ConfigSource(read, {"auth": args.get("auth")}))
    ingresses = int(args.get("ingress_replicas", 1 if plan.limits_rates else 2))
    faults: dict[Key, str] = {}
    if plan.config.server.auth is None:
        faults["server", "auth"] = (
            "Ray Serve decides where it listens, so other machines may get in: set this to `{keys: [...]}`, "
            "or to `none` (the argument auth=none) to serve without keys"
        )
    if plan.config.server.tls:
        faults["server", "tls"] = (
            "give `ssl_certfile` and `ssl_keyfile` in Ray Serve's `http_options` instead"
        )
    if plan.limits_rates and ingresses > 1:
        faults["server", "auth", "keys"] = (
            "each ingress would count a `rate` apart; set ingress_replicas to 1"
        )
    plan.refuse(faults)
    return application_for(plan, None, num_replicas=ingresses)


def application_for(plan: ClusterPlan, keys: SharedKeys | None, **placing: int) -> serve.Application:
    """Builds the application. `placing` has Ray Serve's options for the number and place of ingresses."""
    models = {name: _model(plan, name) for name in plan.config.models}
    ingress = serve.deployment(
        serve.ingress()(Ingress),
        name=INGRESS,
        **placing,
        ray_actor_options={"num_cpus": 0, "runtime_env": _runtime_env()},
        **_EVERY_DEPLOYMENT,
    )
    return ingress.bind(plan.for_ingress(), plan.document, models, keys)


def _runtime_env() -> dict[str, Any]:
    return {"env_vars": _ENVIRON | logging_environ()}


def _model(plan: ClusterPlan, name: str) -> serve.Application:
    fewest, most = plan.scaling(name)
    growing = {"min_replicas": fewest, "max_replicas": most, **_AUTOSCALING}
    deployment = serve.deployment(
        ModelReplica,
        name=name,
        ray_actor_options={**plan.resources(name), "runtime_env": _runtime_env()},
        **({"autoscaling_config": growing} if most > fewest else {"num_replicas": fewest}),
        **_EVERY_DEPLOYMENT,
    )
    return deployment.bind(plan.for_model(name))

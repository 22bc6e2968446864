"""What a config becomes on Ray, and what is refused. None of this needs a cluster."""

import json
import os
import sys

import pytest

from support.gateway import COMMAND, write_config
from support.nodes import Node
from support.on_node import needs_namespaces

pytestmark = needs_namespaces

BUILD = """
import json, sys
import ray.cloudpickle
from tensorgate.cluster import build

def outcome(args):
    try:
        ingress = build(args)._bound_deployment
    except Exception as error:
        return str(error)
    models = [model._bound_deployment for model in ingress.init_args[2].values()]
    return {
        one.name: {
            "replicas": (scaling.min_replicas, scaling.max_replicas)
            if (scaling := one._deployment_config.autoscaling_config)
            else one.num_replicas,
            **{key: value for key, value in one.ray_actor_options.items() if value and key != "runtime_env"},
            "knows_keys": b"s3cret" in ray.cloudpickle.dumps(one.init_args[:2]),
        }
        for one in (ingress, *models)
    }

print(json.dumps({name: outcome(args) for name, args in json.loads(sys.argv[1]).items()}))
"""
CONFIGS = {
    "sizes": """
server: {auth: {keys: [s3cret]}, watch: false}
models:
  plain: a
  wide: {path: b, replicas: 3, threads: 4, max_memory: 2GB}
  growing: {path: c, replicas: 2, max_replicas: 9}
  gpus: {path: d, device: [gpu:2, gpu:3]}
""",
    "open": "models: {a: b}",
    "rate": "{server: {auth: {keys: [{key: s3cret, rate: 5}]}}, models: {a: b}}",
    "unfit": """server:
  grpc_port: 0
  listeners: [{port: 9000}]
  admin_keys: [s3cret]
  memory_budget: 1GB
  max_connections: 100
  read_timeout: 5s
  watch: true
  port: 0
models: {a: b}
""",
}


@pytest.fixture(scope="module")
def node():
    with Node("", {**os.environ, "RAY_USAGE_STATS_ENABLED": "0"}) as node:
        yield node


@pytest.fixture(scope="module")
def paths(tmp_path_factory):
    return {name: str(write_config(tmp_path_factory.mktemp(name), text)) for name, text in CONFIGS.items()}


@pytest.fixture(scope="module")
def built(node, paths):
    cases = {name: {"config": path} for name, path in paths.items()}
    cases["opened"] = {"config": paths["open"], "auth": "none", "ingress_replicas": "3"}
    cases["rate twice"] = {"config": paths["rate"], "ingress_replicas": 2}
    cases["misspelt"] = {"confg": paths["open"]}
    return json.loads(node.run(sys.executable, "-c", BUILD, json.dumps(cases)).stdout.splitlines()[-1])


def test_each_model_is_a_deployment_with_its_own_size_and_only_the_ingress_knows_keys(built):
    assert built["sizes"] == {
        "_ingress": {"replicas": 2, "knows_keys": True},
        "plain": {"replicas": 1, "num_cpus": 1, "knows_keys": False},
        "wide": {"replicas": 3, "num_cpus": 4, "memory": 2e9, "knows_keys": False},
        "growing": {"replicas": [2, 9], "num_cpus": 1, "knows_keys": False},
        "gpus": {"replicas": 2, "num_cpus": 1, "num_gpus": 1, "knows_keys": False},
    }


def test_the_builder_serves_without_keys_only_when_told_to(built):
    assert "server.auth: Ray Serve decides where it listens" in built["open"]
    assert built["opened"]["_ingress"]["replicas"] == 3


def test_a_rate_is_counted_by_one_ingress(built):
    assert built["rate"]["_ingress"]["replicas"] == 1
    assert "set ingress_replicas to 1" in built["rate twice"]


def test_the_builder_refuses_an_unknown_argument(built):
    assert built["misspelt"] == "unknown argument 'confg'; did you mean 'config'?"


def test_settings_that_cannot_work_are_refused_with_their_lines_before_connecting(node, paths, built):
    result = node.run(COMMAND, "serve", paths["unfit"], "--ray", "127.0.0.1:1", check=False)
    keys = [line.strip().partition(":")[0] for line in CONFIGS["unfit"].splitlines()[1:-1]]
    expected = [[f"{paths['unfit']}:{line}", f"server.{key}"] for line, key in enumerate(keys, 2)]
    assert result.returncode == 1
    assert [line.split(": ")[:2] for line in result.stdout.splitlines()] == expected
    assert set(result.stdout.splitlines()[:-1]) < set(built["unfit"].splitlines())

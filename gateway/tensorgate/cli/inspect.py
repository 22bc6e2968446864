"""`tensorgate inspect`."""

import sys
from collections.abc import Mapping
from typing import Any

import click
from ruamel.yaml import YAML

from tensorgate.cli.startup import describe_once_loaded, open_gateway, print_served
from tensorgate.cli.terminal import fail


def run_inspect(target: str, weights: str | None) -> None:
    gateway = open_gateway(target, weights, {})
    if gateway.source.document.file:
        fail("inspect takes a model's path; `tensorgate check` takes a config")
    (facts,), faults = describe_once_loaded(gateway)
    if faults:
        fail(faults)
    print_served([facts])
    click.echo(
        f"Batching is {'on' if facts['batching']['enabled'] else 'off'}: {facts['batching']['reason']}.\n"
    )
    entry = {"backend": facts["backend"], "path": target, **({"weights": weights} if weights else {})}
    for side in ("inputs", "outputs"):
        entry[side] = {name: _tensor_entry(name, tensor) for name, tensor in facts[side].items()}
    click.echo("# A config to start from. Rename an input or output by changing its key.")
    yaml = YAML()
    yaml.default_flow_style = None
    yaml.dump({"models": {facts["name"]: entry}}, sys.stdout)


def _tensor_entry(name: str, tensor: Mapping[str, Any]) -> dict[str, Any]:
    if tensor.get("kind") == "image":
        return {"tensor": name}
    stated = {key: tensor[key] for key in ("dtype", "shape", "layout", "range") if key in tensor}
    return {"tensor": name, **{key: list(v) if isinstance(v, tuple) else v for key, v in stated.items()}}

"""`tensorgate inspect`."""

import sys
from dataclasses import replace
from typing import Any

import click
from ruamel.yaml import YAML

from tensorgate.cli.startup import describe_once_loaded, open_gateway, print_served
from tensorgate.cli.terminal import fail
from tensorgate.interface.description import tensor_json
from tensorgate.tensors.spec import ANY_RANK, TensorSpec


def run_inspect(target: str, weights: str | None) -> None:
    gateway = open_gateway(target, weights, {})
    if gateway.source.document.file:
        fail("inspect takes a model's path; `tensorgate check` takes a config")
    (status,), faults = describe_once_loaded(gateway)
    if faults:
        fail(faults)
    assert status.running is not None
    assert status.contract is not None
    print_served([status])
    batching = status.running.batching
    click.echo(f"Batching is {'on' if batching.enabled else 'off'}: {batching.reason}.\n")
    inputs = {name: e.tensor if e.kind == "tensor" else None for name, e in status.contract.inputs.items()}
    entry: dict[str, Any] = {
        "backend": status.backend,
        "path": target,
        **({"weights": weights} if weights else {}),
    }
    outputs = {name: replace(spec, columns=None) for name, spec in status.contract.outputs.items()}
    for side, specs in (("inputs", inputs), ("outputs", outputs)):
        entry[side] = {name: _tensor_entry(name, spec) for name, spec in specs.items()}
    entry |= status.running.inferred
    click.echo("# A config to start from. Rename an input or output by changing its key.")
    yaml = YAML()
    yaml.default_flow_style = None
    yaml.dump({"models": {status.name: entry}}, sys.stdout)


def _tensor_entry(name: str, spec: TensorSpec | None) -> dict[str, Any]:
    stated = (
        {key: value for key, value in tensor_json(spec).items() if key != "ragged" and value != ANY_RANK}
        if spec
        else {}
    )
    return {"tensor": name, **{key: list(v) if isinstance(v, tuple) else v for key, v in stated.items()}}

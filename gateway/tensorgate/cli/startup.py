"""What the commands that load models have in common."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import click
import uvloop

from tensorgate.cli.terminal import fail, print_table
from tensorgate.config.document import ConfigError
from tensorgate.config.loader import read_target
from tensorgate.interface.description import Contract
from tensorgate.runtime.config_source import ConfigSource
from tensorgate.runtime.gateway import Gateway
from tensorgate.runtime.status import EndpointStatus
from tensorgate.tensors.spec import TensorSpec, show_shape


def open_gateway(target: str, weights: str | None, server: Mapping[str, Any]) -> Gateway:
    try:
        return Gateway(ConfigSource(partial(read_target, target, weights), server))
    except ConfigError as error:
        fail(error)


def describe_once_loaded(gateway: Gateway) -> tuple[list[EndpointStatus], ConfigError | None]:
    """Loads every version of everything, which fills the cache, and stops it again. Also gives the faults."""

    async def look() -> tuple[list[EndpointStatus], ConfigError | None]:
        try:
            await gateway.load()
            described = {name: endpoint.status() for name, endpoint in gateway.endpoints.items()}
            for version in gateway.catalog.versions():
                if version.state == "unloaded":  # one at a time, since they may not all fit
                    model = gateway.catalog.models[version.name]
                    await version.load()
                    if version is model.default:
                        described[model.name] = model.status()
                    await version.unload()
            return list(described.values()), _faults(gateway)
        finally:
            await gateway.close()

    return uvloop.run(look())


def _faults(gateway: Gateway) -> ConfigError | None:
    """Returns the faults, with those of older versions that a gateway meets only when a client pins one."""
    failures = list(gateway.failures())
    for version in gateway.catalog.versions():
        if (failure := version.failure) and failure is not gateway.catalog.models[version.name].failure:
            failures.append((("models", version.name, *failure.key), f"version {version.number}: {failure}"))
    return (
        ConfigError([gateway.source.document.fault(*failure) for failure in failures]) if failures else None
    )


def print_served(endpoints: list[EndpointStatus]) -> None:
    rows = []
    resting = sum(status.state == "unloaded" for status in endpoints)
    for status in (status for status in endpoints if resting < 20 or status.state != "unloaded"):
        contract = status.contract or Contract({}, {}, None)
        inputs = {
            n: _tensor_text(e.tensor) if e.kind == "tensor" else e.kind for n, e in contract.inputs.items()
        }
        outputs = {name: _tensor_text(spec) for name, spec in contract.outputs.items()}
        sides = ["\n".join(f"{name}: {text}" for name, text in side.items()) for side in (inputs, outputs)]
        batch = str(status.running.batching.max_size or "off") if status.running else ""
        rows.append([status.name, status.backend or status.kind, status.state, *sides, batch])
    print_table(["name", "backend", "state", "inputs", "outputs", "batch"], rows)
    if resting >= 20:
        click.echo(f"{resting} more load on demand.")


def _tensor_text(spec: TensorSpec) -> str:
    return f"{'json' if spec.is_json else spec.dtype} {show_shape(spec.shape)} {spec.layout or ''}".rstrip()

"""What the commands that load models have in common."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import click
import uvloop

from tensorgate.cli.terminal import fail, print_table
from tensorgate.config.document import ConfigError
from tensorgate.config.loader import read_target
from tensorgate.runtime.config_source import ConfigSource
from tensorgate.runtime.gateway import Gateway
from tensorgate.tensors.spec import show_shape


def open_gateway(target: str, weights: str | None, server: Mapping[str, Any]) -> Gateway:
    try:
        return Gateway(ConfigSource(partial(read_target, target, weights), server))
    except ConfigError as error:
        fail(error)


def describe_once_loaded(gateway: Gateway) -> tuple[list[dict[str, Any]], ConfigError | None]:
    """Loads every version of everything, which fills the cache, and stops it again. Also gives the faults."""

    async def look() -> tuple[list[dict[str, Any]], ConfigError | None]:
        try:
            await gateway.load()
            described = {name: endpoint.describe() for name, endpoint in gateway.endpoints.items()}
            for version in gateway.catalog.versions():
                if version.state == "unloaded":  # one at a time, since they may not all fit
                    model = gateway.catalog.models[version.name]
                    await version.load()
                    if version is model.default:
                        described[model.name] = model.describe()
                    await version.unload()
            return list(described.values()), _faults(gateway)
        finally:
            await gateway.close()

    return uvloop.run(look())


def _faults(gateway: Gateway) -> ConfigError | None:
    """Also those of older versions, which a serving gateway meets only when a client pins one."""
    failures = list(gateway.failures())
    for version in gateway.catalog.versions():
        if (failure := version.failure) and failure is not gateway.catalog.models[version.name].failure:
            failures.append((("models", version.name, *failure.key), f"version {version.number}: {failure}"))
    return (
        ConfigError([gateway.source.document.fault(*failure) for failure in failures]) if failures else None
    )


def print_served(endpoints: list[dict[str, Any]]) -> None:
    rows = []
    resting = sum(facts["state"] == "unloaded" for facts in endpoints)
    for facts in (facts for facts in endpoints if resting < 20 or facts["state"] != "unloaded"):
        sides = [
            "\n".join(f"{name}: {_tensor_text(entry)}" for name, entry in facts.get(side, {}).items())
            for side in ("inputs", "outputs")
        ]
        batch = str(facts["batching"]["max_size"] or "off") if "batching" in facts else ""
        rows.append([facts["name"], facts.get("backend", facts["kind"]), facts["state"], *sides, batch])
    print_table(["name", "backend", "state", "inputs", "outputs", "batch"], rows)
    if resting >= 20:
        click.echo(f"{resting} more load on demand.")


def _tensor_text(entry: Mapping[str, Any]) -> str:
    if "dtype" not in entry:
        return str(entry["kind"])
    return f"{entry['dtype']} {show_shape(entry['shape'])} {entry.get('layout', '')}".rstrip()

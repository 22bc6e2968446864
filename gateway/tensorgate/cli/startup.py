"""What the commands that load models have in common."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import Any

import click
import uvloop

from tensorgate.cli.terminal import fail, print_table
from tensorgate.config.document import ConfigError
from tensorgate.config.loader import ConfigSource, read_target
from tensorgate.contract.spec import show_shape
from tensorgate.runtime.gateway import Gateway


def open_gateway(target: str, weights: str | None, server: Mapping[str, Any]) -> Gateway:
    try:
        return Gateway(ConfigSource(partial(read_target, target, weights), server))
    except ConfigError as error:
        fail(error)


def describe_once_loaded(gateway: Gateway) -> list[dict[str, Any]]:
    """Loads everything, and stops it again."""

    async def look() -> list[dict[str, Any]]:
        try:
            await gateway.load()
            described = {name: endpoint.describe() for name, endpoint in gateway.endpoints.items()}
            for name, model in gateway.catalog.models.items():
                if model.default.state == "unloaded":  # one at a time, since they may not all fit
                    await model.default.load()
                    described[name] = model.describe()
                    await model.default.unload()
            return list(described.values())
        finally:
            await gateway.close()

    return uvloop.run(look())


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

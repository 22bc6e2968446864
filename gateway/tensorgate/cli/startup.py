"""What the commands that load models have in common."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from typing import Any, NoReturn

import click
import uvloop
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from tensorgate.config.document import ConfigError, Document
from tensorgate.config.loader import load_config, read_target
from tensorgate.contract.spec import show_shape
from tensorgate.registry import Registry
from tensorgate.runtime.gateway import Gateway


def fail(message: object) -> NoReturn:
    click.echo(str(message), err=True)
    sys.exit(1)


def open_gateway(target: str, weights: str | None, server: Mapping[str, Any]) -> tuple[Gateway, Document]:
    registry = Registry.discover()
    try:
        document = read_target(target, weights)
        overrides = {key: value for key, value in server.items() if value is not None}
        return Gateway(load_config(document, registry, overrides), registry), document
    except ConfigError as error:
        fail(error)


def load_faults(gateway: Gateway, document: Document) -> ConfigError | None:
    faults = [document.fault(key, message) for key, message in gateway.failures()]
    return ConfigError(faults) if faults else None


def describe_once_loaded(gateway: Gateway) -> list[dict[str, Any]]:
    """Loads everything, and stops it again."""

    async def look() -> list[dict[str, Any]]:
        try:
            await gateway.load()
            return [endpoint.describe() for endpoint in gateway.endpoints.values()]
        finally:
            await gateway.close()

    return uvloop.run(look())


def print_table(columns: list[str], rows: list[list[str]]) -> None:
    table = Table(*columns, box=box.SIMPLE_HEAD, pad_edge=False)
    for column in table.columns:
        column.overflow = "fold"
    for row in rows:
        table.add_row(*map(Text, row))
    Console(width=None if sys.stdout.isatty() else 200).print(table)


def print_served(endpoints: list[dict[str, Any]]) -> None:
    rows = []
    for facts in endpoints:
        sides = [
            "\n".join(f"{name}: {_tensor_text(entry)}" for name, entry in facts.get(side, {}).items())
            for side in ("inputs", "outputs")
        ]
        batch = str(facts["batching"]["max_size"] or "off") if "batching" in facts else ""
        rows.append([facts["name"], facts.get("backend", facts["kind"]), facts["state"], *sides, batch])
    print_table(["name", "backend", "state", "inputs", "outputs", "batch"], rows)


def _tensor_text(entry: Mapping[str, Any]) -> str:
    if "dtype" not in entry:
        return str(entry["kind"])
    return f"{entry['dtype']} {show_shape(entry['shape'])} {entry.get('layout', '')}".rstrip()

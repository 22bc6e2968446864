"""`tensorgate check`."""

import click

from tensorgate.cli.startup import describe_once_loaded, open_gateway, print_served
from tensorgate.cli.terminal import fail


def run_check(target: str, weights: str | None) -> None:
    gateway = open_gateway(target, weights, {})
    endpoints, faults = describe_once_loaded(gateway)
    print_served(endpoints)
    for facts in endpoints:
        if "batching" in facts and not facts["batching"]["enabled"]:
            click.echo(f"{facts['name']} is not batched: {facts['batching']['reason']}")
    if faults:
        fail(faults)
    click.echo("No faults.")

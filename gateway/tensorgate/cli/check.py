"""`tensorgate check`."""

import click

from tensorgate.cli.startup import describe_once_loaded, open_gateway, print_served
from tensorgate.cli.terminal import fail


def run_check(target: str, weights: str | None) -> None:
    gateway = open_gateway(target, weights, {})
    endpoints, faults = describe_once_loaded(gateway)
    print_served(endpoints)
    for status in endpoints:
        if status.running and not status.running.batching.enabled:
            click.echo(f"{status.name} is not batched: {status.running.batching.reason}")
    if faults:
        fail(faults)
    click.echo("No faults.")

"""`tensorgate schema`."""

import json

import click

from tensorgate.config_schema import config_schema
from tensorgate.registry import Registry


def run_schema() -> None:
    click.echo(json.dumps(config_schema(Registry.discover()), indent=2))

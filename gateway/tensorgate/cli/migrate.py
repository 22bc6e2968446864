"""`tensorgate migrate`."""

import sys
from collections.abc import Sequence
from pathlib import Path

import click
from ruamel.yaml import YAML

from tensorgate.cli.terminal import fail
from tensorgate.config.document import ConfigError
from tensorgate.migration.configs import Migration


def run_migrate(configs: Sequence[Path], output: Path) -> None:
    to_stdout = str(output) == "-"
    if not to_stdout and output.exists():
        fail(f"{output} exists; remove it, or choose another with --output")
    migration = Migration(output.absolute().parent)
    try:
        for config in configs:
            migration.add(config)
    except ConfigError as error:
        fail(error)
    migration.to_do.append("It listens on loopback. For other machines, set `server.host` and `server.auth`")
    yaml = YAML()
    yaml.default_flow_style, yaml.width = None, 110
    yaml.dump(migration.config(), sys.stdout if to_stdout else output)
    listed = "".join(f"\n  - {line}" for line in migration.to_do)
    click.echo(f"{'' if to_stdout else f'Wrote {output}. '}Left to do:{listed}", err=True)

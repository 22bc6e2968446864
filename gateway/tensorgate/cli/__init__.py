"""The `tensorgate` command. Each subcommand imports what it needs when it runs, so `--help` is instant."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from tensorgate.observe.logs import configure_logging

Command = Callable[..., None]

_weights = click.option(
    "--weights", metavar="PATH", help="Weights or a checkpoint, for a model given by its path."
)


def _listening(command: Command) -> Command:
    options = [
        click.option("--host", help="The address to listen on.  [default: 127.0.0.1]"),
        click.option("--port", type=click.IntRange(0, 65535), help="The port; 0 picks one.  [default: 8000]"),
        click.option("--grpc-port", type=click.IntRange(0, 65535), help="Also serve gRPC, on this port."),
        click.option("--auth", type=click.Choice(["none"]), help="Serve beyond loopback without keys."),
    ]
    for option in reversed(options):
        command = option(command)
    return command


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="tensorgate")
@click.option("--verbose", "-v", is_flag=True, help="Also log what the frameworks print.")
@click.option(
    "--log-format",
    type=click.Choice(["text", "json"]),
    default="text",
    envvar="TENSORGATE_LOG_FORMAT",
    help="json writes one object a line.  [env: TENSORGATE_LOG_FORMAT]",
)
def main(verbose: bool, log_format: str) -> None:
    """Serve Paddle, OneFlow and other models behind one endpoint."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # the gateway multiplies no matrices
    configure_logging(log_format == "json", verbose)


@main.command()
@click.argument("target", metavar="CONFIG|MODEL")
@_listening
@_weights
@click.option("--ray", "cluster", metavar="ADDRESS", help="Run on this existing Ray cluster, with Ray Serve.")
def serve(target: str, weights: str | None, cluster: str | None, **server: Any) -> None:
    """Serve a config file, or one model with no config."""
    if cluster is not None:
        from tensorgate.cli.cluster import run_on_cluster

        run_on_cluster(target, weights, server, cluster)
        return
    from tensorgate.cli.serve import run_serve

    run_serve(target, weights, server)


@main.command()
@_listening
@click.option(
    "--dir", "folder", type=click.Path(file_okay=False), help="Where to keep the models and config."
)
def demo(folder: str | None, **server: Any) -> None:
    """Build or download the example models, and serve them."""
    from tensorgate.cli.demo import run_demo

    run_demo(folder, server)


@main.command()
@click.argument("target", metavar="CONFIG")
@_weights
def check(target: str, weights: str | None) -> None:
    """Load and probe everything in a config, without serving."""
    from tensorgate.cli.check import run_check

    run_check(target, weights)


@main.command()
@click.argument("target", metavar="MODEL")
@_weights
def inspect(target: str, weights: str | None) -> None:
    """Print a model's contract, and a config entry to start from."""
    from tensorgate.cli.inspect import run_inspect

    run_inspect(target, weights)


@main.command()
@click.argument("sides", nargs=2, metavar="A B")
@click.argument("samples", nargs=-1, type=click.Path(exists=True, path_type=Path))
@click.option("--config", metavar="FILE", help="A and B are names in this config, and not paths.")
@click.option("--engine", help="Run B on this engine.")
@click.option("--tolerance", default=1e-4, show_default=True, help="Exit with 1 past this difference.")
def compare(**arguments: Any) -> None:
    """Run two models on sample files, or on generated inputs, and report how they differ."""
    from tensorgate.cli.compare import run_compare

    run_compare(**arguments)


@main.command(context_settings={"ignore_unknown_options": True})  # a literal may start with a minus
@click.argument("name")
@click.argument("arguments", metavar="INPUT...", nargs=-1, required=True)
@click.option("--url", envvar="TENSORGATE_URL", default="http://127.0.0.1:8000", show_default=True)
@click.option("--key", envvar="TENSORGATE_KEY", help="An API key.  [env: TENSORGATE_KEY]")
@click.option("--jsonl", is_flag=True, help="Print one JSON object for each input, and no table.")
def predict(**arguments: Any) -> None:
    """Send files, folders or literals to a running gateway. NAME=VALUE names an input."""
    from tensorgate.cli.predict import run_predict

    run_predict(**arguments)


@main.command()
@click.argument("configs", metavar="CONFIG_YML...", nargs=-1, required=True, type=Path)
@click.option("--output", "-o", type=Path, default="tensorgate.yaml", show_default=True, help="- prints it.")
def migrate(**arguments: Any) -> None:
    """Turn Paddle Serving pipeline configs into one tensorgate config."""
    from tensorgate.cli.migrate import run_migrate

    run_migrate(**arguments)


@main.command()
@click.option("--build", metavar="NAME", multiple=True, help="First build this backend's environment.")
def backends(build: tuple[str, ...]) -> None:
    """List the backends, and whether each can run here."""
    from tensorgate.cli.backends import run_backends

    run_backends(build)


@main.group(invoke_without_command=True)
@click.pass_context
def cache(context: click.Context) -> None:
    """List the cached environments and models, with their sizes and last use."""
    if context.invoked_subcommand is None:
        from tensorgate.cli.cache import run_list

        run_list()


@cache.command()
@click.argument("names", metavar="[KIND|ENTRY]...", nargs=-1)
@click.option("--older-than", metavar="AGE", help="Unused for this long, such as 12h.  [default: 30d]")
@click.option("--all", "everything", is_flag=True, help="Whatever its age.")
@click.option("--dry-run", "-n", is_flag=True, help="Only show what would go.")
def prune(**arguments: Any) -> None:
    """Remove old entries, or those named. What a gateway or a build is using stays."""
    from tensorgate.cli.cache import run_prune

    run_prune(**arguments)


@main.command()
def schema() -> None:
    """Print the config's JSON Schema, for an editor's completion."""
    from tensorgate.cli.schema import run_schema

    run_schema()

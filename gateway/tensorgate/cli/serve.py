"""`tensorgate serve`."""

import logging
import sys
from collections.abc import Callable, Mapping
from typing import Any

import click
import uvloop

from tensorgate.cli.startup import open_gateway, print_served
from tensorgate.cli.terminal import fail
from tensorgate.observe.logs import logs_json
from tensorgate.runtime.gateway import Gateway
from tensorgate.server.serve import CannotListen, serve

log = logging.getLogger(__name__)


def run_serve(
    target: str,
    weights: str | None,
    server: Mapping[str, Any],
    on_ready: Callable[[Gateway, str], None] | None = None,
) -> None:
    gateway = open_gateway(target, weights, server)
    all_failed = False

    def on_loaded(url: str) -> bool:
        nonlocal all_failed
        if faults := gateway.faults():
            log.error(
                "failed to load%s:\n%s", "" if gateway.ready else ", so the gateway is not ready", faults
            )
        if all_failed := all(model.default.failure for model in gateway.catalog.models.values()):
            return False
        served = [endpoint.status() for endpoint in gateway.endpoints.values()]
        if logs_json():
            states = {status.name: status.state for status in served}
            log.info("Serving at %s/models", url, extra={"url": url, "served": states})
            return True
        print_served(served)
        if on_ready is not None:
            on_ready(gateway, url)
        click.echo(f"Serving at {url}/models. Try them at {url}/ui. Ctrl-C stops.")
        return True

    try:
        uvloop.run(serve(gateway, on_loaded))
    except CannotListen as error:
        fail(error)
    sys.exit(all_failed)

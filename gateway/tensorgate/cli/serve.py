"""`tensorgate serve`."""

from __future__ import annotations

import logging
import os
import sys
from collections.abc import Callable, Mapping
from typing import Any

import click
import uvloop

from tensorgate.cli.startup import fail, load_faults, open_gateway, print_served
from tensorgate.runtime.gateway import Gateway
from tensorgate.server.serve import listen, serve, url_of

log = logging.getLogger(__name__)


def run_serve(
    target: str,
    weights: str | None,
    server: Mapping[str, Any],
    on_ready: Callable[[Gateway, str], None] | None = None,
) -> None:
    gateway, document = open_gateway(target, weights, server)
    config = gateway.config.server
    try:
        listener = listen(config)
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno and error.errno > 0 else error
        fail(f"cannot listen on {config.host}:{config.port}: {reason}; choose another with --host or --port")
    url = url_of(listener)
    log.info("listening on %s; loading %s", url, ", ".join(gateway.models))

    def all_failed() -> bool:
        return all(model.failure for model in gateway.models.values())

    def on_loaded() -> bool:
        if faults := load_faults(gateway, document):
            log.error("failed to load, so the gateway is not ready:\n%s", faults)
        if all_failed():
            return False
        print_served([endpoint.describe() for endpoint in gateway.endpoints.values()])
        if on_ready is not None:
            on_ready(gateway, url)
        click.echo(f"Serving at {url}/models. Ctrl-C stops.")
        return True

    uvloop.run(serve(gateway, listener, on_loaded))
    sys.exit(1 if all_failed() else 0)

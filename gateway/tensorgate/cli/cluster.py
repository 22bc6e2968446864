"""`tensorgate serve --ray`."""

import logging
import signal
import time
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from typing import Any

import click

from tensorgate.cli.startup import print_served
from tensorgate.cli.terminal import fail
from tensorgate.config.document import ConfigError
from tensorgate.config.loader import read_target
from tensorgate.extras import missing_extra
from tensorgate.observe.logs import logs_json
from tensorgate.runtime.config_source import ConfigSource
from tensorgate.runtime.keyring import Keyring

log = logging.getLogger(__name__)


def run_on_cluster(target: str, weights: str | None, server: Mapping[str, Any], address: str) -> None:
    if lacking := missing_extra("ray", "--ray"):
        fail(lacking)
    from tensorgate.cluster.plan import ClusterPlan
    from tensorgate.cluster.session import CannotDeploy, connect, deployed

    try:
        source = ConfigSource(partial(read_target, target, weights), server)
        plan = ClusterPlan(source)
        listening = plan.config.server
        plan.refuse({} if listening.port else {("server", "port"): "every node listens on it, so name one"})
        connect(address)
        signal.signal(signal.SIGTERM, signal.default_int_handler)  # after Ray has set its own
        signal.signal(signal.SIGHUP, lambda *_: log.warning("no reloads on Ray; deploy again instead"))
        with suppress(KeyboardInterrupt), deployed(plan, Keyring(source, listening)) as (endpoints, faults):
            if faults:
                fail(faults)
            url = f"{'https' if listening.tls else 'http'}://{listening.host}:{listening.port}"
            if logs_json():
                log.info("Serving at %s/models", url, extra={"url": url})
            else:
                print_served(endpoints)
                click.echo(f"Serving at {url}/models, on each node that has a replica. Ctrl-C stops.")
            while True:
                time.sleep(3600)
    except (ConfigError, CannotDeploy) as error:
        fail(error)

"""Running a gateway until it is told to stop."""

from __future__ import annotations

import asyncio
import contextlib
import gc
import logging
import signal
import socket
from collections.abc import Callable, Iterator
from functools import partial

import uvicorn

from tensorgate.config.schema import ServerConfig
from tensorgate.runtime.gateway import Gateway
from tensorgate.server.app import build_app
from tensorgate.server.heads import Heads
from tensorgate.server.lane import Lane
from tensorgate.worker.allocator import keep_freed_memory

log = logging.getLogger(__name__)

DRAIN_SECONDS = 25
# Longer than the 60 s of most load balancers, so that they close an idle connection before we do.
KEEP_ALIVE_SECONDS = 75


def listen(config: ServerConfig) -> socket.socket:
    family = socket.AF_INET6 if ":" in config.host else socket.AF_INET
    return socket.create_server((config.host, config.port), family=family, backlog=4096)


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


class _Server(uvicorn.Server):
    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # uvicorn would raise the signal again on its way out, before the workers are stopped


async def serve(gateway: Gateway, listener: socket.socket, on_loaded: Callable[[], bool]) -> None:
    """Answers from the start, while the models load. Stops on a signal, or if `on_loaded` returns False."""
    keep_freed_memory()
    server = _Server(
        uvicorn.Config(
            build_app(gateway),
            http=partial(Lane, Heads(gateway)),  # type: ignore[arg-type]
            ws="none",
            lifespan="off",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            date_header=False,
            backlog=4096,
            timeout_keep_alive=KEEP_ALIVE_SECONDS,
            timeout_graceful_shutdown=DRAIN_SECONDS,
        )
    )

    def stop() -> None:
        log.info(
            "stopping at once" if gateway.draining else "finishing the requests in flight, then stopping"
        )
        server.force_exit = gateway.draining
        server.should_exit = gateway.draining = True

    async def load() -> None:
        try:
            await gateway.load()
            gc.freeze()  # what start-up made will stay, and collections need not walk it
            server.should_exit |= not on_loaded()
        except Exception:
            log.exception("start-up failed")
            server.should_exit = True

    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop)
    loading = asyncio.create_task(load())
    try:
        await server.serve([listener])
    finally:
        loading.cancel()
        await asyncio.wait([loading])
        await gateway.close()

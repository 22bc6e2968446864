"""Running a gateway until it is told to stop."""

import asyncio
import contextlib
import gc
import logging
import os
import signal
import socket
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import uvicorn

from tensorgate.config.server import ServerConfig
from tensorgate.extras import missing_extra
from tensorgate.runtime.gateway import Gateway
from tensorgate.runtime.tasks import Tasks
from tensorgate.runtime.watcher import watch
from tensorgate.server.access import Access
from tensorgate.server.admission import Admission
from tensorgate.server.app import build_app
from tensorgate.server.grpc.messages import MessageReceiver
from tensorgate.server.http.connection_limits import KEEP_ALIVE_SECONDS, ConnectionLimits
from tensorgate.server.http.fast_path import FastPathProtocol
from tensorgate.server.http.request_head import HeadParser
from tensorgate.worker.allocator import return_freed_memory

log = logging.getLogger(__name__)

DRAIN_SECONDS = 25
_TIDY_SECONDS = 15


class CannotListen(Exception):
    pass


class _Server(uvicorn.Server):
    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await self.on_tick(0)  # sets the Date header, which the first connection needs already
        await super().startup(sockets)

    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # uvicorn would raise the signal again on its way out, before the workers are stopped


async def serve(gateway: Gateway, on_loaded: Callable[[str], bool]) -> None:
    """Answers from the start, while the models load. Stops on a signal, or if `on_loaded` returns False."""
    config, access = gateway.config.server, Access(gateway)
    gateway.keyring.takes_new_keys = config.watch
    sockets = [_listen(config, entry.port) for entry in config.all_listeners() if entry.protocol == "http"]
    limits = ConnectionLimits(gateway)
    server, url = _http_server(gateway, access, limits), _url_of(sockets[0], config)
    grpc_servers = await _grpc_servers(gateway, access)
    log.info("listening on %s; loading %d model(s)", url, len(gateway.config.models))
    tasks = Tasks()

    def stop() -> None:
        log.info(
            "stopping at once" if gateway.draining else "finishing the requests in flight, then stopping"
        )
        for grpc_server in grpc_servers:
            tasks.start(grpc_server.stop(None if gateway.draining else DRAIN_SECONDS))
        server.force_exit = gateway.draining
        server.should_exit = gateway.draining = True

    async def load() -> None:
        try:
            await gateway.load()
            gc.freeze()  # what start-up made will stay, and collections need not walk it
            server.should_exit |= not on_loaded(url)
        except Exception:
            log.exception("start-up failed")
            server.should_exit = True
        if config.watch and not server.should_exit:
            await watch(gateway)

    loop = asyncio.get_running_loop()
    loop.add_signal_handler(signal.SIGHUP, lambda: tasks.start(gateway.reload(retry_failed=True)))
    for number in (signal.SIGINT, signal.SIGTERM):
        loop.add_signal_handler(number, stop)
    tasks.start(load())
    tasks.start(limits.sweep())
    tasks.start(_tidy_when_quiet())
    try:
        await server.serve(sockets)
    finally:
        await asyncio.gather(*(grpc_server.stop(DRAIN_SECONDS) for grpc_server in grpc_servers))
        await tasks.cancel()
        await gateway.close()


async def _tidy_when_quiet() -> None:
    while True:
        before = time.process_time()
        await asyncio.sleep(_TIDY_SECONDS)
        if time.process_time() - before < _TIDY_SECONDS / 50:
            return_freed_memory()


def _listen(config: ServerConfig, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in config.host else socket.AF_INET
    try:
        return socket.create_server((config.host, port), family=family, backlog=4096)
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno and error.errno > 0 else error
        raise CannotListen(
            f"cannot listen on {config.host}:{port}: {reason}; choose another with --host or --port"
        ) from None


def _url_of(listener: socket.socket, config: ServerConfig) -> str:
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"{'https' if config.tls else 'http'}://{f'[{host}]' if ':' in host else host}:{port}"


def _http_server(gateway: Gateway, access: Access, limits: ConnectionLimits) -> _Server:
    tls = gateway.config.server.tls
    config = uvicorn.Config(
        build_app(gateway, access),
        http=partial(FastPathProtocol, HeadParser(Admission(gateway, access)), limits),  # type: ignore[arg-type]
        ws="none",
        lifespan="off",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        backlog=4096,
        timeout_keep_alive=KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=DRAIN_SECONDS,
        ssl_certfile=tls.certificate if tls else None,
        ssl_keyfile=tls.key if tls else None,
    )
    try:
        config.load()
    except OSError as error:
        raise CannotListen(
            f"server.tls: the certificate and key are not a matching PEM pair: {error}"
        ) from None
    return _Server(config)


async def _grpc_servers(gateway: Gateway, access: Access) -> list[Any]:
    servers: list[Any] = []
    receiver = MessageReceiver(gateway)
    for entry in (entry for entry in gateway.config.server.all_listeners() if entry.protocol == "grpc"):
        if lacking := missing_extra("grpc", "gRPC"):
            raise CannotListen(lacking)
        from tensorgate.server.grpc.server import start_grpc

        try:
            server, port = await start_grpc(gateway, access, receiver, entry.port, entry.service)
        except RuntimeError:
            await asyncio.gather(*(started.stop(None) for started in servers))
            raise CannotListen(f"cannot listen for gRPC on port {entry.port}; choose another") from None
        servers.append(server)
        log.info("gRPC on port %d%s", port, f", for {entry.service}" if entry.service else "")
    return servers

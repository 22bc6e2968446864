"""Limits on HTTP connections: how many, how slow, and how much they may all be sending at once."""

import asyncio
import resource
from contextlib import suppress
from dataclasses import dataclass
from typing import Protocol

from tensorgate.errors import GatewayError, Overloaded, TooSlow
from tensorgate.limits import MAX_ARRIVING_BYTES, MIN_BYTES_A_SECOND
from tensorgate.runtime.gateway import Gateway

# Longer than the 60 s of most load balancers, so that they close an idle connection before we do.
KEEP_ALIVE_SECONDS = 75
_TICK_SECONDS = 0.5
# For workers, model files, and the connections that are being turned away.
_OWN_FILES = 256


class LimitedConnection(Protocol):
    @property
    def is_held_up(self) -> bool:
        """Whether the gateway has stopped reading from it, so that its slowness is not its own."""

    def reject_connection(self, error: GatewayError) -> None: ...

    def close_if_idle(self) -> None:
        """Closes the connection if it has done nothing since the last call."""


@dataclass(slots=True)
class _Arrival:
    due: float
    size: int = 0
    size_before: int = 0


class ConnectionLimits:
    """Tracks connections and the requests that are arriving. One that comes in one read costs nothing."""

    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        self._loop = asyncio.get_running_loop()
        self._connections: set[LimitedConnection] = set()
        self._arrivals: dict[LimitedConnection, _Arrival] = {}
        self._arriving_bytes = 0
        self._files = _most_open_files()

    def enter(self, connection: LimitedConnection) -> bool:
        limit = min(
            self._gateway.config.server.max_connections, max(self._files - _OWN_FILES, self._files // 2)
        )
        if len(self._connections) >= limit:
            connection.reject_connection(
                Overloaded(f"the gateway is at its limit of {limit} connections (`server.max_connections`)")
            )
            return False
        self._connections.add(connection)
        return True

    def leave(self, connection: LimitedConnection) -> None:
        self._connections.discard(connection)
        self.arrived(connection)

    def arriving(self, connection: LimitedConnection, size: int) -> int:
        """Takes note of a part of a request, and returns how much of it has come so far."""
        server = self._gateway.config.server
        if (arrival := self._arrivals.get(connection)) is None:
            arrival = self._arrivals[connection] = _Arrival(self._loop.time() + server.read_timeout)
        arrival.size += size
        self._arriving_bytes += size
        if self._arriving_bytes > (limit := max(MAX_ARRIVING_BYTES, 2 * server.max_body)):
            largest = max(self._arrivals, key=lambda other: self._arrivals[other].size)
            self._reject(
                largest, Overloaded(f"the bodies now arriving are at their limit of {limit >> 20} MiB")
            )
        return arrival.size

    def arrived(self, connection: LimitedConnection) -> None:
        if arrival := self._arrivals.pop(connection, None):
            self._arriving_bytes -= arrival.size

    async def sweep(self) -> None:
        idle_check = self._loop.time() + KEEP_ALIVE_SECONDS
        while True:
            await asyncio.sleep(_TICK_SECONDS)
            now, patience = self._loop.time(), self._gateway.config.server.read_timeout
            for connection, arrival in [entry for entry in self._arrivals.items() if entry[1].due < now]:
                if (
                    arrival.size - arrival.size_before < MIN_BYTES_A_SECOND * patience
                    and not connection.is_held_up
                ):
                    limit = f"{MIN_BYTES_A_SECOND} bytes a second for {patience:g} s"
                    self._reject(
                        connection, TooSlow(f"the request came slower than {limit} (`server.read_timeout`)")
                    )
                arrival.due, arrival.size_before = now + patience, arrival.size
            if now > idle_check:
                idle_check = now + KEEP_ALIVE_SECONDS
                for connection in list(self._connections):
                    connection.close_if_idle()

    def _reject(self, connection: LimitedConnection, error: GatewayError) -> None:
        self.arrived(connection)
        connection.reject_connection(error)


def _most_open_files() -> int:
    """Raises the soft limit, which is often 1,024, as far as it is of use."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 1 << 16)), hard))
    return resource.getrlimit(resource.RLIMIT_NOFILE)[0]

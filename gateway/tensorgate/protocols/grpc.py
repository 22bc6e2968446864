"""What a gRPC service is made of, and what its handlers may do."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from tensorgate.formats.protobuf import Package
from tensorgate.protocols.responder import WireFormat
from tensorgate.runtime.gateway import Gateway


class Call(Protocol):
    """What a service's handler may do with the gRPC call that it serves."""

    gateway: Gateway
    service: str | None
    """The name that its port is bound to."""

    def admit(self, name: str | None) -> None: ...

    async def manage(self, action: str, name: str, parameters: Sequence[str]) -> None: ...

    def predict(
        self, name: str, version: str | None, protocol: str, wire: WireFormat, body: bytes
    ) -> Awaitable[bytes]: ...


@dataclass(frozen=True)
class Service:
    package: Package
    name: str
    handlers: Mapping[str, Callable[[Call, Any], Awaitable[bytes] | Any]]
    """The handlers take and give serialized messages."""
    predicting: Mapping[str, str]
    """The methods that predict, with the protocol that they are counted under."""
    keyless: tuple[str, ...] = ()
    """The methods that need no key. Their message, which is empty, is never read."""

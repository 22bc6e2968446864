"""What a gRPC service is made of, and what its handlers may do."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from tensorgate.formats.protobuf import Package
from tensorgate.interface.reader import Reader
from tensorgate.protocols.responder import Facts, WriteRows
from tensorgate.runtime.gateway import Gateway
from tensorgate.tensors.dtypes import Tensors


@dataclass(frozen=True)
class Method:
    """How a predict call is read and answered."""

    protocol: str
    reader: Reader
    write: Callable[[Facts, Tensors], bytes]
    options: Mapping[str, Any]
    is_binary: Callable[[Facts], bool]
    write_rows: WriteRows | None = None


class Call(Protocol):
    """What a service's handler may do with the gRPC call that it serves."""

    gateway: Gateway
    service: str | None
    """The name that its port is bound to."""

    def admit(self, name: str | None) -> None: ...

    async def manage(self, action: str, name: str, parameters: Sequence[str]) -> None: ...

    def predict(self, name: str, version: str | None, method: Method, body: bytes) -> Awaitable[bytes]: ...


@dataclass(frozen=True)
class Service:
    package: Package
    name: str
    handlers: Mapping[str, Callable[[Call, Any], Awaitable[bytes] | Any]]
    """They take and give serialized messages."""
    predicting: Mapping[str, str]
    """The methods that predict, with the protocol that they are counted under."""
    keyless: tuple[str, ...] = ()
    """The methods that need no key. Their message, which is empty, is never read."""

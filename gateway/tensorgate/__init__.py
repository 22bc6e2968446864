"""An inference gateway: any framework's models behind one endpoint and one tensor contract."""

# Workers import this package in interpreters that hold only numpy, so it must stay light.
from typing import TYPE_CHECKING, Any

from tensorgate.errors import BadInput, GatewayError, LoadError

if TYPE_CHECKING:
    from tensorgate.client import AsyncClient, Client

__all__ = ["AsyncClient", "BadInput", "Client", "GatewayError", "LoadError"]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'tensorgate' has no attribute {name!r}")
    from tensorgate import client

    return getattr(client, name)

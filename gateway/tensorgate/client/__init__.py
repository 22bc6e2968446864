"""The Python client. It imports none of the server."""

from tensorgate.client.clients import AsyncClient, Client
from tensorgate.client.messages import Outputs
from tensorgate.client.transport import Unreachable

__all__ = ["AsyncClient", "Client", "Outputs", "Unreachable"]

"""The console's routes."""

from __future__ import annotations

from starlette.routing import BaseRoute

from tensorgate.runtime.gateway import Gateway
from tensorgate.server.access import Access


def console_routes(gateway: Gateway, access: Access) -> list[BaseRoute]:
    return []

"""The REST API's description."""

from __future__ import annotations

from starlette.routing import Route

from tensorgate.runtime.gateway import Gateway


def openapi_routes(gateway: Gateway) -> list[Route]:
    return []

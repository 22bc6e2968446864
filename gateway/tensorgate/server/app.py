"""The ASGI app."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from os import PathLike, fspath

from starlette.applications import Starlette
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import ASGIApp, Lifespan, Receive, Scope, Send

from tensorgate.config.document import ConfigError
from tensorgate.config.loader import load_config, read_target
from tensorgate.errors import GatewayError, MethodNotAllowed, NotFound, quote
from tensorgate.protocols.rest.replies import write_error
from tensorgate.protocols.rest.routes import rest_routes
from tensorgate.registry import Registry
from tensorgate.runtime.gateway import Gateway
from tensorgate.server.access import Access

_OPEN_PATHS = ("/health/live", "/health/ready")


def create_app(config: str | PathLike[str]) -> Starlette:
    """The gateway for a config file, as a plain ASGI app. Its lifespan loads and stops the models."""
    registry, document = Registry.discover(), read_target(fspath(config))
    gateway = Gateway(load_config(document, registry), registry)

    @asynccontextmanager
    async def lifespan(app: object) -> AsyncIterator[None]:
        try:
            await gateway.load()
            if faults := [document.fault(*failure) for failure in gateway.failures()]:
                raise ConfigError(faults)
            yield
        finally:
            await asyncio.shield(gateway.close())

    return build_app(gateway, lifespan)


def build_app(gateway: Gateway, lifespan: Lifespan[Starlette] | None = None) -> Starlette:
    app = Starlette(
        routes=rest_routes(gateway),
        middleware=[Middleware(_Guard, Access(gateway.config.server))],
        exception_handlers=dict.fromkeys(
            (GatewayError, HTTPException, ClientDisconnect, Exception), _on_error
        ),
        lifespan=lifespan,
    )
    app.router.redirect_slashes = False
    return app


class _Guard:
    def __init__(self, app: ASGIApp, access: Access) -> None:
        self._app = app
        self._access = access

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if (
            scope["type"] == "http"
            and scope["path"].removeprefix(scope.get("root_path", "")) not in _OPEN_PATHS
        ):
            try:
                self._access.check(Headers(scope=scope))
            except GatewayError as error:
                await _error_response(error)(scope, receive, send)
                return
        await self._app(scope, receive, send)


async def _on_error(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException) and error.status_code == 405:
        response = _error_response(MethodNotAllowed(f"this URL does not take {request.method}"))
        response.headers.update(error.headers or {})
        return response
    if isinstance(error, HTTPException):
        error = NotFound(f"nothing at {quote(request.scope['path'])}; GET /models lists what is served")
    return _error_response(error if isinstance(error, GatewayError) else GatewayError("internal error"))


def _error_response(error: GatewayError) -> Response:
    status, headers, body = write_error(error)
    return Response(body, status, headers)

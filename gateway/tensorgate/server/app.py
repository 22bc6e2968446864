"""The ASGI app."""

import asyncio
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from os import PathLike, fspath

from starlette.applications import Starlette
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import BaseRoute
from starlette.types import ASGIApp, Lifespan, Receive, Scope, Send

from tensorgate.config.loader import read_target
from tensorgate.errors import GatewayError, MethodNotAllowed, NotFound, quote
from tensorgate.formats.v2_tensors import HEADER_LENGTH
from tensorgate.observe.request_record import REQUEST_ID
from tensorgate.protocols import v1
from tensorgate.protocols.dialects import find_dialect
from tensorgate.protocols.http import LIMITED_KEY, write_error
from tensorgate.protocols.rest.openapi import openapi_routes
from tensorgate.protocols.rest.routes import rest_routes
from tensorgate.protocols.v2 import rest as v2
from tensorgate.runtime.config_source import ConfigSource
from tensorgate.runtime.gateway import Gateway
from tensorgate.server.access import EVERY_MODEL, Access
from tensorgate.server.admin import admin_routes
from tensorgate.server.admission import Admission
from tensorgate.server.console import console_routes
from tensorgate.server.http.predict_route import predict_route
from tensorgate.server.metrics import metrics_routes

_OPEN_PATHS = ("/health/live", "/health/ready", "/v2/health/live", "/v2/health/ready", "/")
_LISTINGS = (
    "/models",
    "/v1/models",
    "/v2/models/stats",
    "/v2/repository/index",
    "/openapi.json",
    "/metrics",
    "/metrics/errors",
)
# The page must load before it can ask for a key.
_CONSOLE_FILES = re.compile(r"/ui(/|$)")
_MODEL_PATH = re.compile(r"(?:/v[12])?/models/([^/]+)")


def create_app(config: str | PathLike[str]) -> Starlette:
    """Returns the gateway for a config file as a plain ASGI app. Its lifespan loads and stops the models."""
    gateway = Gateway(ConfigSource(partial(read_target, fspath(config))))

    @asynccontextmanager
    async def lifespan(app: object) -> AsyncIterator[None]:
        try:
            await gateway.load()
            if faults := gateway.faults():
                raise faults
            yield
        finally:
            await asyncio.shield(gateway.close())

    return build_app(gateway, Access(gateway), lifespan)


def build_app(gateway: Gateway, access: Access, lifespan: Lifespan[Starlette] | None = None) -> Starlette:
    admission = Admission(gateway, access)
    origins = gateway.config.server.cors
    cors = Middleware(
        CORSMiddleware,
        origins,
        ["GET", "POST"],
        ["*"],
        expose_headers=[HEADER_LENGTH, "tensorgate-model", REQUEST_ID, "server-timing"],
    )
    known: list[BaseRoute] = [
        *rest_routes(gateway),
        *admin_routes(gateway, access),
        *v2.routes(gateway),
        *v1.routes(gateway),
    ]
    known += [*metrics_routes(gateway), *openapi_routes(gateway), *console_routes(gateway, access)]
    app = Starlette(
        routes=[*known, predict_route(admission)],
        middleware=[cors] * bool(origins) + [Middleware(_Guard, admission)],
        exception_handlers=dict.fromkeys(
            (GatewayError, HTTPException, ClientDisconnect, Exception), _on_error
        ),
        lifespan=lifespan,
    )
    app.router.redirect_slashes = False
    return app


class _Guard:
    """Checks the key of every request that is not for an open path, before any route sees it."""

    def __init__(self, app: ASGIApp, admission: Admission) -> None:
        self._app = app
        self._admission = admission

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        path = scope.get("path", "").removeprefix(scope.get("root_path", ""))
        if scope["type"] == "http" and path not in _OPEN_PATHS and not _CONSOLE_FILES.match(path):
            headers = Headers(scope=scope)
            try:
                grant = self._admission.access.check(headers, _name_in(path, scope["method"]))
                scope[LIMITED_KEY] = grant is not None and grant.models is not None
            except GatewayError as error:
                response = _error_response(error)
                if scope["method"] == "POST" and (asked := find_dialect(path)):
                    response.headers.update(self._admission.refuse(asked[0].name, asked[1], headers, error))
                await response(scope, receive, send)
                return
        await self._app(scope, receive, send)


def _name_in(path: str, method: str) -> str | None:
    """Returns the model that a URL is about, exactly as its route will read it."""
    if path in _LISTINGS:
        return EVERY_MODEL
    if not (named := _MODEL_PATH.match(path)):
        return None
    asked = find_dialect(path) if method == "POST" else None
    return asked[1] if asked else named[1]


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

"""The console's routes: its files, and the pictures that only the gateway can make."""

import asyncio
from pathlib import Path

from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import BaseRoute, Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import Scope

from tensorgate import console
from tensorgate.console.pictures import show_file, show_tensor
from tensorgate.errors import BadRequest, NotFound, Overloaded, Unavailable, quote
from tensorgate.interface.image_input import ImageInput
from tensorgate.interface.interface import Interface
from tensorgate.protocols.dialects import receive_body
from tensorgate.protocols.http import json_response
from tensorgate.records import import_string
from tensorgate.runtime.gateway import Gateway
from tensorgate.runtime.processes.codec_pool import InterfaceRef
from tensorgate.server.access import Access

_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
)
_HEADERS = {
    "content-security-policy": _POLICY,
    "x-content-type-options": "nosniff",
    "cache-control": "no-cache",  # or an upgrade would mix old modules with new ones
}
_MAX_PICTURES_AT_ONCE = 16


class _Files(StaticFiles):
    async def get_response(self, path: str, scope: Scope) -> Response:
        response = await super().get_response(path, scope)
        response.headers.update(_HEADERS)
        return response


def console_routes(gateway: Gateway, access: Access) -> list[BaseRoute]:
    room = asyncio.Semaphore(_MAX_PICTURES_AT_ONCE)

    async def add_slash(request: Request) -> Response:
        return RedirectResponse("ui/")  # relative, since a proxy may have taken a prefix off

    async def picture(request: Request) -> Response:
        name, query = request.path_params["name"], request.query_params
        grant = access.check(request.headers, name)
        if grant and grant.rate and (refusal := grant.spend()):
            raise refusal
        gateway.find(name, query.get("version"))
        file = await receive_body(gateway, request)
        if room.locked():
            raise Overloaded("too many pictures are waiting to be drawn")
        async with room:
            if (key := query.get("input")) is None:
                shown = await gateway.codecs.ask(None, "run", import_string(show_file), file)
            else:
                ref = InterfaceRef(_interface(gateway, name, query.get("version"), key))
                shown = await gateway.codecs.ask(ref, "run_with", import_string(show_tensor), key, file)
        return json_response(shown)

    return [
        Route("/ui", add_slash),
        Route("/ui/models/{name}/picture", picture, methods=["POST"]),
        Mount("/ui", _Files(directory=Path(console.__file__).with_name("static"), html=True)),
    ]


def _interface(gateway: Gateway, name: str, number: str | None, key: str) -> Interface:
    if name in gateway.catalog.graphs:
        raise BadRequest(f"'{name}' has no steps of its own; ask for one of its models")
    model = gateway.catalog.models.get(name)
    if model is None or (loaded := model.versions.get(number or "", model.default).loaded) is None:
        raise Unavailable(f"model '{name}' is not loaded here")
    if not isinstance(loaded.dispatcher.interface.inputs.get(key), ImageInput):
        raise NotFound(f"model '{name}' has no image input {quote(key)}")
    return loaded.dispatcher.interface

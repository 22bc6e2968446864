"""The REST API's routes."""

from __future__ import annotations

import asyncio
from collections.abc import Mapping
from typing import Any

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from tensorgate.protocols.jsonvalues import dumps
from tensorgate.protocols.rest.predict import Exchange, Plan, check_body_size, plan_request
from tensorgate.protocols.rest.replies import JSON
from tensorgate.runtime.gateway import Gateway


def json_response(content: Any, ok: bool = True) -> Response:
    return Response(dumps(content), 200 if ok else 503, None if ok else {"retry-after": "1"}, JSON)


class _AwaitedExchange(Exchange):
    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.response: asyncio.Future[Response] = asyncio.get_running_loop().create_future()

    def send(self, status: int, headers: Mapping[str, str], body: bytes) -> None:
        if not self.response.done():
            self.response.set_result(Response(body, status, headers))

    def abandon(self, _: object = None) -> None:
        self.gone = True
        self.send(499, {}, b"")


def rest_routes(gateway: Gateway) -> list[Route]:
    async def predict(request: Request) -> Response:
        name, version = request.path_params["name"], request.path_params.get("version")
        plan = plan_request(
            gateway, name, version, request.scope["query_string"].decode("latin-1"), request.headers
        )
        chunks, size = [], 0
        async for chunk in request.stream():
            check_body_size(gateway, size := size + len(chunk))
            chunks.append(chunk)
        body, exchange = b"".join(chunks), _AwaitedExchange(plan)
        chunks.clear()
        # After the body, the only message left to receive is the disconnect.
        disconnect = asyncio.ensure_future(request.receive())
        disconnect.add_done_callback(exchange.abandon)
        try:
            plan.endpoint.submit(plan.reader, body, exchange)
            return await exchange.response
        finally:
            disconnect.cancel()

    async def list_models(request: Request) -> Response:
        return json_response({"models": [endpoint.describe() for endpoint in gateway.endpoints.values()]})

    async def show_model(request: Request) -> Response:
        return json_response(gateway.find(**request.path_params).describe())

    async def model_ready(request: Request) -> Response:
        endpoint = gateway.find(**request.path_params)
        return json_response({"name": endpoint.name, "ready": endpoint.ready}, endpoint.ready)

    async def live(request: Request) -> Response:
        return json_response({"live": True})

    async def ready(request: Request) -> Response:
        return json_response({"ready": gateway.ready}, gateway.ready)

    routes = [Route("/models", list_models), Route("/health/live", live), Route("/health/ready", ready)]
    for model in ("/models/{name}", "/models/{name}/versions/{version}"):
        routes += [
            Route(f"{model}/predict", predict, methods=["POST"]),
            Route(f"{model}/ready", model_ready),
            Route(model, show_model),
        ]
    return routes

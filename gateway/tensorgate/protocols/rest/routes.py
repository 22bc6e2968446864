"""The REST API's routes."""

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from tensorgate.protocols.http import json_response, status_for
from tensorgate.runtime.gateway import Gateway


def rest_routes(gateway: Gateway) -> list[Route]:
    async def list_models(request: Request) -> Response:
        return json_response(
            {"models": [endpoint.status().as_json() for endpoint in gateway.endpoints.values()]}
        )

    async def show_model(request: Request) -> Response:
        return json_response(status_for(request, gateway.find(**request.path_params)).as_json())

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
            Route(f"{model}/ready", model_ready),
            Route(model, show_model),
        ]
    return routes

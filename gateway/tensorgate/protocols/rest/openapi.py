"""The REST API's description, with each endpoint's own contract, and the config's schema."""

from collections.abc import Mapping
from importlib.metadata import version
from typing import Any

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from tensorgate.errors import Unavailable
from tensorgate.protocols.http import JSON, json_response
from tensorgate.protocols.rest import schemas
from tensorgate.protocols.rest.examples import example_request
from tensorgate.protocols.rest.replies import MEDIA_TYPES, NPZ
from tensorgate.protocols.rest.schemas import Schema, named
from tensorgate.runtime.gateway import Gateway
from tensorgate.runtime.status import EndpointStatus

_FAILURES = {
    "400": "The request does not fit",
    "401": "The key is missing or wrong",
    "403": "This key, host or origin is not allowed",
    "404": "No such model or version",
    "408": "The request was sent too slowly",
    "413": "The request is above a limit",
    "429": "This client must wait",
    "431": "The headers are above their limit",
    "500": "The model failed",
    "503": "The model is overloaded or not loaded",
    "504": "The deadline passed",
}
_PREDICT_PARAMETERS: dict[str, tuple[str, str, Schema]] = {
    "explain": ("query", "Add `normalized`: what was done to each input", {"type": "boolean"}),
    "outputs": ("query", "The outputs to return, with commas between them", {"type": "string"}),
    **{key: ("query", schema["description"], schema) for key, schema in schemas.VALUE_OPTIONS.items()},
    "Tensorgate-Deadline": ("header", "Give up after this long, such as 250ms", {"type": "string"}),
}


def openapi_routes(gateway: Gateway) -> list[Route]:
    async def description(request: Request) -> Response:
        return json_response(describe_api(gateway))

    async def example(request: Request) -> Response:
        status = gateway.find(**request.path_params).status()
        if status.contract is None:
            raise Unavailable(f"model '{status.name}' has not been loaded, so its inputs are not known")
        return json_response(example_request(status.contract))

    def config(request: Request) -> Response:  # slow enough to belong in a thread
        from tensorgate.config_schema import config_schema

        return json_response(config_schema(gateway.registry))

    return [
        Route("/openapi.json", description),
        Route("/models/{name}/example", example),
        Route("/config.schema.json", config),
    ]


def describe_api(gateway: Gateway) -> Schema:
    server = gateway.config.server
    paths: Schema = {}
    for endpoint in gateway.endpoints.values():
        paths |= _predict_paths(endpoint.status())
    paths |= _state_paths(list(gateway.endpoints))
    if server.admin_keys:
        paths |= _admin_paths(list(gateway.config.models))
    return {
        "openapi": "3.1.0",
        "info": {
            "title": "tensorgate",
            "version": version("tensorgate"),
            "description": "The models, routes and pipelines that this gateway serves now.",
        },
        "servers": [{"url": "."}],  # relative to this document, so it holds behind any proxy's prefix
        "security": [{"key": []}] if server.keys else [],
        "paths": paths,
        "components": {
            "schemas": schemas.SHARED,
            "parameters": {
                name: {"name": name, "in": place, "description": text, "schema": schema}
                for name, (place, text, schema) in _PREDICT_PARAMETERS.items()
            },
            "responses": {status: _reply(text, named("Error")) for status, text in _FAILURES.items()},
            "securitySchemes": {"key": {"type": "http", "scheme": "bearer"}},
        },
    }


def _predict_paths(status: EndpointStatus) -> Schema:
    name, kind, contract = status.name, status.kind, status.contract
    bodies: Schema = {JSON: {"schema": schemas.request(contract)}, NPZ: {}, "application/octet-stream": {}}
    if contract:
        short = contract.example
        example = {"value": short} if short else {"externalValue": f"models/{name}/example"}
        bodies[JSON]["examples"] = {"example": example}
        bodies["multipart/form-data"] = {"schema": schemas.form(contract)}
    answer = {media: {"schema": schemas.reply(contract)} if media == JSON else {} for media in MEDIA_TYPES}
    parameters = [named(parameter, "parameters") for parameter in _PREDICT_PARAMETERS]
    own = schemas.parameters(contract) if contract else {}
    parameters += [
        {"name": key, "in": "query", "schema": own[key]} for key in own if key not in _PREDICT_PARAMETERS
    ]
    operation = {
        "operationId": f"predict_{name}",
        "summary": f"Run the {kind} {name}",
        "tags": [f"{kind}s"],
        "parameters": parameters,
        "requestBody": {"required": True, "content": bodies},
        "responses": {"200": {"description": "The outputs", "content": answer}, **_failures(*_FAILURES)},
    }
    paths = {f"/models/{name}/predict": {"post": operation}}
    if status.versions and len(status.versions) > 1:
        pinned = {
            "operationId": f"version_predict_{name}",
            "summary": f"Run one version of {name}",
            "description": "The schemas are those of the version that answers by default.",
            "parameters": [_in_path("version", list(status.versions)), *parameters],
        }
        paths[f"/models/{name}/versions/{{version}}/predict"] = {"post": operation | pinned}
    return paths


def _state_paths(names: list[str]) -> Schema:
    def get(identifier: str, summary: str, replies: Mapping[str, Schema], **more: Any) -> Schema:
        operation = {"operationId": identifier, "summary": summary, "tags": ["state"], **more}
        return {"get": {**operation, "responses": replies}}

    def found(schema: Schema, *failures: str) -> Schema:
        return {"200": _reply("Found", schema), **_failures("401", "403", *failures)}

    def verdict(key: str) -> Schema:
        schema = schemas.record({key: {"type": "boolean"}})
        return {"200": _reply("Yes", schema), "503": _reply("No", schema)}

    one = {"parameters": [_in_path("name", names)]}
    listing = schemas.record({"models": {"type": "array", "items": named("Endpoint")}})
    readiness = verdict("ready") | _failures("401", "403", "404")
    return {
        "/models": get("list", "Everything that is served", found(listing)),
        "/models/{name}": get("show", "State and contract", found(named("Endpoint"), "404"), **one),
        "/models/{name}/example": get(
            "example", "A request that works", found({"type": "object"}, "404", "503"), **one
        ),
        "/models/{name}/ready": get("model_ready", "Whether it can answer now", readiness, **one),
        "/health/live": get("live", "Whether the gateway runs", verdict("live"), security=[]),
        "/health/ready": get("ready", "Whether every model can answer", verdict("ready"), security=[]),
    }


def _admin_paths(models: list[str]) -> Schema:
    def post(action: str, summary: str, replies: Schema, **more: Any) -> Schema:
        operation = {"operationId": action, "summary": summary, "tags": ["admin"], "security": [{"key": []}]}
        return {"post": {**operation, **more, "responses": replies | _failures("401", "403")}}

    faults = {"type": "array", "items": {"type": "string"}}
    outcome = schemas.record({"reloaded": {"type": "boolean"}, "faults": faults})
    reloaded = {"200": _reply("Reloaded", outcome), "503": _reply("There are faults", outcome)}
    managed = {"200": _reply("Done", named("Endpoint")), **_failures("400", "404", "503")}
    one = {"parameters": [_in_path("name", models)]}
    return {
        "/admin/reload": post("reload", "Read the config again", reloaded),
        "/admin/models/{name}/load": post("load", "Load a model, with any changes", managed, **one),
        "/admin/models/{name}/unload": post("unload", "Drain and unload a model", managed, **one),
    }


def _in_path(name: str, choices: list[str]) -> Schema:
    return {"name": name, "in": "path", "required": True, "schema": {"type": "string", "enum": choices}}


def _reply(description: str, schema: Schema) -> Schema:
    return {"description": description, "content": {JSON: {"schema": schema}}}


def _failures(*statuses: str) -> Schema:
    return {status: named(status, "responses") for status in statuses}

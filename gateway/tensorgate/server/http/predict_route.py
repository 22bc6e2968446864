"""Predict requests of every dialect, as an ASGI route."""

import asyncio

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from tensorgate.errors import BadRequest, ClientLeft, GatewayError, NotFound, without_paths
from tensorgate.extras import missing_extra
from tensorgate.plugin import JsonApi
from tensorgate.protocols.dialects import find_dialect, receive_body
from tensorgate.protocols.http import Dialect, Headers, HttpResponder, RequestPlan
from tensorgate.protocols.json_apis import dialect_of, find_api, name_in, only_fitting
from tensorgate.records import import_string
from tensorgate.runtime.processes.codec_pool import CodecPool
from tensorgate.server.admission import Admission

PADDLE_CPP_PATH = "/GeneralModelService/inference"


class _AsgiResponder(HttpResponder):
    def __init__(self, plan: RequestPlan, peer: tuple[str, int] | None, codecs: CodecPool) -> None:
        super().__init__(peer, codecs)
        self.plan, self.wire = plan, plan.wire
        self.begin(plan.recording)
        self.response: asyncio.Future[Response] = asyncio.get_running_loop().create_future()

    def send(self, status: int, headers: Headers, body: bytes) -> None:
        if not self.response.done():
            self.response.set_result(Response(body, status, headers))

    def abandon(self, _: object = None) -> None:
        self.gone = True
        self.send(ClientLeft.status, self.end(ClientLeft()), b"")


def predict_route(admission: Admission) -> Route:
    """Returns the route of predict requests. It matches every path, so it goes last."""
    gateway, access = admission.gateway, admission.access

    def bound_to(request: Request) -> str | None:
        port = (request.scope.get("server") or ("", 0))[1]
        return next((own.service for own in gateway.config.server.listeners if own.port == port), None)

    def resolve(request: Request, path: str) -> tuple[Dialect, str, str | None]:
        if path == PADDLE_CPP_PATH:  # its requests name no model
            if lacking := missing_extra("grpc", "Paddle Serving's C++ protocol"):
                raise NotFound(without_paths(lacking))
            from tensorgate.protocols.paddle.general import DIALECT

            return DIALECT, gateway.service_name(bound_to(request)), None
        if (found := find_dialect(path)) is None:
            raise HTTPException(404)
        return found

    async def predict(request: Request) -> Response:
        path = "/" + request.path_params["path"]
        if found := find_api(gateway, path):
            return await call_api(request, *found)
        dialect, name, version = resolve(request, path)
        if request.method != "POST":
            access.check(request.headers, name)
            known = dialect.name != "paddle" or name in gateway.endpoints
            raise HTTPException(405, headers={"allow": "POST"}) if known else HTTPException(404)
        return await admit(request, dialect, name, version)

    async def call_api(request: Request, api: type[JsonApi], name: str | None) -> Response:
        grant = access.check(request.headers, name)  # before the body is read
        if request.method != "POST":
            raise HTTPException(405, headers={"allow": "POST"})
        dialect, body, version = dialect_of(import_string(api)), None, ""
        try:
            if api.model_key and not name:
                if request.headers.get("content-encoding", "identity").lower() != "identity":
                    raise BadRequest(f"send a compressed body to /models/NAME{api.path}")
                body = await receive_body(gateway, request)
                name, _, version = (name_in(gateway, api, body) or "").partition("@")
            name = name or bound_to(request) or only_fitting(gateway, api, grant.models if grant else None)
        except GatewayError as error:
            return refusal(request, dialect, "", error)
        return await admit(request, dialect, name, version or None, body)

    async def admit(
        request: Request, dialect: Dialect, name: str, version: str | None, body: bytes | None = None
    ) -> Response:
        try:
            query = request.scope["query_string"].decode("latin-1")
            plan = admission.admit_http(dialect, name, version, query, request.headers)
            body = await receive_body(gateway, request) if body is None else body
            access.check_again(plan.key_name)
        except GatewayError as error:
            return refusal(request, dialect, name, error)
        return await _answer(request, plan, body, gateway.codecs)

    def refusal(request: Request, dialect: Dialect, name: str, error: GatewayError) -> Response:
        status, headers, body = dialect.write_error(error)
        counted = admission.refuse(dialect.name, name, request.headers, error)
        return Response(body, status, {**headers, **counted})

    return Route("/{path:path}", predict, methods=["POST", "GET", "PUT", "DELETE", "PATCH"])


async def _answer(request: Request, plan: RequestPlan, body: bytes, codecs: CodecPool) -> Response:
    responder = _AsgiResponder(plan, request.client, codecs)
    # After the body, the only message left to receive is the disconnect.
    disconnect = asyncio.ensure_future(request.receive())
    disconnect.add_done_callback(responder.abandon)
    try:
        plan.target.submit(plan.reader, body, responder)
        return await responder.response
    finally:
        disconnect.cancel()

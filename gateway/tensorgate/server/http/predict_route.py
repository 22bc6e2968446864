"""Predict requests of every dialect, as an ASGI route."""

import asyncio

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from tensorgate.errors import ClientLeft, GatewayError, NotFound, without_paths
from tensorgate.extras import missing_extra
from tensorgate.observe.request_record import refuse
from tensorgate.protocols.dialects import find_dialect, plan_request, receive_body
from tensorgate.protocols.http import Dialect, Headers, HttpResponder, RequestPlan
from tensorgate.runtime.gateway import Gateway
from tensorgate.runtime.processes.codec_pool import CodecPool
from tensorgate.server.access import Access

PADDLE_CPP_PATH = "/GeneralModelService/inference"


class _AwaitedExchange(HttpResponder):
    def __init__(self, plan: RequestPlan, peer: tuple[str, int] | None, codecs: CodecPool) -> None:
        super().__init__(peer, codecs)
        self.plan, self.writer = plan, plan.wire
        self.arrive(plan.watch)
        self.response: asyncio.Future[Response] = asyncio.get_running_loop().create_future()

    def send(self, status: int, headers: Headers, body: bytes) -> None:
        if not self.response.done():
            self.response.set_result(Response(body, status, headers))

    def abandon(self, _: object = None) -> None:
        self.gone = True
        self.send(ClientLeft.status, self.leave(ClientLeft()), b"")


def predict_route(gateway: Gateway, access: Access) -> Route:
    """It matches every path, so it goes last."""

    def resolve(request: Request) -> tuple[Dialect, str, str | None]:
        path = "/" + request.path_params["path"]
        if path == PADDLE_CPP_PATH:  # its requests name no model
            if lacking := missing_extra("grpc", "Paddle Serving's C++ protocol"):
                raise NotFound(without_paths(lacking))
            from tensorgate.protocols.paddle.general import DIALECT

            port = (request.scope.get("server") or ("", 0))[1]
            bound = {listener.port: listener.service for listener in gateway.config.server.listeners}
            return DIALECT, gateway.service_name(bound.get(port)), None
        if (found := find_dialect(path)) is None:
            raise HTTPException(404)
        return found

    async def predict(request: Request) -> Response:
        dialect, name, version = resolve(request)
        if request.method != "POST":
            access.check(request.headers, name)
            known = dialect.name != "paddle" or name in gateway.endpoints
            raise HTTPException(405, headers={"allow": "POST"}) if known else HTTPException(404)
        try:
            query = request.scope["query_string"].decode("latin-1")
            admission = access.admit(name, version, request.headers)
            plan = plan_request(gateway, name, admission, dialect, query, request.headers)
            return await _exchange(gateway, access, plan, request)
        except GatewayError as error:
            status, headers, body = dialect.write_error(error)
            watch = gateway.observer.watch(name, dialect.name, request.headers)
            return Response(body, status, {**headers, **refuse(watch, error)})

    return Route("/{path:path}", predict, methods=["POST", "GET", "PUT", "DELETE", "PATCH"])


async def _exchange(gateway: Gateway, access: Access, plan: RequestPlan, request: Request) -> Response:
    body = await receive_body(gateway, request)
    access.check_again(plan.key_name)
    exchange = _AwaitedExchange(plan, request.client, gateway.codecs)
    # After the body, the only message left to receive is the disconnect.
    disconnect = asyncio.ensure_future(request.receive())
    disconnect.add_done_callback(exchange.abandon)
    try:
        plan.target.submit(plan.reader, body, exchange)
        return await exchange.response
    finally:
        disconnect.cancel()

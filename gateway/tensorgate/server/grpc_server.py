"""The gRPC listeners."""

from __future__ import annotations

import asyncio
import inspect
from collections.abc import AsyncIterator, Callable, Sequence
from typing import Any

import grpc
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from tensorgate.errors import GatewayError, NotFound
from tensorgate.interface.reader import Reader
from tensorgate.protocols.paddle import grpc as paddle
from tensorgate.protocols.protobuf import POOL, Service
from tensorgate.protocols.v2 import grpc as v2
from tensorgate.runtime.calls import Answer, Form, as_gateway_error
from tensorgate.runtime.gateway import Gateway
from tensorgate.runtime.process import settle
from tensorgate.server.access import Access

_SERVICES = (v2.SERVICE, paddle.SERVICE)
_CODES = {
    400: grpc.StatusCode.INVALID_ARGUMENT,
    401: grpc.StatusCode.UNAUTHENTICATED,
    403: grpc.StatusCode.PERMISSION_DENIED,
    404: grpc.StatusCode.NOT_FOUND,
    413: grpc.StatusCode.RESOURCE_EXHAUSTED,
    429: grpc.StatusCode.RESOURCE_EXHAUSTED,
    503: grpc.StatusCode.UNAVAILABLE,
    504: grpc.StatusCode.DEADLINE_EXCEEDED,
}

POOL.AddSerializedFile(health_pb2.DESCRIPTOR.serialized_pb)


class _Call:
    """One call, as its handler's way into the gateway and as the core's caller."""

    def __init__(self, gateway: Gateway, access: Access, service: str | None, context: Any) -> None:
        self.gateway = gateway
        self.service = service
        self._access = access
        self._headers = {key: value for key, value in context.invocation_metadata() if isinstance(value, str)}
        self._reply: asyncio.Future[bytes]

    def admit(self, name: str | None) -> None:
        self._access.check(self._headers, name)

    async def manage(self, action: str, name: str, parameters: Sequence[str]) -> None:
        self._access.check_admin(self._headers)
        await self.gateway.manage(action, name, parameters)

    async def predict(
        self,
        name: str,
        version: str | None,
        reader: Reader,
        body: bytes,
        write: Callable[..., bytes],
        binary: bool,
    ) -> bytes:
        self.admit(None)
        self._write, self._binary = write, binary
        self._reply = (
            asyncio.get_running_loop().create_future()
        )  # cancelled with the call, at its deadline too
        self._access.gate(self.gateway.find(name, version), self._headers).submit(reader, body, self)
        return await self._reply

    @property
    def gone(self) -> bool:
        return self._reply.done()

    def resolve(self, answer: Answer, form: Form, row: int) -> None:
        facts = answer.facts(form) | ({} if self._binary else {"weight": 100})
        self.gateway.codecs.write(
            self._write, facts, answer.select(form, row), self._binary, settle(self._reply)
        )

    def reject(self, error: GatewayError) -> None:
        settle(self._reply)(error)


class _Health(health_pb2_grpc.HealthServicer):  # type: ignore[misc]
    """For the whole gateway, or for the model that is named as the service."""

    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway

    def _status(self, name: str) -> Any:
        is_whole = name in ("", *map(_full_name, _SERVICES))
        ready = self._gateway.ready if is_whole else self._gateway.find(name).ready
        return health_pb2.HealthCheckResponse(status="SERVING" if ready else "NOT_SERVING")

    async def Check(self, request: Any, context: Any) -> Any:
        try:
            return self._status(request.service)
        except NotFound:
            await context.abort(grpc.StatusCode.NOT_FOUND, "unknown service")

    async def Watch(self, request: Any, context: Any) -> AsyncIterator[Any]:
        last = None
        while True:
            if (status := await self.Check(request, context)) != last:
                yield (last := status)
            await asyncio.sleep(1)


def _full_name(service: Service) -> str:
    return f"{service.package.name}.{service.name}"


async def start_grpc(gateway: Gateway, access: Access, port: int, service: str | None) -> tuple[Any, int]:
    """A running server, and its port. Raises `RuntimeError` if the port cannot be had."""
    config = gateway.config.server
    limit = min(int(config.max_body), 2**31 - 1)
    server = grpc.aio.server(options=[("grpc.max_receive_message_length", limit), ("grpc.so_reuseport", 0)])

    async def abort(context: Any, error: Exception) -> None:
        failure = as_gateway_error(error)
        await context.abort(_CODES.get(failure.status, grpc.StatusCode.INTERNAL), failure.message)

    def method(handler: Any) -> Any:
        async def unary(body: bytes, context: Any) -> Any:
            try:
                return await handler(_Call(gateway, access, service, context), body)
            except Exception as error:
                await abort(context, error)

        async def streaming(bodies: Any, context: Any) -> AsyncIterator[bytes]:
            try:
                async for reply in handler(_Call(gateway, access, service, context), bodies):
                    yield reply
            except GatewayError as error:
                await abort(context, error)

        if inspect.isasyncgenfunction(handler):
            return grpc.stream_stream_rpc_method_handler(streaming)
        return grpc.unary_unary_rpc_method_handler(unary)

    for offered in _SERVICES:
        methods = {name: method(handler) for name, handler in offered.handlers.items()}
        server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(_full_name(offered), methods)])
    health_pb2_grpc.add_HealthServicer_to_server(_Health(gateway), server)
    reflection.enable_server_reflection([*map(_full_name, _SERVICES), "grpc.health.v1.Health"], server, POOL)
    address = f"[{config.host}]:{port}" if ":" in config.host else f"{config.host}:{port}"
    if config.tls:
        credentials = grpc.ssl_server_credentials([config.tls.read_pair()])
        port = server.add_secure_port(address, credentials)
    else:
        port = server.add_insecure_port(address)
    await server.start()
    return server, port

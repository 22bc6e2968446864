"""The gRPC listeners."""

import asyncio
import inspect
import os
import sys
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from typing import Any

import grpc
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from tensorgate.errors import GatewayError, NotFound
from tensorgate.formats.protobuf import POOL
from tensorgate.limits import MAX_HEAD_BYTES
from tensorgate.protocols.grpc import Service
from tensorgate.protocols.paddle import grpc as paddle
from tensorgate.protocols.v2 import grpc as v2
from tensorgate.runtime.calls import as_gateway_error
from tensorgate.runtime.gateway import Gateway
from tensorgate.server.access import Access
from tensorgate.server.grpc_call import GrpcCall, Port

_SERVICES = (v2.SERVICE, paddle.SERVICE)
_MAX_CALLS_ON_A_CONNECTION = 1024
_CODES = {
    400: grpc.StatusCode.INVALID_ARGUMENT,
    401: grpc.StatusCode.UNAUTHENTICATED,
    403: grpc.StatusCode.PERMISSION_DENIED,
    404: grpc.StatusCode.NOT_FOUND,
    408: grpc.StatusCode.DEADLINE_EXCEEDED,
    413: grpc.StatusCode.RESOURCE_EXHAUSTED,
    429: grpc.StatusCode.RESOURCE_EXHAUSTED,
    503: grpc.StatusCode.UNAVAILABLE,
    504: grpc.StatusCode.DEADLINE_EXCEEDED,
}

POOL.AddSerializedFile(health_pb2.DESCRIPTOR.serialized_pb)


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


@contextmanager
def _new_threads_wait_their_turn() -> Iterator[None]:
    """A call passes through three threads, and a fifth is lost if each pushes another off its core."""
    if sys.platform != "linux" or os.sched_getscheduler(0) != os.SCHED_OTHER:
        yield
        return
    os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))  # a new thread takes its maker's policy
    try:
        yield
    finally:
        os.sched_setscheduler(0, os.SCHED_OTHER, os.sched_param(0))


def _full_name(service: Service) -> str:
    return f"{service.package.name}.{service.name}"


async def start_grpc(gateway: Gateway, access: Access, port: int, service: str | None) -> tuple[Any, int]:
    """A running server, and its port. Raises `RuntimeError` if the port cannot be had."""
    config = gateway.config.server
    options = {
        "grpc.max_receive_message_length": min(int(config.max_body), 2**31 - 1),
        "grpc.max_metadata_size": MAX_HEAD_BYTES,
        "grpc.absolute_max_metadata_size": MAX_HEAD_BYTES,
        "grpc.max_allowed_incoming_connections": config.max_connections,
        "grpc.max_concurrent_streams": _MAX_CALLS_ON_A_CONNECTION,
        "grpc.server_handshake_timeout_ms": int(config.read_timeout * 1000),
        "grpc.so_reuseport": 0,
        "grpc.enable_channelz": 0,
    }
    with _new_threads_wait_their_turn():
        server = grpc.aio.server(options=list(options.items()))
    shared = Port(gateway, access, service)
    pacer = shared.pacer

    async def abort(context: Any, error: Exception) -> None:
        failure = as_gateway_error(error)
        await context.abort(_CODES.get(failure.status, grpc.StatusCode.INTERNAL), failure.message)

    def method(handler: Any) -> Any:
        async def unary(bodies: Any, context: Any) -> Any:
            call = GrpcCall(shared, context)
            pacer.unanswered += 1
            try:
                return await handler(call, await call.receive())
            except Exception as error:
                await abort(context, error)
            finally:
                pacer.unanswered -= 1
                if call.started:
                    call.abandon()

        async def streaming(bodies: Any, context: Any) -> AsyncIterator[bytes]:
            call = GrpcCall(shared, context)
            try:
                async for reply in handler(call, bodies):
                    yield reply
            except GatewayError as error:
                await abort(context, error)
            finally:
                call.abandon()

        if inspect.isasyncgenfunction(handler):
            return grpc.stream_stream_rpc_method_handler(streaming)
        # On the wire this is the same as a unary method, whose message grpcio would await for ever.
        return grpc.stream_unary_rpc_method_handler(unary)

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
    with _new_threads_wait_their_turn():
        await server.start()
    return server, port

"""The gRPC listeners."""

import asyncio
import inspect
from collections.abc import AsyncIterator, Callable
from typing import Any

import grpc
from google.protobuf.message import DecodeError
from grpc_health.v1 import health_pb2
from grpc_reflection.v1alpha import reflection, reflection_pb2

from tensorgate.errors import BadRequest, GatewayError, Unauthorized
from tensorgate.formats.protobuf import POOL
from tensorgate.limits import MAX_HEAD_BYTES
from tensorgate.protocols.grpc import Service
from tensorgate.protocols.paddle import grpc as paddle
from tensorgate.protocols.v2 import grpc as v2
from tensorgate.runtime.gateway import Gateway
from tensorgate.runtime.requests import as_gateway_error
from tensorgate.server.access import Access
from tensorgate.server.grpc.call import GrpcCall, Port
from tensorgate.server.grpc.messages import MessageReceiver

_SERVICES = (v2.SERVICE, paddle.SERVICE)
_HEALTH = "grpc.health.v1.Health"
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


async def _health(call: GrpcCall) -> Callable[[], bytes]:
    """Returns what gives the status of the gateway, or of the model that the message names as its service.

    A probe has no key, so its message is not read. It learns the gateway's status, and no model's name.
    """
    try:
        call.check_key()
    except Unauthorized:
        name = ""
    else:
        name = _parse(health_pb2.HealthCheckRequest, await call.receive()).service

    def status() -> bytes:
        if name in ("", *map(_full_name, _SERVICES)):
            ready = call.gateway.ready
        else:
            call.admit(name)
            ready = call.gateway.find(name).ready
        reply = health_pb2.HealthCheckResponse(status="SERVING" if ready else "NOT_SERVING")
        return bytes(reply.SerializeToString())

    return status


async def _check_health(call: GrpcCall, _: bytes) -> bytes:
    return (await _health(call))()


async def _watch_health(call: GrpcCall, _: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    status, last = await _health(call), None
    while True:
        if (found := status()) != last:
            yield (last := found)
        await asyncio.sleep(1)


async def _reflect(call: GrpcCall, bodies: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    servicer = reflection.aio.ReflectionServicer([*map(_full_name, _SERVICES), _HEALTH], POOL)
    requests = (_parse(reflection_pb2.ServerReflectionRequest, body) async for body in bodies)
    async for reply in servicer.ServerReflectionInfo(requests, None):
        yield reply.SerializeToString()


def _parse(kind: Any, body: bytes) -> Any:
    try:
        if len(body) <= MAX_HEAD_BYTES:
            return kind.FromString(body)
    except DecodeError:
        pass
    raise BadRequest(f"the body is not a {kind.__name__} message")


def _status_of(error: Exception) -> tuple[Any, str]:
    failure = as_gateway_error(error)
    error.__traceback__ = None  # its frames hold the message, and the call's future holds it
    return _CODES.get(failure.status, grpc.StatusCode.INTERNAL), failure.message


def _full_name(service: Service) -> str:
    return f"{service.package.name}.{service.name}"


async def start_grpc(
    gateway: Gateway, access: Access, receiver: MessageReceiver, port: int, service: str | None
) -> tuple[Any, int]:
    """Starts a server and returns it with its port, or raises `RuntimeError` if the port is taken."""
    config = gateway.config.server
    options = {
        "grpc.max_receive_message_length": min(int(config.max_body), 2**31 - 1),
        "grpc.max_metadata_size": MAX_HEAD_BYTES,
        "grpc.absolute_max_metadata_size": MAX_HEAD_BYTES,
        "grpc.max_allowed_incoming_connections": config.max_connections,
        "grpc.max_concurrent_streams": _MAX_CALLS_ON_A_CONNECTION,
        "grpc.server_handshake_timeout_ms": int(config.read_timeout * 1000),
        "grpc.per_message_decompression": 0,  # the receiver does it, within limits
        "grpc.so_reuseport": 0,
        "grpc.enable_channelz": 0,
    }
    server = grpc.aio.server(options=list(options.items()))
    shared = Port(gateway, access, receiver, service)
    coalescer = shared.coalescer

    def method(handler: Any, needs_key: bool = True, protocol: str | None = None) -> Any:
        async def unary(bodies: Any, context: Any) -> Any:
            call = GrpcCall(shared, context)
            coalescer.unanswered += 1
            try:
                if not needs_key:
                    return await handler(call, b"")
                call.check_key(protocol)
                return await handler(call, await call.receive())
            except Exception as error:
                status = _status_of(error)
            finally:
                coalescer.unanswered -= 1
                if call.started:
                    call.abandon()
            # Not while handling the error: grpcio would keep it, and with it the message, until a collection.
            return await context.abort(*status)

        async def streaming(bodies: Any, context: Any) -> AsyncIterator[bytes]:
            call = GrpcCall(shared, context)
            try:
                if needs_key:
                    call.check_key(protocol)
                async for reply in handler(call, call.messages()):
                    yield reply
            except GatewayError as error:
                status = _status_of(error)
            else:
                return
            finally:
                call.abandon()
            await context.abort(*status)

        if inspect.isasyncgenfunction(handler):
            return grpc.stream_stream_rpc_method_handler(streaming)
        # On the wire this is the same as a unary method, whose message grpcio would await for ever.
        return grpc.stream_unary_rpc_method_handler(unary)

    services = {
        _full_name(offered): {
            name: method(handler, name not in offered.keyless, offered.predicting.get(name))
            for name, handler in offered.handlers.items()
        }
        for offered in _SERVICES
    }
    services[_HEALTH] = {"Check": method(_check_health, False), "Watch": method(_watch_health, False)}
    services[reflection.SERVICE_NAME] = {"ServerReflectionInfo": method(_reflect)}
    server.add_generic_rpc_handlers(
        [grpc.method_handlers_generic_handler(*entry) for entry in services.items()]
    )
    address = f"[{config.host}]:{port}" if ":" in config.host else f"{config.host}:{port}"
    if config.tls:
        credentials = grpc.ssl_server_credentials([config.tls.read_pair()])
        port = server.add_secure_port(address, credentials)
    else:
        port = server.add_insecure_port(address)
    await server.start()
    return server, port

"""One gRPC call, as its handler's way into the gateway and as the core's caller."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from copy import copy
from typing import Any

from tensorgate.errors import BadRequest, ClientLeft, GatewayError
from tensorgate.observe.request_record import RecordingOptions, refuse
from tensorgate.protocols.grpc import Method
from tensorgate.protocols.responder import Responder
from tensorgate.runtime.gateway import Gateway
from tensorgate.runtime.requests import Admission
from tensorgate.server.access import Access
from tensorgate.server.grpc.coalescer import CallCoalescer
from tensorgate.server.grpc.messages import MessageReceiver
from tensorgate.server.header_cache import HeaderCache


class Port:
    """What the calls on one port share."""

    def __init__(
        self, gateway: Gateway, access: Access, receiver: MessageReceiver, service: str | None
    ) -> None:
        self.gateway = gateway
        self.access = access
        self.service = service
        self.coalescer = CallCoalescer()
        self.create_future = asyncio.get_running_loop().create_future
        self.admitted = HeaderCache[tuple[Admission, RecordingOptions]](gateway)
        self.with_keys = HeaderCache[None](gateway)
        self.receiver = receiver


class GrpcCall(Responder):
    def __init__(self, port: Port, context: Any) -> None:
        super().__init__(port.gateway.codecs)
        self.gateway = port.gateway
        self.service = port.service
        self._port = port
        self._context = context
        self._metadata = context.invocation_metadata()

    @property
    def _headers(self) -> dict[str, str]:
        return {key: value for key, value in self._metadata if isinstance(value, str)}

    def check_key(self, protocol: str | None = None) -> None:
        """Comes before any message is read. With a `protocol`, a refusal counts as a predict request's."""
        if self._metadata not in self._port.with_keys:
            headers = self._headers
            try:
                self._port.access.check(headers)
            except GatewayError as error:
                if protocol:
                    self._tell(refuse(self.gateway.observer.watch("", protocol, headers), error))
                raise
            self._port.with_keys.keep(self._metadata, headers, None)

    async def receive(self) -> bytes:
        if (body := await self._port.receiver.receive(self._context)) is None:
            raise BadRequest("the call has no message")
        return body

    async def messages(self) -> AsyncIterator[bytes]:
        while (body := await self._port.receiver.receive(self._context, is_stream=True)) is not None:
            yield body
            self.check_key()

    def admit(self, name: str | None) -> None:
        self._port.access.check(self._headers, name)

    async def manage(self, action: str, name: str, parameters: Sequence[str]) -> None:
        self._port.access.check_admin(self._headers)
        await self.gateway.manage(action, name, parameters)

    def predict(self, name: str, version: str | None, method: Method, body: bytes) -> asyncio.Future[bytes]:
        asked = (self._metadata, name, version, method.protocol)
        admission, watch = self._port.admitted.get(asked) or self._admit_anew(asked, name, version, method)
        self.writer, self._key_name = method, admission.key_name
        self._reply: asyncio.Future[bytes] = self._port.create_future()  # cancelled with the call
        self.arrive(watch)
        self._port.coalescer.submit(admission.target, method.reader, body, self)
        return self._reply

    def _admit_anew(
        self, asked: Any, name: str, version: str | None, method: Method
    ) -> tuple[Admission, RecordingOptions]:
        headers = self._headers
        watch = self.gateway.observer.watch(name, method.protocol, headers)
        try:
            found = self._port.access.admit(name, version, headers), watch
        except GatewayError as error:
            self._tell(refuse(watch, error))
            raise
        return self._port.admitted.keep(asked, headers, found)

    @property
    def gone(self) -> bool:
        return self._reply.done()

    @property
    def client(self) -> str:
        address, _, port = self._context.peer().partition(":")[2].rpartition(":")
        return f"{self._key_name or address}:{port}"

    def reject(self, error: GatewayError) -> None:
        if not self.gone:
            self._tell(self.leave(error))
            # One error may be many calls', and raising it adds to its traceback.
            self._reply.set_exception(copy(error))

    def abandon(self) -> None:
        self.leave(ClientLeft())

    def send_written(self, reply: bytes) -> None:
        if not self._reply.done():
            self._tell(self.leave())
            self._reply.set_result(reply)

    send_plain = send_written

    def _tell(self, headers: dict[str, str]) -> None:
        self._context.set_trailing_metadata(tuple(headers.items()))

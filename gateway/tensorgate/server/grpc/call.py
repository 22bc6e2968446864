"""One gRPC call, which is its handler's way into the gateway and its request's `ReplyTo`."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from copy import copy
from typing import Any

from tensorgate.errors import BadRequest, ClientLeft, GatewayError
from tensorgate.protocols.responder import Responder, WireFormat
from tensorgate.runtime.gateway import Gateway
from tensorgate.server.access import Access
from tensorgate.server.admission import Admission, Admitted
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
        self.admission = Admission(gateway, access)
        self.service = service
        self.coalescer = CallCoalescer()
        self.create_future = asyncio.get_running_loop().create_future
        self.admitted = HeaderCache[Admitted](gateway)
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
        """Checks the key before any message is read. With a `protocol`, a refusal is counted under it."""
        if self._metadata not in self._port.with_keys:
            headers = self._headers
            try:
                self._port.access.check(headers)
            except GatewayError as error:
                if protocol:
                    self._tell(self._port.admission.refuse(protocol, "", headers, error))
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

    def predict(
        self, name: str, version: str | None, protocol: str, wire: WireFormat, body: bytes
    ) -> asyncio.Future[bytes]:
        port, asked = self._port, (self._metadata, name, version, protocol)
        if (admitted := port.admitted.get(asked)) is None:
            headers = self._headers
            try:
                admitted = port.admitted.keep(
                    asked, headers, port.admission.admit(protocol, name, version, headers)
                )
            except GatewayError as error:
                self._tell(port.admission.refuse(protocol, name, headers, error))
                raise
        self.wire, self._key_name = wire, admitted.key_name
        self._reply: asyncio.Future[bytes] = port.create_future()  # cancelled with the call
        self.begin(admitted.recording)
        port.coalescer.submit(admitted.target, wire.reader, body, self)
        return self._reply

    @property
    def gone(self) -> bool:
        return self._reply.done()

    @property
    def client(self) -> str:
        address, _, port = self._context.peer().partition(":")[2].rpartition(":")
        return f"{self._key_name or address}:{port}"

    def reject(self, error: GatewayError) -> None:
        if not self.gone:
            self._tell(self.end(error))
            # One error may be many calls', and raising it adds to its traceback.
            self._reply.set_exception(copy(error))

    def abandon(self) -> None:
        self.end(ClientLeft())

    def send_written(self, reply: bytes) -> None:
        if not self._reply.done():
            self._tell(self.end())
            self._reply.set_result(reply)

    send_plain = send_written

    def _tell(self, headers: dict[str, str]) -> None:
        self._context.set_trailing_metadata(tuple(headers.items()))

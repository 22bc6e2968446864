"""One gRPC call, as its handler's way into the gateway and as the core's caller."""

import asyncio
from collections.abc import Sequence
from copy import copy
from time import monotonic
from typing import Any

from tensorgate.errors import BadRequest, ClientLeft, GatewayError, TooSlow
from tensorgate.observe.visits import Watch, refuse
from tensorgate.protocols.grpc import Method
from tensorgate.protocols.replier import Replier
from tensorgate.runtime.calls import Admission
from tensorgate.runtime.gateway import Gateway
from tensorgate.server.access import Access
from tensorgate.server.meanings import Meanings
from tensorgate.server.pacer import Pacer

# grpcio shows nothing of a message until all of it has come, so a large one on a slow line needs this long.
_TIMEOUTS_FOR_A_MESSAGE = 4


class Port:
    """What the calls on one port share."""

    def __init__(self, gateway: Gateway, access: Access, service: str | None) -> None:
        self.gateway = gateway
        self.access = access
        self.service = service
        self.pacer = Pacer()
        self.create_future = asyncio.get_running_loop().create_future
        self.admitted = Meanings[tuple[Admission, Watch]](gateway)
        self.receiving: dict[asyncio.Task[Any], float] = {}
        """The calls that wait for their message, and since when."""
        self._timer: asyncio.TimerHandle | None = None

    def patrol(self) -> None:
        if self._timer is None:
            self._timer = asyncio.get_running_loop().call_later(1, self._end_slow_calls)

    def _end_slow_calls(self) -> None:
        before = monotonic() - _TIMEOUTS_FOR_A_MESSAGE * self.gateway.config.server.read_timeout
        for task in [task for task, since in self.receiving.items() if since < before]:
            del self.receiving[task]
            task.cancel()
        self._timer = None
        if self.receiving:
            self.patrol()


class GrpcCall(Replier):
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

    async def receive(self) -> bytes:
        task, receiving = asyncio.current_task(), self._port.receiving
        assert task is not None
        receiving[task] = monotonic()
        self._port.patrol()
        try:
            body = await self._context.read()
        except asyncio.CancelledError:
            if task in receiving:
                raise
            limit = f"{_TIMEOUTS_FOR_A_MESSAGE} times `server.read_timeout`"
            raise TooSlow(f"the message did not arrive within the limit, {limit}") from None
        finally:
            receiving.pop(task, None)
        if not isinstance(body, bytes):
            raise BadRequest("the call has no message")
        return body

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
        self._port.pacer.submit(admission.target, method.reader, body, self)
        return self._reply

    def _admit_anew(
        self, asked: Any, name: str, version: str | None, method: Method
    ) -> tuple[Admission, Watch]:
        headers = self._headers
        watch = self.gateway.observer.watch(name, method.protocol, headers)
        try:
            self.admit(None)
            found = self._port.access.gate(self.gateway.find(name, version), headers), watch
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

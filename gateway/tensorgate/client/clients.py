"""`Client` and `AsyncClient`."""

import asyncio
import os
import socket
import ssl
import time
from collections import deque
from collections.abc import AsyncIterator, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any

import orjson

from tensorgate.client.messages import Outputs, read_reply, write_request
from tensorgate.client.transport import Address, Reply, Unreachable, retry_delay
from tensorgate.errors import GatewayError, TimedOut
from tensorgate.formats.v2_tensors import HEADER_LENGTH

_READ_BYTES = 1 << 18
_MAX_JOINED_BYTES = 1 << 16


class _Base:
    def __init__(
        self,
        url: str = "http://127.0.0.1:8000",
        *,
        key: str | None = None,
        timeout: float = 120,
        retries: int = 3,
        headers: Mapping[str, str] = {},
        tls: ssl.SSLContext | None = None,
    ) -> None:
        """Makes a client. A try has `timeout`, and is repeated after a broken connection, 429, 502 or 503."""
        self._address = Address(url, key, headers, tls)
        self._timeout = timeout
        self._retries = retries
        self._idle: deque[Any] = deque()
        self._pid = os.getpid()

    def _infer_request(
        self,
        name: str,
        inputs: Any,
        outputs: Sequence[str] | None,
        version: str | int | None,
        parameters: Mapping[str, Any],
    ) -> list[bytes]:
        length, pieces = write_request(inputs, outputs, parameters)
        size, pinned = sum(map(len, pieces)), () if version is None else ("versions", str(version))
        fields = {"content_length": size, HEADER_LENGTH: length}
        head = self._address.head("POST", "v2", "models", name, *pinned, "infer", **fields)
        return [head, *pieces] if size > _MAX_JOINED_BYTES else [b"".join([head, *pieces])]

    def _take_idle(self) -> Any:
        if self._pid != os.getpid():  # after a fork, the parent still reads from these
            self._pid, self._idle = os.getpid(), deque()
        with suppress(IndexError):
            return self._idle.pop()

    def _pause_after(self, outcome: Reply | BaseException, attempt: int) -> float:
        """Raises unless another try is due."""
        if isinstance(outcome, TimeoutError):
            raise TimedOut(f"no reply within {self._timeout:g} s") from None
        reply = outcome if isinstance(outcome, Reply) else None
        if attempt >= self._retries or (delay := retry_delay(reply, attempt)) is None:
            raise reply.error() if reply else Unreachable(f"no reply from {self._address.url}: {outcome}")
        return delay


def _outputs(reply: Reply) -> Outputs:
    return read_reply(int(reply.headers[HEADER_LENGTH.encode()]), reply.body)


class Client(_Base):
    """A client for a gateway. Any number of threads may share it: each call has its own connection."""

    def predict(
        self,
        name: str,
        inputs: Any,
        *,
        outputs: Sequence[str] | None = None,
        version: str | int | None = None,
        parameters: Mapping[str, Any] = {},
    ) -> Outputs:
        """Runs a model. `inputs` maps names to values, or is the value of the model's only input.

        A value is an array, a list, a `Path`, a file's bytes, a PIL image or text, or a list of them.
        A JSON input takes a list of dicts, one for each row.
        """
        return _outputs(self._request(self._infer_request(name, inputs, outputs, version, parameters)))

    def describe(self, name: str) -> Any:
        return orjson.loads(self._request([self._address.head("GET", "models", name)]).body)

    def map(
        self,
        name: str,
        inputs: Iterable[Any],
        *,
        concurrency: int = 16,
        return_errors: bool = False,
        **options: Any,
    ) -> Iterator[Outputs | Exception]:
        """Yields `predict` for each item, in order. With `return_errors`, a failed item yields its error."""
        with ThreadPoolExecutor(concurrency) as pool:
            pending: deque[Future[Outputs]] = deque()
            for item in inputs:
                pending.append(pool.submit(self.predict, name, item, **options))
                if len(pending) > 2 * concurrency:
                    yield _result(pending.popleft(), return_errors)
            while pending:
                yield _result(pending.popleft(), return_errors)

    def close(self) -> None:
        while connection := self._take_idle():
            connection.close()

    def __enter__(self) -> Client:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def __del__(self) -> None:
        if hasattr(self, "_idle"):
            self.close()

    def _request(self, pieces: list[bytes]) -> Reply:
        attempt = 0
        while True:
            outcome: Reply | OSError
            reused = self._take_idle()
            try:
                outcome = self._exchange(reused or self._connect(), pieces)
                if outcome.status == 200:
                    return outcome
            except OSError as error:
                if reused and isinstance(error, ConnectionError):  # the server closed it while it was idle
                    self.close()
                    continue
                outcome = error
            time.sleep(self._pause_after(outcome, attempt))
            attempt += 1

    def _connect(self) -> socket.socket:
        address = self._address
        connection = socket.create_connection((address.host, address.port), self._timeout)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return (
            address.tls.wrap_socket(connection, server_hostname=address.host) if address.tls else connection
        )

    def _exchange(self, connection: socket.socket, pieces: list[bytes]) -> Reply:
        reply = Reply()
        try:
            with suppress(BrokenPipeError, ConnectionResetError):  # a refusal may be waiting
                for piece in pieces:
                    connection.sendall(piece)
            while not reply.complete:
                reply.feed(connection.recv(_READ_BYTES if reply.body else 16384))
        finally:
            self._idle.append(connection) if reply.reusable else connection.close()
        return reply


def _result(future: Future[Outputs] | asyncio.Future[Outputs], return_errors: bool) -> Outputs | Exception:
    error = future.exception()
    return error if return_errors and isinstance(error, GatewayError | OSError) else future.result()


class AsyncClient(_Base):
    """`Client` for asyncio. One object serves one event loop."""

    async def predict(
        self,
        name: str,
        inputs: Any,
        *,
        outputs: Sequence[str] | None = None,
        version: str | int | None = None,
        parameters: Mapping[str, Any] = {},
    ) -> Outputs:
        return _outputs(await self._request(self._infer_request(name, inputs, outputs, version, parameters)))

    async def describe(self, name: str) -> Any:
        return orjson.loads((await self._request([self._address.head("GET", "models", name)])).body)

    async def map(
        self,
        name: str,
        inputs: Iterable[Any],
        *,
        concurrency: int = 16,
        return_errors: bool = False,
        **options: Any,
    ) -> AsyncIterator[Outputs | Exception]:
        pending: deque[asyncio.Task[Outputs]] = deque()

        async def oldest() -> Outputs | Exception:
            await asyncio.wait([pending[0]])
            return _result(pending.popleft(), return_errors)

        try:
            for item in inputs:
                pending.append(asyncio.create_task(self.predict(name, item, **options)))
                if len(pending) == concurrency:
                    yield await oldest()
            while pending:
                yield await oldest()
        finally:
            for task in pending:
                task.cancel()

    async def close(self) -> None:
        while streams := self._take_idle():
            streams[1].close()

    async def __aenter__(self) -> AsyncClient:
        return self

    async def __aexit__(self, *error: object) -> None:
        await self.close()

    async def _request(self, pieces: list[bytes]) -> Reply:
        attempt = 0
        while True:
            outcome: Reply | Exception
            reused = self._take_idle()
            try:
                outcome = await asyncio.wait_for(self._exchange(reused, pieces), self._timeout)
                if outcome.status == 200:
                    return outcome
            except (TimeoutError, OSError) as error:
                if reused and isinstance(error, ConnectionError):
                    await self.close()
                    continue
                outcome = error
            await asyncio.sleep(self._pause_after(outcome, attempt))
            attempt += 1

    async def _exchange(self, streams: Any, pieces: list[bytes]) -> Reply:
        address, reply = self._address, Reply()
        reader, writer = streams or await asyncio.open_connection(address.host, address.port, ssl=address.tls)
        try:
            writer.writelines(pieces)
            while not reply.complete:
                reply.feed(await reader.read(_READ_BYTES))
        finally:
            self._idle.append((reader, writer)) if reply.reusable else writer.close()
        return reply

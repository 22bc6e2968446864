"""A gateway inside another program, called without HTTP."""

import asyncio
from collections.abc import Coroutine, Sequence
from typing import Any

import uvloop

from tensorgate.config.document import Document
from tensorgate.errors import Unavailable
from tensorgate.interface.description import Contract
from tensorgate.interface.reader import ARRAYS, Reader
from tensorgate.runtime.config_source import ConfigSource
from tensorgate.runtime.gateway import Gateway
from tensorgate.runtime.requests import FutureReply
from tensorgate.runtime.status import EndpointStatus
from tensorgate.tensors.dtypes import Tensors


class Embedded:
    """A gateway as a context manager. Its event loop runs only during calls, which come from one thread."""

    def __init__(self, document: Document) -> None:
        self.gateway = Gateway(ConfigSource(lambda: document))

    def __enter__(self) -> Embedded:
        self._loop = uvloop.new_event_loop()
        try:
            self._run(self.gateway.load())
            if faults := self.gateway.faults():
                raise faults
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *error: object) -> None:
        self._run(self.gateway.close())
        self._loop.close()

    def status(self, name: str) -> EndpointStatus:
        return self.gateway.find(name).status()

    def contract(self, name: str) -> Contract:
        if (contract := self.status(name).contract) is None:
            raise Unavailable(f"model '{name}' has not been loaded")
        return contract

    def predict(self, name: str, body: Any, reader: Reader = ARRAYS) -> Tensors:
        return self.predict_together(name, [body], reader)[0]

    def predict_together(self, name: str, bodies: Sequence[Any], reader: Reader = ARRAYS) -> list[Tensors]:
        async def call() -> list[Tensors]:
            replies = [FutureReply() for _ in bodies]
            for body, reply in zip(bodies, replies, strict=True):
                self.gateway.find(name).submit(reader, body, reply)
            return await asyncio.gather(*(reply.future for reply in replies))

        return self._run(call())

    def _run[T](self, work: Coroutine[Any, Any, T]) -> T:
        return self._loop.run_until_complete(work)

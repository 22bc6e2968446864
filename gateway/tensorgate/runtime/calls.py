"""What passes between a protocol and the core. Nothing here costs a task or a lock per request."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from tensorgate.contract.dtypes import Tensors, total_bytes
from tensorgate.errors import GatewayError
from tensorgate.interface.reader import Reader


@dataclass(slots=True, eq=False)
class Form:
    """Everything about a prepared request but its values. Requests that look alike share one."""

    names: tuple[str, ...]
    key: Hashable
    """Requests with equal keys can run together. For a body that is still unread, this is its `Reader`."""
    rows: int
    size: int
    outputs: Sequence[str]
    notes: Mapping[str, list[str]]
    extras: Any = None

    @classmethod
    def of(
        cls, tensors: Tensors, outputs: Sequence[str], notes: Mapping[str, list[str]], extras: Any = None
    ) -> Form:
        arrays = tensors.values()
        first = next(iter(arrays))
        key = tuple([array.shape[1:] for array in arrays])
        rows = len(first) if first.ndim else 1
        return cls(tuple(tensors), key, rows, sum(map(total_bytes, arrays)), outputs, notes, extras)


@dataclass(slots=True, eq=False)
class Answer:
    """The outputs of one run, for every request that was in it."""

    model: str
    version: str
    tensors: Tensors
    requests: int = 1
    alike: bool = False
    """Several requests, each of one row and all of one form."""
    memo: Any = None
    """A protocol that encodes all the rows at once may keep them here."""

    def facts(self, form: Form) -> dict[str, Any]:
        return {"model": self.model, "version": self.version, "notes": form.notes, "extras": form.extras}

    def select(self, form: Form, row: int) -> Tensors:
        if self.requests == 1:
            return {name: self.tensors[name] for name in form.outputs}
        return {name: self.tensors[name][row : row + form.rows] for name in form.outputs}


class Caller(Protocol):
    """Gets exactly one of `resolve` and `reject`, unless it has gone."""

    @property
    def gone(self) -> bool: ...

    def resolve(self, answer: Answer, form: Form, row: int) -> None: ...

    def reject(self, error: GatewayError) -> None: ...


@dataclass(slots=True, eq=False)
class Job:
    caller: Caller
    form: Form
    arrays: Sequence[Any]
    """A tensor for each of the form's names, or the unread body."""


class Target(Protocol):
    """Whatever takes requests."""

    def submit(self, reader: Reader, body: Any, caller: Caller) -> None: ...


class Endpoint(Target, Protocol):
    """Whatever answers under a name."""

    name: str

    @property
    def ready(self) -> bool: ...

    @property
    def backlogged(self) -> bool: ...

    def for_headers(self, headers: Mapping[str, str]) -> Target: ...

    def describe(self) -> dict[str, Any]: ...


class Waiter:
    """A caller for code that would rather await its outputs."""

    def __init__(self) -> None:
        self.future: asyncio.Future[Tensors] = asyncio.get_running_loop().create_future()

    @property
    def gone(self) -> bool:
        return self.future.done()

    def resolve(self, answer: Answer, form: Form, row: int) -> None:
        if not self.gone:
            self.future.set_result(answer.select(form, row))

    def reject(self, error: GatewayError) -> None:
        if not self.gone:
            self.future.set_exception(error)


def as_gateway_error(error: Exception) -> GatewayError:
    if isinstance(error, GatewayError):
        return error
    logging.getLogger(__name__).error("unexpected failure", exc_info=error)
    return GatewayError("the gateway failed on this request; its log has the details")

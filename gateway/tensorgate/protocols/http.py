"""A predict request over HTTP, in any dialect. The ASGI route and the short lane are transports onto this."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from tensorgate.contract.dtypes import Tensors
from tensorgate.errors import GatewayError
from tensorgate.interface.reader import Reader
from tensorgate.protocols.jsonvalues import dumps
from tensorgate.runtime.calls import Answer, Form, Target
from tensorgate.runtime.codecs import Codecs

JSON = "application/json"

Headers = Mapping[str, str]
Reply = tuple[Headers, bytes]
Facts = dict[str, Any]
"""The `model` and `version` that answered, the `notes` and `extras` of the request, and its options."""

_ERROR_HEADERS = {401: {"www-authenticate": "Bearer"}, 429: {"retry-after": "1"}, 503: {"retry-after": "1"}}


def write_error(error: GatewayError) -> tuple[int, Headers, bytes]:
    message = error.message
    while len(body := dumps({"error": message, "code": error.code})) >= 1000:  # escapes make text longer
        message = message[:-100]
    return error.status, {"content-type": JSON, **_ERROR_HEADERS.get(error.status, {})}, body


@dataclass(frozen=True, slots=True)
class Wire:
    """How a request is read and answered, as its query and headers say."""

    reader: Reader
    write: Callable[[Facts, Tensors], Reply]
    """A module-level function, since a large reply is written in a codec worker."""
    options: Mapping[str, Any]
    is_binary: Callable[[Facts], bool] = lambda facts: False
    write_rows: Callable[[Answer, Form], list[bytes] | tuple[()]] | None = None
    """Writes the JSON for every one-row request of a batch at once, if that is quick."""


@dataclass(frozen=True)
class Dialect:
    name: str
    path: re.Pattern[str]
    """With the groups `name` and `version`."""
    negotiate: Callable[[str, Headers], Wire]
    write_error: Callable[[GatewayError], tuple[int, Headers, bytes]] = write_error


@dataclass(frozen=True, slots=True)
class Plan:
    """All that a request's head decides. It holds for every request with the same head."""

    target: Target
    reader: Reader
    wire: Wire
    dialect: Dialect
    codecs: Codecs


class Exchange:
    """One request, as the core's caller. A transport supplies the two ways to send."""

    plan: Plan
    gone = False

    def send_json(self, body: bytes) -> None:
        self.send(200, {"content-type": JSON}, body)

    def send(self, status: int, headers: Headers, body: bytes) -> None:
        raise NotImplementedError

    def resolve(self, answer: Answer, form: Form, row: int) -> None:
        wire = self.plan.wire
        if answer.alike and wire.write_rows:
            if answer.memo is None:
                answer.memo = wire.write_rows(answer, form)
            if answer.memo:
                self.send_json(answer.memo[row])
                return
        if not self.gone:
            facts = {**answer.facts(form), **wire.options}
            self.plan.codecs.write(
                wire.write, facts, answer.select(form, row), wire.is_binary(facts), self._written
            )

    def reject(self, error: GatewayError) -> None:
        self.send(*self.plan.dialect.write_error(error))

    def _written(self, reply: Reply | GatewayError) -> None:
        if isinstance(reply, GatewayError):
            self.reject(reply)
        elif reply[0]:
            self.send(200, *reply)
        else:
            self.send_json(reply[1])

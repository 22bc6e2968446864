"""Every failure that a client or an operator can be told about."""

from __future__ import annotations

import difflib
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import ClassVar

from tensorgate.records import Record

MAX_MESSAGE_BYTES = 700

Key = tuple[str | int, ...]


class GatewayError(Exception):
    """A failure whose message is safe to send to a client."""

    status: ClassVar[int] = 500
    code: ClassVar[str] = "internal"
    _by_code: ClassVar[dict[str, type[GatewayError]]] = {}

    def __init_subclass__(cls) -> None:
        cls._by_code.setdefault(cls.code, cls)

    @classmethod
    def from_code(cls, code: str, message: str) -> GatewayError:
        return cls._by_code.get(code, GatewayError)(message)

    def within(self, context: str) -> GatewayError:
        """Returns the same error, with the input or stage that it belongs to in front."""
        return type(self)(f"{context}: {self}")

    @property
    def message(self) -> str:
        if not (text := str(self)[:MAX_MESSAGE_BYTES]).isprintable():
            text = "".join(c if c.isprintable() else "?" for c in text)
        return text.encode()[:MAX_MESSAGE_BYTES].decode(errors="ignore")


@dataclass
class Refusal(Record):
    """A `GatewayError` on its way from one process to another."""

    code: str
    message: str

    @classmethod
    def of(cls, error: GatewayError) -> Refusal:
        return cls(error.code, error.message)

    def as_error(self) -> GatewayError:
        return GatewayError.from_code(self.code, self.message)


class BadInput(GatewayError):
    """The request does not fit. A model or a step may raise this to refuse one."""

    status = 400
    code = "bad_input"


class BadRequest(BadInput):
    code = "bad_request"


class BadShape(BadInput):
    code = "bad_shape"


class SeveralPages(BadShape):
    """A file is a document of several pages, which are not decoded together."""


class BadValue(BadInput):
    code = "bad_value"


class BadImage(BadInput):
    code = "bad_image"


class MissingInput(BadInput):
    code = "missing_input"


class UnknownInput(BadInput):
    code = "unknown_input"


class UnknownOutput(BadInput):
    code = "unknown_output"


class Unauthorized(GatewayError):
    status = 401
    code = "unauthorized"


class Forbidden(GatewayError):
    status = 403
    code = "forbidden"


class NotFound(GatewayError):
    status = 404
    code = "not_found"


class MethodNotAllowed(GatewayError):
    status = 405
    code = "method_not_allowed"


class TooSlow(GatewayError):
    status = 408
    code = "too_slow"


class TooLarge(GatewayError):
    status = 413
    code = "too_large"


class OutOfMemory(TooLarge):
    def __init__(
        self, message: str = "the gateway has too little memory for this request; send less at once"
    ) -> None:
        super().__init__(message)


class RateLimited(GatewayError):
    status = 429
    code = "rate_limited"


class HeadTooLarge(GatewayError):
    status = 431
    code = "head_too_large"


class ClientLeft(GatewayError):
    """The client has gone. This is only ever counted, since no one is there to be told."""

    status = 499
    code = "client_left"

    def __init__(self, message: str = "the client left, or its deadline passed, before the answer") -> None:
        super().__init__(message)


class ModelFailed(GatewayError):
    """The model, or one of its steps, raised an exception."""

    code = "model_failed"


class Declined(ModelFailed):
    """The model raised on a made-up input at load. No client is told this."""

    code = "declined"


class RowsMixed(ModelFailed):
    """A batch's outputs are not its requests' own, row by row. No client is told this code."""

    code = "rows_mixed"


class WorkerDied(GatewayError):
    code = "worker_died"


class Unavailable(GatewayError):
    status = 503
    code = "model_not_ready"


class Overloaded(Unavailable):
    code = "overloaded"


class TimedOut(GatewayError):
    status = 504
    code = "timed_out"


class LoadError(Exception):
    """A model cannot be served. The message is for the operator: the cause, then the remedy.

    `key` is the setting at fault, below the model's own entry in the config.
    """

    def __init__(self, message: str, key: Iterable[str | int] = ()) -> None:
        super().__init__(message)
        self.key: Key = tuple(key)


def quote(text: object) -> str:
    """Returns a client's word as it may appear in a message: quoted and short."""
    word = str(text)
    return repr(word if len(word) <= 40 else word[:40] + "...")


def suggest(word: object, choices: Iterable[str]) -> str:
    """Returns the nearest valid spelling of `word`, or else what there is to choose from."""
    names = {name.lower(): name for name in choices}
    if near := difflib.get_close_matches(str(word)[:100].lower(), names, n=1):
        return f"did you mean '{names[near[0]]}'?"
    shown = list(names.values())
    return (
        "choose from: " + ", ".join(shown[:24]) + (", ..." if shown[24:] else "")
        if shown
        else "there are none"
    )


def without_paths(text: str) -> str:
    """Cuts each absolute path in `text` down to its last part."""
    return re.sub(r"(?<![\w:/.])/(?:[^\s/'\"]+/)+", "", text)


def summarize(error: BaseException) -> str:
    """Returns an exception in one line, for the operator."""
    return f"{type(error).__name__}: " + str(error).strip().partition("\n")[0][:300]

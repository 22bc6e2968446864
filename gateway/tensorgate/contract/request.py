"""What arrived, once a protocol has taken its wire form off."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from tensorgate.records import Record


@dataclass(frozen=True)
class Page(Record):
    """One page of a document, as the value of an image input. No wire format can make one."""

    file: bytes | str
    """The document, or the path at which the gateway shares it."""
    index: int
    is_pdf: bool


@dataclass(frozen=True)
class TokenIds:
    """Texts that a client has tokenized, as the value of a text input."""

    rows: list[list[int]]


@dataclass(slots=True)
class Value:
    """One input as the client sent it, with whatever the client said about it."""

    data: Any
    """An array, a number, a string, the bytes of a file, or nested lists of these."""
    shape: tuple[int, ...] | None = None
    dtype: str | None = None
    layout: str | None = None
    color: str | None = None
    raw: bool = False
    """This is the model's finished tensor: skip the input's steps."""
    by_row: bool = False
    """Its first axis lists the samples, wherever the model has its batch axis."""


@dataclass(slots=True)
class Request:
    inputs: dict[str, Value]
    outputs: Sequence[str] | None = None
    numbers_at: tuple[int, int] | None = None
    """Where the only input's JSON array lies in the body, if nothing else in it varies with the values."""
    extras: Any = None
    """JSON that the protocol needs again for its reply."""
    parameters: Mapping[str, Any] | None = None

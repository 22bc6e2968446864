"""What crosses between an ingress and a model's replica.

Ray pickles these objects, which are ours. What a client sent is bytes inside them, and is never unpickled.
"""

import pkgutil
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

from tensorgate.errors import Refusal
from tensorgate.interface.prepared import RequestMeta
from tensorgate.interface.reader import ARRAYS, Reader
from tensorgate.records import import_string
from tensorgate.runtime.requests import BatchResult
from tensorgate.runtime.status import EndpointStatus
from tensorgate.tuning import INLINE_BODY_BYTES


class PlainReader(NamedTuple):
    """A `Reader` as plain data, with what it says that one body costs."""

    read: str
    options: tuple[tuple[str, str], ...]
    cost: int

    @classmethod
    def of(cls, reader: Reader, body: Any) -> PlainReader:
        # Rounded up to a power of two, as the limits on a cost are, so that like bodies share a reader.
        cost = 1 << (max(reader.cost(body), INLINE_BODY_BYTES) - 1).bit_length()
        return cls(import_string(reader.read), tuple(reader.options.items()), cost)


@lru_cache(maxsize=1024)
def reader_for(plain: PlainReader) -> Reader:
    """Returns the same reader each time, since only bodies of one reader are read together."""
    read = pkgutil.resolve_name(plain.read)
    size = ARRAYS.size if read is ARRAYS.read else len
    return Reader(read, dict(plain.options), lambda body: plain.cost, size)


class Forwarded(NamedTuple):
    version: str | None
    reader: PlainReader
    body: Any
    client: str


Outcome = tuple[BatchResult, RequestMeta] | Refusal


@dataclass(frozen=True)
class Report:
    """What one replica says of itself."""

    replica: str
    node: str
    default: str
    versions: dict[str, EndpointStatus]
    ready: set[str]
    """The versions that would answer a request."""
    memory: dict[str, int]
    """What each version's workers hold."""

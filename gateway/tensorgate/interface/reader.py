"""How a protocol hands a body to the core, which decides where it is read."""

from __future__ import annotations

import pkgutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from time import perf_counter
from typing import Any

from tensorgate.contract.request import Request, Value
from tensorgate.errors import OutOfMemory
from tensorgate.interface.interface import Interface
from tensorgate.interface.prepared import Prepared
from tensorgate.tensors.dtypes import Tensors, tensor_bytes
from tensorgate.tuning import BINARY_DISCOUNT

_function_named = cache(pkgutil.resolve_name)


@dataclass(frozen=True, slots=True, eq=False)
class Reader:
    """How the bodies of one wire format are turned into requests."""

    read: Callable[[Any, Mapping[str, str], Interface], Request]
    """A module-level function of the body, `options` and the interface. It may be run in a codec worker."""
    options: Mapping[str, str]
    cost: Callable[[Any], int] = len
    """How much work reading a body is, in bytes of JSON."""
    size: Callable[[Any], int] = len
    trickles: bool = False
    """Its transport hands requests over one at a time, however many are waiting."""


def read_request(
    read: Callable[..., Request] | str, options: Mapping[str, str], body: Any, interface: Interface
) -> Request:
    """Parses a body. A large one is a view until now, so that its copy is still in the CPU's cache."""
    function: Callable[..., Request] = _function_named(read) if isinstance(read, str) else read
    return function(bytes(body) if type(body) is memoryview else body, options, interface)


def prepare_body(
    read: Callable[..., Request] | str, options: Mapping[str, str], body: Any, interface: Interface
) -> tuple[Request, Prepared]:
    """Decodes a body into the model's tensors. Every process that decodes one does so through this."""
    started = perf_counter()
    try:
        request = read_request(read, options, body, interface)
        parsed = perf_counter()
        prepared = interface.prepare(request)
    except MemoryError:
        raise OutOfMemory from None
    prepared.meta.parse_seconds, prepared.meta.steps_seconds = parsed - started, perf_counter() - parsed
    return request, prepared


def read_arrays(body: Tensors, options: Mapping[str, str], interface: Interface) -> Request:
    return Request({name: Value(array) for name, array in body.items()})


ARRAYS = Reader(read_arrays, {}, lambda body: tensor_bytes(body) // BINARY_DISCOUNT, tensor_bytes)
"""The reader for code that holds arrays already, such as a pipeline."""

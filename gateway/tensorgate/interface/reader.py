"""How a protocol hands a body to the core, which decides where it is read."""

from __future__ import annotations

import json
import pkgutil
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from time import perf_counter
from typing import Any

from tensorgate.contract.request import Request, Value
from tensorgate.errors import BadRequest, OutOfMemory, quote
from tensorgate.interface.interface import Interface
from tensorgate.interface.prepared import Prepared
from tensorgate.tensors.dtypes import Tensors, tensor_bytes
from tensorgate.tuning import BINARY_DISCOUNT

PARAMETERS = "parameters"
"""The option of a reader that holds, as JSON, the parameters that came beside the body."""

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

    @property
    def group(self) -> Hashable:
        """What the readers of bodies that may share a batch have in common: all but their parameters."""
        return self.read, *(option for option in self.options.items() if option[0] != PARAMETERS)

    def with_parameters(self, parameters: Mapping[str, Any]) -> Reader:
        return _with_parameters(self, json.dumps(parameters)) if parameters else self


@lru_cache(maxsize=1024)
def _with_parameters(reader: Reader, parameters: str) -> Reader:
    return replace(reader, options={**reader.options, PARAMETERS: parameters})


def read_request(
    read: Callable[..., Request] | str, options: Mapping[str, str], body: Any, interface: Interface
) -> Request:
    """Parses a body. A large one is a view until now, so that its copy is still in the CPU's cache."""
    function: Callable[..., Request] = _function_named(read) if isinstance(read, str) else read
    request = function(bytes(body) if type(body) is memoryview else body, options, interface)
    if PARAMETERS in options:
        given, sent = json.loads(options[PARAMETERS]), request.parameters or {}
        for name in (name for name in given if sent.get(name, given[name]) != given[name]):
            raise BadRequest(f"the parameter {quote(name)} is in both the URL and the body")
        request.parameters = {**given, **sent}
    return request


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
    outputs = json.loads(options["outputs"]) if "outputs" in options else None
    return Request({name: Value(array) for name, array in body.items()}, outputs)


ARRAYS = Reader(read_arrays, {}, lambda body: tensor_bytes(body) // BINARY_DISCOUNT, tensor_bytes)
"""The reader for code that holds arrays already, such as a pipeline."""


def arrays_asking_for(outputs: Sequence[str]) -> Reader:
    return replace(ARRAYS, options={"outputs": json.dumps(outputs)})

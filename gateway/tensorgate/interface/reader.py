"""How a protocol hands a body to the core, which decides where it is read."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from tensorgate.contract.request import Request
from tensorgate.interface.interface import Interface


@dataclass(frozen=True, slots=True, eq=False)
class Reader:
    read: Callable[[Any, Mapping[str, str], Interface], Request]
    """A module-level function of the body, `options` and the interface. It may be run in a codec worker."""
    options: Mapping[str, str]
    cost: Callable[[Any], int] = len
    """How much work reading a body is, in bytes of JSON."""
    size: Callable[[Any], int] = len

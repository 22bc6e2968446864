"""Reading, in one go, JSON bodies that differ from an earlier one only in their numbers.

Clients send the same envelope again and again. Once the general path has accepted a body, any body with
the same text around its array, and the same brackets and commas inside, has the same reading. All such
bodies of one turn of the event loop are parsed as one document and pass `check_values` as one array. If
that fails for any reason, each goes down the general path, which alone words the errors.
"""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import repeat

import numpy as np

from tensorgate.contract.dtypes import cast
from tensorgate.contract.jsontext import PARSE_ERRORS, parse_numbers
from tensorgate.contract.normalize import check_values
from tensorgate.contract.request import Request
from tensorgate.contract.shapes import fit
from tensorgate.contract.spec import TensorSpec
from tensorgate.errors import BadInput
from tensorgate.interface.inputs import TensorInput
from tensorgate.interface.interface import Interface
from tensorgate.interface.reader import Reader
from tensorgate.runtime.calls import Caller, Form, Job

_NUMBER_TEXT = b"0123456789.+-eE \t\r\n"
_MAX_PATTERNS = 64


@dataclass(slots=True)
class _Pattern:
    reader: Reader
    head: bytes
    tail: bytes
    numbers: slice
    spec: TensorSpec
    stated_dtype: str | None
    shape: tuple[int, ...]
    form: Form
    bodies: list[bytes] = field(default_factory=list)
    callers: list[Caller] = field(default_factory=list)


class Lookalikes:
    def __init__(
        self,
        interface: Interface,
        enqueue: Callable[[list[Job]], None],
        read_alone: Callable[[Reader, bytes, Caller], None],
    ) -> None:
        self.patterns: dict[bytes, _Pattern] = {}
        self._interface = interface
        self._enqueue = enqueue
        self._read_alone = read_alone
        self._call_soon = asyncio.get_running_loop().call_soon

    def take(self, reader: Reader, body: bytes, caller: Caller) -> bool:
        pattern = self.patterns.get(body.translate(None, _NUMBER_TEXT))
        if (
            pattern is None
            or pattern.reader is not reader
            or not body.startswith(pattern.head)
            or not body.endswith(pattern.tail)
        ):
            return False
        if not pattern.bodies:
            self._call_soon(self._read_together, pattern)
        pattern.bodies.append(body)
        pattern.callers.append(caller)
        return True

    def learn(self, reader: Reader, body: bytes, request: Request, job: Job) -> None:
        """Remembers a body that became `job`, if its values were only cast and reshaped on the way."""
        if request.numbers_at is None or len(job.arrays) > 1:
            return
        (entry,), (value,) = self._interface.inputs.values(), request.inputs.values()
        spec = entry.tensors[0]
        if not isinstance(entry, TensorInput) or entry.chain or spec.ragged or spec.dtype == "bytes":
            return
        if not isinstance(value.data, np.ndarray) or not job.arrays[0].ndim:
            return
        if fit(spec, value.data.shape if value.shape is None else value.shape, value.layout).moves_elements:
            return
        if len(self.patterns) == _MAX_PATTERNS:
            self.patterns.clear()
        start, stop = request.numbers_at
        numbers = slice(start, stop - len(body))
        self.patterns[body.translate(None, _NUMBER_TEXT)] = _Pattern(
            reader, body[:start], body[stop:], numbers, spec, value.dtype, job.arrays[0].shape, job.form
        )

    def _read_together(self, pattern: _Pattern) -> None:
        bodies, callers, numbers = pattern.bodies, pattern.callers, pattern.numbers
        pattern.bodies, pattern.callers = [], []
        try:
            text = b"[%b]" % b",".join([body[numbers] for body in bodies])
            values = parse_numbers(text, self._interface.takes_integers)
            if pattern.stated_dtype is not None:
                values = cast(values, pattern.stated_dtype)
            # The commas allow no body more values than the pattern has, so the total proves each one's count.
            stacked = check_values(pattern.spec, values).reshape(len(bodies), *pattern.shape)
        except (BadInput, *PARSE_ERRORS):
            for body, caller in zip(bodies, callers, strict=True):
                self._read_alone(pattern.reader, body, caller)
        else:
            self._enqueue(list(map(Job, callers, repeat(pattern.form), zip(stacked))))

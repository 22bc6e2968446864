"""Reading, in one go, bodies that differ from an earlier one only in their numbers.

Clients send the same envelope again and again. Once the general path has accepted a body, any body that
fits its pattern has the same reading. All such bodies of one turn of the event loop become one array,
which passes `check_values` once. If that fails for any reason, each goes down the general path, which
alone words the errors.
"""

import asyncio
from collections.abc import Callable
from itertools import count, repeat
from time import perf_counter
from typing import Any

import numpy as np

from tensorgate.contract.jsontext import PARSE_ERRORS
from tensorgate.contract.normalize import check_values
from tensorgate.contract.request import Request
from tensorgate.contract.shapes import fit
from tensorgate.errors import BadInput
from tensorgate.interface.inputs import TensorInput
from tensorgate.interface.interface import Interface
from tensorgate.interface.reader import Reader
from tensorgate.observe.spans import DecodeTimes
from tensorgate.runtime.dispatch.body_templates import NUMBER_TEXT, BinaryTemplate, JsonTemplate, Pattern
from tensorgate.runtime.processes.codec_pool import INLINE_BYTES
from tensorgate.runtime.requests import Job, ReplyTo

_MAX_PATTERNS = 64
_CROWD = 4
_WORTH_A_RUN = 26


class BulkDecoder:
    def __init__(
        self,
        interface: Interface,
        enqueue: Callable[[list[Job]], None],
        read_alone: Callable[[Reader, bytes, ReplyTo], None],
    ) -> None:
        self._patterns: dict[bytes | int, Pattern] = {}
        """JSON by what is left of it without its numbers, and raw bodies by their length."""
        self._interface = interface
        self._enqueue = enqueue
        self._read_alone = read_alone
        self._call_soon = asyncio.get_running_loop().call_soon
        self._has_raw = False
        self._last_heads: dict[int, bytes] = {}

    def submit(self, reader: Reader, body: Any, reply_to: ReplyTo) -> None:
        if type(body) is bytes and len(body) <= INLINE_BYTES and (patterns := self._patterns):
            pattern = patterns.get(len(body)) if self._has_raw else None
            if pattern is None or pattern.reader is not reader:
                pattern = patterns.get(body.translate(None, NUMBER_TEXT))
            if (
                pattern is not None
                and pattern.reader is reader
                and body.startswith(pattern.head)
                and body.endswith(pattern.tail)
            ):
                if not pattern.bodies:
                    self._call_soon(self._read_together, pattern)
                pattern.bodies.append(body)
                pattern.recipients.append(reply_to)
                return
        self._read_alone(reader, body, reply_to)

    def learn(self, reader: Reader, body: bytes, request: Request, job: Job) -> None:
        """Remembers a body that became `job`, if its values were only cast and reshaped on the way."""
        if len(body) > INLINE_BYTES or len(job.arrays) > 1 or len(self._interface.inputs) > 1:
            return
        (entry,), (value,) = self._interface.inputs.values(), request.inputs.values()
        spec, data = entry.tensors[0], value.data
        if not isinstance(entry, TensorInput) or entry.chain or spec.ragged or spec.dtype == "bytes":
            return
        if not isinstance(data, np.ndarray) or not job.arrays[0].ndim:
            return
        if request.numbers_at is None and not self._repeats(body, data.nbytes):
            return
        if fit(spec, data.shape if value.shape is None else value.shape, value.layout).moves_elements:
            return
        if len(self._patterns) == _MAX_PATTERNS:
            self._patterns.clear()
        if request.numbers_at is not None:
            self._patterns[body.translate(None, NUMBER_TEXT)] = JsonTemplate(
                reader, body, request.numbers_at, value.dtype, self._interface.takes_integers, spec, job
            )
        elif pattern := BinaryTemplate.prove(reader, body, request, self._interface, spec, job):
            self._patterns[len(body)], self._has_raw = pattern, True

    def _repeats(self, body: bytes, size: int) -> bool:
        """A proof costs another reading, which an envelope with a new id each time would never repay."""
        if len(self._last_heads) == _MAX_PATTERNS:
            self._last_heads.clear()
        before, head = self._last_heads.get(len(body)), body[:-size]
        self._last_heads[len(body)] = head
        return bool(head) and head == before

    def _read_together(self, pattern: Pattern, before: int = _CROWD - 1) -> None:
        # A run costs as much as several small requests, so a crowd gets further turns while it grows.
        if before < len(pattern.bodies) < _WORTH_A_RUN:
            self._call_soon(self._read_together, pattern, len(pattern.bodies))
            return
        bodies, recipients, started = pattern.bodies, pattern.recipients, perf_counter()
        pattern.bodies, pattern.recipients = [], []
        try:
            stacked = check_values(pattern.spec, pattern.values(bodies)).reshape(len(bodies), *pattern.shape)
        except (BadInput, *PARSE_ERRORS):
            for body, reply_to in zip(bodies, recipients, strict=True):
                self._read_alone(pattern.reader, body, reply_to)
        else:
            pattern.form.reading = DecodeTimes((perf_counter() - started) / len(bodies))
            self._enqueue(list(map(Job, recipients, repeat(pattern.form), repeat(stacked), count())))

"""Decoding, in one go, bodies that differ from an earlier one only in their numbers.

Clients send the same envelope again and again. Once the general path has accepted a body, any body that
fits its template has the same reading. All such bodies of one turn of the event loop become one array,
which passes `check_values` once. If that fails for any reason, each goes down the general path, which
alone words the errors.
"""

import asyncio
from collections.abc import Callable
from itertools import count, repeat
from time import perf_counter
from typing import Any

import numpy as np

from tensorgate import tuning
from tensorgate.contract.jsontext import PARSE_ERRORS
from tensorgate.contract.normalize import check_values
from tensorgate.contract.request import Request
from tensorgate.contract.shapes import fit
from tensorgate.errors import BadInput
from tensorgate.interface.inputs import TensorInput
from tensorgate.interface.interface import Interface
from tensorgate.interface.reader import Reader
from tensorgate.runtime.dispatch.body_templates import NUMBER_TEXT, BinaryTemplate, BodyTemplate, JsonTemplate
from tensorgate.runtime.dispatch.jobs import TensorJob
from tensorgate.runtime.requests import ReplyTo
from tensorgate.tuning import INLINE_BODY_BYTES

_MAX_TEMPLATES = 64


class BulkDecoder:
    """Collects the bodies that fit a template, and decodes them when the event loop's turn ends."""

    def __init__(
        self,
        interface: Interface,
        enqueue: Callable[[list[TensorJob]], None],
        decode_alone: Callable[[Reader, bytes, ReplyTo], None],
    ) -> None:
        self._templates: dict[bytes | int, BodyTemplate] = {}
        """JSON is found by what is left of it without its numbers, and a binary body by its length."""
        self._interface = interface
        self._enqueue = enqueue
        self._decode_alone = decode_alone
        self._call_soon = asyncio.get_running_loop().call_soon
        self._has_raw = False
        self._last_heads: dict[int, bytes] = {}

    def accepts(self, reader: Reader, body: Any, reply_to: ReplyTo) -> bool:
        """Takes over a body that fits a template, and returns whether it did."""
        if type(body) is not bytes or len(body) > INLINE_BODY_BYTES or not (templates := self._templates):
            return False
        template = templates.get(len(body)) if self._has_raw else None
        if template is None or template.reader is not reader:
            template = templates.get(body.translate(None, NUMBER_TEXT))
            if template is None or template.reader is not reader:
                return False
        if not (body.startswith(template.head) and body.endswith(template.tail)):
            return False
        if not template.bodies:
            self._call_soon(self._decode_together, template)
        template.bodies.append(body)
        template.recipients.append(reply_to)
        return True

    def learn(self, reader: Reader, body: bytes, request: Request, job: TensorJob) -> None:
        """Remembers a body that became `job`, if its values were only cast and reshaped on the way."""
        if (
            len(body) > INLINE_BODY_BYTES
            or len(job.values) != 1
            or job.meta.runs_alone
            or len(request.inputs) != 1
        ):
            return
        (value,), entry = request.inputs.values(), self._interface.inputs[next(iter(job.meta.notes))]
        spec, data = entry.tensors[0], value.data
        if (
            not isinstance(entry, TensorInput)
            or entry.chain
            or spec.ragged
            or spec.batch_from
            or spec.dtype == "bytes"
        ):
            return
        if not isinstance(data, np.ndarray) or not (data.size and job.values[spec.name].ndim):
            return
        if request.numbers_at is None and not self._repeats(body, data.nbytes):
            return
        if fit(
            spec, data.shape if value.shape is None else value.shape, value.layout, value.by_row
        ).moves_elements:
            return
        if len(self._templates) == _MAX_TEMPLATES:
            self._templates.clear()
        if request.numbers_at is not None:
            self._templates[body.translate(None, NUMBER_TEXT)] = JsonTemplate(
                reader, body, request.numbers_at, value.dtype, self._interface.takes_integers, spec, job
            )
        elif template := BinaryTemplate.prove(reader, body, request, self._interface, spec, job):
            self._templates[len(body)], self._has_raw = template, True

    def _repeats(self, body: bytes, size: int) -> bool:
        """Whether the last body of this length had this head. A new id each time would not repay a proof."""
        if len(self._last_heads) == _MAX_TEMPLATES:
            self._last_heads.clear()
        before, head = self._last_heads.get(len(body)), body[:-size]
        self._last_heads[len(body)] = head
        return bool(head) and head == before

    def _decode_together(self, template: BodyTemplate, before: int = tuning.CROWD - 1) -> None:
        if before < len(template.bodies) < tuning.WORTH_A_RUN:
            self._call_soon(self._decode_together, template, len(template.bodies))
            return
        bodies, recipients, started = template.bodies, template.recipients, perf_counter()
        template.bodies, template.recipients = [], []
        try:
            block = check_values(template.spec, template.values(bodies)).reshape(len(bodies), *template.shape)
        except (BadInput, *PARSE_ERRORS):
            for body, reply_to in zip(bodies, recipients, strict=True):
                self._decode_alone(template.reader, body, reply_to)
        else:
            meta = template.meta
            meta.parse_seconds, meta.steps_seconds = (perf_counter() - started) / len(bodies), 0
            shared = map(repeat, (*template.job_fields, {template.spec.name: block}))
            self._enqueue(list(map(TensorJob, recipients, *shared, count())))

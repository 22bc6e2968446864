"""A loaded model's path for a request: read and prepare it, queue it, finish its outputs, answer."""

from __future__ import annotations

import logging
from functools import partial
from typing import Any

import numpy as np

from tensorgate.contract.dtypes import Tensors, total_bytes
from tensorgate.errors import GatewayError, ModelFailed, Overloaded
from tensorgate.interface.interface import Interface, Prepared
from tensorgate.interface.reader import Reader
from tensorgate.runtime.batcher import Batcher, Policy
from tensorgate.runtime.calls import Answer, Caller, Form, Job
from tensorgate.runtime.codecs import INLINE_BYTES, Codecs, Shared, import_string
from tensorgate.runtime.fleet import Fleet
from tensorgate.runtime.lookalikes import Lookalikes
from tensorgate.runtime.parts import Gather, slice_rows

log = logging.getLogger(__name__)

MAX_QUEUED = 4096
MAX_QUEUED_BYTES = 1 << 30

_INLINE_OUTPUT_BYTES = 256 << 10


class Serving:
    def __init__(self, name: str, interface: Interface, fleet: Fleet, policy: Policy, codecs: Codecs) -> None:
        self.name = name
        self.version = "1"
        self.interface = interface
        self.fleet = fleet
        self.batcher = Batcher(name, fleet, policy, interface.output_tensors, self._finish)
        self.slice_rows = 0
        """A request with more rows than this runs in slices, while batching is on."""
        self.decoding = 0
        self._decoding_bytes = 0
        self._codecs = codecs
        self._shared = Shared(interface)
        self._lookalikes = Lookalikes(interface, self._enqueue, self._read)

    def submit(self, reader: Reader, body: Any, caller: Caller) -> None:
        lookalikes = self._lookalikes
        if not (
            lookalikes.patterns
            and type(body) is bytes
            and len(body) <= INLINE_BYTES
            and lookalikes.take(reader, body, caller)
        ):
            self._read(reader, body, caller)

    def _read(self, reader: Reader, body: Any, caller: Caller) -> None:
        cost = reader.cost(body)
        if self.interface.heavy_inputs or cost > INLINE_BYTES:
            self._read_elsewhere(reader, body, caller, len(body) if isinstance(body, bytes) else cost)
            return
        try:
            request = reader.read(body, reader.options, self.interface)
            prepared = self.interface.prepare(request)
        except Exception as error:
            caller.reject(as_gateway_error(error))
            return
        if job := self._start(prepared, caller):
            self._lookalikes.learn(reader, body, request, job)

    def _read_elsewhere(self, reader: Reader, body: Any, caller: Caller, size: int) -> None:
        if self._is_full():
            caller.reject(self._overloaded())
            return

        def done(result: Any) -> None:
            self.decoding -= 1
            self._decoding_bytes -= size
            if isinstance(result, Exception):
                caller.reject(as_gateway_error(result))
            elif result is not None:
                self._start(Prepared(*result), caller)

        self.decoding += 1
        self._decoding_bytes += size
        self._codecs.submit(
            self._shared, "prepare", (import_string(reader.read), reader.options, body), done, caller
        )

    def _start(self, prepared: Prepared, caller: Caller) -> Job | None:
        """Queues the request, and returns its job if it is just one."""
        parts, whole = prepared.parts, None
        if len(parts) == 1:
            job = _job(caller, parts[0], prepared)
            if job.form.rows <= self.slice_rows or not self.batcher.policy.max_rows:
                self._enqueue([job])
                return job
            parts, whole = slice_rows(parts[0], job.form.rows, self.slice_rows), partial(self._run_whole, job)
        if self._is_full():
            caller.reject(self._overloaded())
            return None
        gather = Gather(caller, len(parts), whole)
        for index, part in enumerate(parts):
            self.batcher.add([_job(gather.part(index), part, prepared)])
        return None

    def _run_whole(self, job: Job) -> None:
        self.batcher.stop_batching()
        self.batcher.add([job])

    def _enqueue(self, jobs: list[Job]) -> None:
        if self._is_full():
            for job in jobs:
                job.caller.reject(self._overloaded())
        else:
            self.batcher.add(jobs)

    def _is_full(self) -> bool:
        return (
            self.batcher.queued + self.decoding >= MAX_QUEUED
            or self.batcher.queued_bytes + self._decoding_bytes >= MAX_QUEUED_BYTES
        )

    def _overloaded(self) -> Overloaded:
        limits = f"{MAX_QUEUED} requests or {MAX_QUEUED_BYTES >> 20} MiB"
        return Overloaded(f"the queue of model '{self.name}' is at its limit of {limits}")

    def _finish(self, jobs: list[Job], outputs: Tensors) -> None:
        interface = self.interface
        inputs: Tensors = {}
        if interface.has_output_steps:
            inputs = {name: _column(jobs, name) for name in interface.context_tensors}
            if interface.heavy_outputs or sum(map(total_bytes, outputs.values())) > _INLINE_OUTPUT_BYTES:
                self._codecs.submit(
                    self._shared, "finish", (outputs, inputs), partial(self._answer, jobs, outputs)
                )
                return
        result: Any
        try:
            result = interface.finish(outputs, inputs)
        except Exception as error:
            result = error
        self._answer(jobs, outputs, result)

    def _answer(self, jobs: list[Job], outputs: Tensors, result: Any) -> None:
        form = jobs[0].form
        if len(jobs) > 1 and self.interface.has_output_steps and not isinstance(result, Exception):
            rows = sum(job.form.rows for job in jobs)
            if any(array.shape[:1] != (rows,) for array in result.values()):
                result = ModelFailed("a step changed the number of rows")
        row = 0
        if not isinstance(result, Exception):
            alike = len(jobs) > 1 and form.rows == 1 and all([job.form is form for job in jobs])  # noqa: C419
            answer = Answer(self.name, self.version, result, len(jobs), alike)
            for job in jobs:
                job.caller.resolve(answer, job.form, row)
                row += job.form.rows
        elif len(jobs) == 1:
            jobs[0].caller.reject(as_gateway_error(result))
        else:  # a step failed on someone's rows, so each request gets the steps alone
            for job in jobs:
                self._finish(
                    [job], {name: array[row : row + job.form.rows] for name, array in outputs.items()}
                )
                row += job.form.rows


def _job(caller: Caller, tensors: Tensors, prepared: Prepared) -> Job:
    return Job(caller, Form.of(tensors, prepared.outputs, prepared.notes), tuple(tensors.values()))


def _column(jobs: list[Job], name: str) -> Any:
    index = jobs[0].form.names.index(name)
    return np.concatenate([job.arrays[index] for job in jobs]) if len(jobs) > 1 else jobs[0].arrays[index]


def as_gateway_error(error: Exception) -> GatewayError:
    if isinstance(error, GatewayError):
        return error
    log.error("unexpected failure", exc_info=error)
    return GatewayError("the gateway failed on this request; its log has the details")

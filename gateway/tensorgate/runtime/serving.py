"""A loaded model's path for a request: read and prepare it, queue it, finish its outputs, answer."""

from __future__ import annotations

import logging
from functools import partial
from typing import Any

import numpy as np

from tensorgate.contract.dtypes import Tensors, total_bytes
from tensorgate.errors import GatewayError, ModelFailed, Overloaded
from tensorgate.interface.interface import Interface, Prepared
from tensorgate.interface.reader import Reader, read_request
from tensorgate.runtime.batcher import Batcher, Policy
from tensorgate.runtime.calls import Answer, Caller, Form, Job
from tensorgate.runtime.codecs import INLINE_BYTES, Codecs, Shared, import_string
from tensorgate.runtime.fleet import Fleet
from tensorgate.runtime.lookalikes import Lookalikes
from tensorgate.runtime.parts import Gather, slice_rows
from tensorgate.worker.channel import Rows

log = logging.getLogger(__name__)

MAX_QUEUED = 4096
MAX_QUEUED_BYTES = 1 << 30

_INLINE_OUTPUT_BYTES = 256 << 10
_MAX_BYTES_READ_BY_MODEL = 16 << 20


class Serving:
    def __init__(self, name: str, interface: Interface, fleet: Fleet, policy: Policy, codecs: Codecs) -> None:
        self.name = name
        self.version = "1"
        self.interface = interface
        self.fleet = fleet
        self.batcher = Batcher(name, fleet, policy, self._call_for, self._deliver)
        self.slice_rows = 0
        """A request with more rows than this runs in slices, while batching is on."""
        self.workers_read = False
        """Heavy bodies are read by the model's own workers."""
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
        if self.interface.heavy_inputs or reader.cost(body) > INLINE_BYTES:
            size = reader.size(body)
            if self.workers_read and max(size, reader.cost(body)) <= _MAX_BYTES_READ_BY_MODEL:
                self._enqueue([Job(caller, Form((), reader, 1, size, (), {}), (body,))])
            else:
                self._read_in_codec(reader, body, caller)
            return
        try:
            request = read_request(reader.read, reader.options, body, self.interface)
            prepared = self.interface.prepare(request)
        except Exception as error:
            caller.reject(as_gateway_error(error))
            return
        if job := self._start(prepared, caller):
            self._lookalikes.learn(reader, body, request, job)

    def _read_in_codec(self, reader: Reader, body: Any, caller: Caller) -> None:
        if self._is_full():
            caller.reject(self._overloaded())
            return
        size = reader.size(body)

        def done(result: Any) -> None:
            self.decoding -= 1
            self._decoding_bytes -= size
            if isinstance(result, Exception):
                caller.reject(as_gateway_error(result))
            elif result is not None:
                self._start(Prepared(*result), caller)

        self.decoding += 1
        self._decoding_bytes += size
        arguments = (import_string(reader.read), reader.options, body)
        self._codecs.submit(self._shared, "prepare", arguments, done, caller)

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

    def _call_for(self, jobs: list[Job]) -> tuple[str, Any]:
        form = jobs[0].form
        if isinstance(reader := form.key, Reader):
            bodies = [job.arrays[0] for job in jobs]
            max_rows = self.slice_rows if self.batcher.policy.max_rows else 1 << 62
            return "extension", ("predict", import_string(reader.read), reader.options, bodies, max_rows)
        columns: Any = jobs[0].arrays
        if len(jobs) > 1:
            columns = map(Rows, zip(*[job.arrays for job in jobs], strict=True))
        inputs = self.interface.for_model(dict(zip(form.names, columns, strict=True)))
        return "predict", (inputs, self.interface.output_tensors)

    def _deliver(self, jobs: list[Job], result: Any) -> None:
        if not isinstance(reader := jobs[0].form.key, Reader):
            self._finish(jobs, result, {name: _column(jobs, name) for name in self.interface.context_tensors})
            return
        outcomes, outputs, context = result
        ran = []
        for job, outcome in zip(jobs, outcomes, strict=True):
            match outcome:
                case ["ran", rows, names, notes]:
                    ran.append(Job(job.caller, Form((), (), rows, 0, names, notes), ()))
                case ["refused", code, message]:
                    job.caller.reject(GatewayError.from_code(code, message))
                case ["prepared", *fields]:
                    self._start(Prepared(*fields), job.caller)
                case _:
                    self._read_in_codec(reader, job.arrays[0], job.caller)
        if ran:
            self._finish(ran, outputs, context)

    def _finish(self, jobs: list[Job], outputs: Tensors, context: Tensors) -> None:
        interface = self.interface
        if interface.has_output_steps and (
            interface.heavy_outputs or sum(map(total_bytes, outputs.values())) > _INLINE_OUTPUT_BYTES
        ):
            done = partial(self._answer, jobs, outputs, context)
            self._codecs.submit(self._shared, "finish", (outputs, context), done)
            return
        result: Any
        try:
            result = interface.finish(outputs, context)
        except Exception as error:
            result = error
        self._answer(jobs, outputs, context, result)

    def _answer(self, jobs: list[Job], outputs: Tensors, context: Tensors, result: Any) -> None:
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
                own = slice(row, row := row + job.form.rows)
                self._finish(
                    [job], *({k: array[own] for k, array in side.items()} for side in (outputs, context))
                )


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

"""A loaded model's path for a request: read and prepare it, queue it, finish its outputs, answer."""

from collections.abc import Callable
from functools import partial
from time import perf_counter
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from tensorgate.errors import GatewayError, ModelFailed, TooLarge
from tensorgate.interface.interface import Interface, Prepared
from tensorgate.interface.reader import Reader
from tensorgate.limits import MAX_BATCHES
from tensorgate.observe.spans import DecodeTimes, RunTimes
from tensorgate.runtime.dispatch.bulk_decoder import BulkDecoder
from tensorgate.runtime.dispatch.decoding import BodyDecoder
from tensorgate.runtime.dispatch.split_request import PARTS_AT_ONCE, Slicing, SplitRequest
from tensorgate.runtime.processes.codec_pool import LARGE_BYTES, CodecPool, import_string
from tensorgate.runtime.processes.machine import usable_cores
from tensorgate.runtime.processes.pool import ModelPool
from tensorgate.runtime.processes.worker_process import Worker
from tensorgate.runtime.requests import BatchResult, Job, ReplyTo, RequestMeta, as_gateway_error, columns_of
from tensorgate.runtime.scheduling.batch_sizing import BatchPolicy
from tensorgate.runtime.scheduling.batcher import Batcher
from tensorgate.runtime.scheduling.quarantine import Quarantine
from tensorgate.tensors.dtypes import Tensors, take_rows, total_bytes
from tensorgate.worker.channel import Rows

_INLINE_OUTPUT_BYTES = 256 << 10
_MAX_BYTES_READ_BY_MODEL = 16 << 20


class ModelDispatcher:
    def __init__(
        self,
        name: str,
        interface: Interface,
        pool: ModelPool,
        policy: BatchPolicy,
        codecs: CodecPool,
        workers_read: bool,
        grows: bool,
    ) -> None:
        """With `workers_read`, the fleet's workers have a `ReadingHost` as their extension.

        `grows` says that the fleet gains workers under load, until it uses every core.
        """
        self.name = name
        self.version = "1"
        self.interface = interface
        self.pool = pool
        self.batcher = Batcher(name, pool, policy, self._call_for, self._deliver)
        self.quarantine = Quarantine(name, self.batcher, self._batcher_for)
        self.slice_rows = 0
        """A request with more rows than this runs in slices, while batching is on."""
        self._workers_read = workers_read
        self._leaves_cores = not grows and pool.size < usable_cores()
        self._workers_finish = workers_read and interface.has_output_steps and not self._leaves_cores
        self._codecs = codecs
        self._finishing = 0
        self._splits: WeakKeyDictionary[SplitRequest, int] = WeakKeyDictionary()
        """The size of each request that runs in parts."""
        self._intake = BodyDecoder(interface, codecs)
        self._lookalikes = BulkDecoder(interface, self._enqueue, self._read)
        self.submit = self._lookalikes.submit

    @property
    def is_idle(self) -> bool:
        pen = self.quarantine.pen
        return self.batcher.is_idle and not (
            self._intake.waiting or self._finishing or (pen and not pen.is_idle)
        )

    @property
    def queued(self) -> int:
        return self.batcher.queued + self._intake.waiting

    def _batcher_for(self, pool: ModelPool) -> Batcher:
        batcher = Batcher(self.name, pool, self.batcher.policy, self._call_for, self._deliver)
        batcher.stats = self.batcher.stats
        return batcher

    def _read(self, reader: Reader, body: Any, reply_to: ReplyTo) -> None:
        if reader.trickles:
            self.batcher.expect_company()
        if not self._intake.is_heavy(reader, body):
            read = self._intake.read_here(reader, body, reply_to)
            if read and (job := self._start(read[1], reply_to)) and type(body) is bytes:
                self._lookalikes.learn(reader, body, read[0], job)
        elif (
            self._workers_read
            and (size := reader.size(body)) <= _MAX_BYTES_READ_BY_MODEL
            and reader.cost(body) <= LARGE_BYTES
            and not (self._leaves_cores and self._needs_help_reading())
        ):
            self._enqueue([Job(reply_to, RequestMeta((), reader, 1, size, (), {}), (body,))])
        elif refusal := self._refusal():
            reply_to.reject(refusal)
        else:
            self._intake.read_in_codec(reader, body, reply_to, self._start)

    def _needs_help_reading(self) -> bool:
        """A fixed fleet with a backlog would otherwise decode on its few cores while the rest are idle."""
        if self.batcher.queued + self._intake.waiting < self.pool.size:
            return False
        self._codecs.warm_up()
        return self._codecs.has_workers

    def _start(self, prepared: Prepared, reply_to: ReplyTo) -> Job | None:
        """Queues the request, and returns its job if it is just one."""
        if len(prepared.parts) > 1:
            self._split(prepared, reply_to, len(prepared.parts), prepared.parts.__getitem__, None)
            return None
        (tensors,), size = prepared.parts, self.slice_rows
        job = _job(reply_to, tensors, prepared)
        if (rows := job.form.rows) <= size or not self.batcher.policy.max_rows:
            self._enqueue([job])
            return job
        if rows > MAX_BATCHES * size:
            reply_to.reject(
                TooLarge(f"the request has {rows} rows; this model's limit is {MAX_BATCHES * size}")
            )
            return None
        slicing = Slicing(lambda: bool(self.batcher.policy.max_rows), partial(self._run_whole, job))
        self._split(
            prepared,
            reply_to,
            -(-rows // size),
            lambda n: take_rows(tensors, slice(n * size, (n + 1) * size)),
            slicing,
        )
        return None

    def _split(
        self,
        prepared: Prepared,
        reply_to: ReplyTo,
        count: int,
        part: Callable[[int], Tensors],
        slicing: Slicing | None,
    ) -> None:
        """The parts that are not yet queued count against other large requests only."""
        held = [size for gather, size in self._splits.items() if not gather.gone]
        if refusal := self._refusal(len(held), sum(held)):
            reply_to.reject(refusal)
            return

        def start(recipients: dict[int, ReplyTo]) -> None:
            if 0 in recipients:
                self.batcher.begin_request(count)
            self._add(
                *([_job(own, part(index), prepared)] for index, own in recipients.items()), are_parts=True
            )

        # A slice is a whole run, so one more than there are workers keeps them all busy.
        gather = SplitRequest(
            reply_to, count, start, lambda: self.pool.size + 1 if slicing else PARTS_AT_ONCE, slicing
        )
        self._splits[gather] = sum(
            total_bytes(array) for tensors in prepared.parts for array in tensors.values()
        )
        gather.advance()

    def _run_whole(self, job: Job) -> None:
        self.batcher.stop_batching()
        self._add([job])

    def _enqueue(self, jobs: list[Job]) -> None:
        if refusal := self._refusal():
            for job in jobs:
                job.reply_to.reject(refusal)
        else:
            self._add(jobs)

    def _add(self, *groups: list[Job], are_parts: bool = False) -> None:
        kept = filter(None, map(self.quarantine.sort, groups)) if self.quarantine.active else groups
        self.batcher.add(*kept, are_parts=are_parts)

    def _refusal(self, others: int = 0, other_bytes: int = 0) -> GatewayError | None:
        return self.batcher.refusal(self._intake.waiting + others, self._intake.waiting_bytes + other_bytes)

    def _call_for(self, jobs: list[Job]) -> tuple[str, Any]:
        form = jobs[0].form
        if isinstance(reader := form.key, Reader):
            bodies = [job.arrays[0] for job in jobs]
            max_rows = self.slice_rows if self.batcher.policy.max_rows else 1 << 62
            return "extension", (
                "read_and_predict",
                import_string(reader.read),
                reader.options,
                bodies,
                max_rows,
            )
        columns: Any = jobs[0].arrays
        if len(jobs) > 1:
            columns = map(Rows, columns_of(jobs))
        tensors = dict(zip(form.names, columns, strict=True))
        if self._workers_finish:
            return "extension", ("predict", tensors)
        return "predict", (self.interface.for_model(tensors), self.interface.output_tensors)

    def _deliver(self, jobs: list[Job], result: Any, worker: Worker) -> None:
        model, rest = worker.model_seconds, worker.seconds - worker.model_seconds
        if isinstance(reader := jobs[0].form.key, Reader):
            if ran := self._sort_out(reader, jobs, result[0]):
                rest -= sum(job.form.reading.parse + job.form.reading.steps for job in ran)
                self._answer(ran, result[1], RunTimes(model, rest * self.interface.has_output_steps))
        elif self._workers_finish:
            self._answer(jobs, result, RunTimes(model, rest))
        else:
            self._finish(jobs, result, worker.seconds)

    def _sort_out(self, reader: Reader, jobs: list[Job], outcomes: list[Any]) -> list[Job]:
        """Of the bodies that a worker has read, returns those that it also ran, and sends the rest on."""
        ran = []
        for job, outcome in zip(jobs, outcomes, strict=True):
            match outcome:
                case ["ran", rows, outputs, notes, extras, [parse, steps]]:
                    form = RequestMeta(
                        (), (), rows, 0, outputs, notes, extras, DecodeTimes(parse, steps, after_queue=True)
                    )
                    ran.append(Job(job.reply_to, form, ()))
                case ["refused", code, message]:
                    job.reply_to.reject(GatewayError.from_code(code, message))
                case ["prepared", *fields]:
                    self._start(Prepared(*fields), job.reply_to)
                case _:
                    self._intake.read_in_codec(reader, job.arrays[0], job.reply_to, self._start)
        return ran

    def _finish(self, jobs: list[Job], outputs: Tensors, model_seconds: float) -> None:
        interface = self.interface
        sides = {name: _column(jobs, name) for name in interface.sides}
        if not interface.has_output_steps:
            self._answer(jobs, interface.finish(outputs, sides), RunTimes(model_seconds))
            return
        started = perf_counter()

        def done(result: Any) -> None:
            self._finishing -= 1
            self._finished(jobs, outputs, result, RunTimes(model_seconds, perf_counter() - started))

        self._finishing += 1
        if interface.heavy_outputs or sum(map(total_bytes, outputs.values())) > _INLINE_OUTPUT_BYTES:
            self._codecs.submit(self._intake.shared, "finish", (outputs, sides), done)
            return
        result: Tensors | Exception
        try:
            result = interface.finish(outputs, sides)
        except Exception as error:
            result = error
        done(result)

    def _finished(
        self, jobs: list[Job], outputs: Tensors, result: Tensors | Exception, run: RunTimes
    ) -> None:
        if len(jobs) > 1 and not isinstance(result, Exception):
            rows = sum(job.form.rows for job in jobs)
            if any(array.shape[:1] != (rows,) for array in result.values()):
                result = ModelFailed("a step changed the number of rows")
        if not isinstance(result, Exception):
            self._answer(jobs, result, run)
        elif len(jobs) == 1:
            jobs[0].reply_to.reject(as_gateway_error(result))
        else:  # a step failed on someone's rows, so each request gets the steps alone
            row = 0
            for job in jobs:
                own = {name: array[row : row + job.form.rows] for name, array in outputs.items()}
                self._finish([job], own, run.model)
                row += job.form.rows

    def _answer(self, jobs: list[Job], outputs: Tensors, run: RunTimes) -> None:
        form, row, count, stats = jobs[0].form, 0, len(jobs), self.batcher.stats
        one_form = count == 1 or all([job.form is form for job in jobs])  # noqa: C419
        answer = BatchResult(
            self.name, self.version, outputs, count, one_form and count > 1 == form.rows, run
        )
        for job in jobs:
            job.reply_to.resolve(answer, job.form, row)
            row += job.form.rows
        stats.model_seconds += run.model * count
        stats.steps_seconds += run.steps * count
        for job in jobs[:1] if one_form else jobs:
            stats.count_reading(job.form.reading, job.form.kinds, count if one_form else 1)


def _job(reply_to: ReplyTo, tensors: Tensors, prepared: Prepared) -> Job:
    return Job(reply_to, RequestMeta.of(tensors, prepared), tuple(tensors.values()))


def _column(jobs: list[Job], name: str) -> Any:
    index = jobs[0].form.names.index(name)
    return np.concatenate([job.arrays[index] for job in jobs]) if len(jobs) > 1 else jobs[0].arrays[index]

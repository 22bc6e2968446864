"""A batch's way through a loaded model: the call to its worker, the outputs' steps, and the answers."""

from collections.abc import Callable, Sequence
from itertools import batched
from time import perf_counter
from typing import Any

import numpy as np

from tensorgate.errors import ModelFailed, Refusal
from tensorgate.interface.decoding_host import BodyOutcome, Ran
from tensorgate.interface.prepared import Prepared, step_runs
from tensorgate.records import import_string
from tensorgate.runtime.dispatch.decoding import BodyDecoder
from tensorgate.runtime.dispatch.jobs import BodyJob, TensorJob, columns_of
from tensorgate.runtime.dispatch.placement import Place, Placement
from tensorgate.runtime.processes.worker_process import Worker
from tensorgate.runtime.requests import BatchResult, ReplyTo, as_gateway_error
from tensorgate.runtime.scheduling.batch_sizing import BatchPolicy
from tensorgate.runtime.stats import ModelStats
from tensorgate.tensors.batches import with_other_rows
from tensorgate.tensors.dtypes import Tensors, take_rows, tensor_bytes
from tensorgate.worker.channel import Rows


class BatchRunner:
    """The `BatchHandler` of one loaded model version."""

    def __init__(
        self,
        name: str,
        version: str,
        policy: BatchPolicy,
        placement: Placement,
        decoder: BodyDecoder,
        requeue: Callable[[Prepared, ReplyTo], object],
    ) -> None:
        self.name = name
        self.policy = policy
        self.stats = ModelStats()
        self.finishing = 0
        """How many batches are in their outputs' steps."""
        self._version = version
        self._placement = placement
        self._interface = placement.interface
        self._worker_finishes = placement.of_output_steps() is Place.MODEL_WORKER
        self._decoder = decoder
        self._requeue = requeue

    def call_for(self, jobs: Sequence[Any]) -> tuple[str, Sequence[Any]]:
        """Names a method of `ModelHost`, or through `extension` one of `DecodingHost`."""
        first, is_shared = jobs[0], len(jobs) > 1
        if isinstance(first, BodyJob):
            read, bodies = import_string(first.reader.read), [(job.reader.options, job.body) for job in jobs]
            max_rows = self.policy.slice_rows if self.policy.max_rows else 1 << 62
            return "extension", ("decode_and_predict", read, bodies, max_rows)
        tensors = {name: Rows(p) for name, p in columns_of(jobs).items()} if is_shared else first.tensors
        if self._worker_finishes:
            return "extension", ("predict", tensors, is_shared, step_runs([job.meta for job in jobs]))
        return "predict", (self._interface.for_model(tensors), self._interface.output_tensors, is_shared)

    def deliver(self, jobs: Sequence[Any], result: Any, worker: Worker) -> None:
        in_model, besides = worker.model_seconds, worker.seconds - worker.model_seconds
        if isinstance(jobs[0], BodyJob):
            outcomes, outputs = result
            if ran := [job for job in map(self._follow_up, jobs, outcomes, strict=True) if job]:
                besides -= sum(job.meta.parse_seconds + job.meta.steps_seconds for job in ran)
                self._answer_each(ran, outputs, in_model, besides * self._interface.has_output_steps)
        elif self._worker_finishes:
            self._answer_each(jobs, result, in_model, besides)
        elif self._interface.has_output_steps:
            self._run_steps(jobs, result, worker.seconds)
        else:
            self._answer(jobs, self._interface.finish(result, {}), worker.seconds, 0)

    def _follow_up(self, job: BodyJob, outcome: BodyOutcome) -> TensorJob | None:
        """Returns a body's job if the worker has run it, and otherwise rejects it or sends it on."""
        if isinstance(outcome, Ran):
            return TensorJob(job.reply_to, None, outcome.meta.rows, 0, outcome.meta, {})
        if isinstance(outcome, Refusal):
            job.reply_to.reject(outcome.as_error())
        elif isinstance(outcome, Prepared):
            self._requeue(outcome, job.reply_to)
        else:
            self._decoder.decode_in_codec_worker(job.reader, job.body, job.reply_to, self._requeue)
        return None

    def _run_steps(self, jobs: Sequence[TensorJob], outputs: Tensors, in_model: float) -> None:
        if len(runs := step_runs([job.meta for job in jobs])) > 1:
            self._run_steps_apart(jobs, outputs, in_model)
            return
        sides = {name: np.concatenate([job.tensors[name] for job in jobs]) for name in self._interface.sides}
        started, rows = perf_counter(), sum(job.rows for job in jobs)

        def done(result: Tensors | Exception) -> None:
            self.finishing -= 1
            if not isinstance(result, Exception) and len(jobs) > 1 and with_other_rows(result, rows):
                result = ModelFailed()
            if not isinstance(result, Exception):
                self._answer(jobs, result, in_model, perf_counter() - started)
            elif len(jobs) == 1:
                jobs[0].reply_to.reject(as_gateway_error(result))
            else:  # a step failed on someone's rows, so each request gets the steps alone
                self._run_steps_apart(jobs, outputs, in_model)

        self.finishing += 1
        if self._placement.of_output_steps(tensor_bytes(outputs)) is Place.CODEC_WORKER:
            self._placement.codecs.submit(self._decoder.ref, "finish", (outputs, sides, runs[0][1]), done)
            return
        result: Tensors | Exception
        try:
            result = self._interface.finish(outputs, sides, runs[0][1])
        except Exception as error:
            result = error
        done(result)

    def _run_steps_apart(self, jobs: Sequence[TensorJob], outputs: Tensors, in_model: float) -> None:
        row = 0
        for job in jobs:
            self._run_steps([job], take_rows(outputs, slice(row, row := row + job.rows)), in_model)

    def _answer_each(self, jobs: Sequence[TensorJob], finished: list[Tensors], *seconds: float) -> None:
        """Answers from a worker that has run the steps: once for all the jobs, or once for each."""
        for own, outputs in zip(
            [jobs] if len(finished) == 1 else batched(jobs, 1, strict=True), finished, strict=True
        ):
            self._answer(own, outputs, *seconds)

    def _answer(self, jobs: Sequence[TensorJob], outputs: Tensors, in_model: float, in_steps: float) -> None:
        meta, row, count, stats = jobs[0].meta, 0, len(jobs), self.stats
        one_meta = count == 1 or all([job.meta is meta for job in jobs])  # noqa: C419
        is_uniform = one_meta and count > 1 == meta.rows and not (meta.output_axes or meta.json_outputs)
        result = BatchResult(self.name, self._version, outputs, count, is_uniform, in_model, in_steps)
        for job in jobs:
            job.reply_to.resolve(result, job.meta, row)
            row += job.rows
        stats.model_seconds += in_model * count
        stats.steps_seconds += in_steps * count
        for job in jobs[:1] if one_meta else jobs:
            stats.count_decoding(job.meta, count if one_meta else 1)

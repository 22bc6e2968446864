"""A request's way into a loaded model: it is decoded, split if it is large, and queued."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

from tensorgate import tuning
from tensorgate.errors import GatewayError, TooLarge
from tensorgate.interface.prepared import Prepared
from tensorgate.interface.reader import Reader
from tensorgate.limits import MAX_BATCHES
from tensorgate.runtime.dispatch.batch_runner import BatchRunner
from tensorgate.runtime.dispatch.bulk_decoder import BulkDecoder
from tensorgate.runtime.dispatch.decoding import BodyDecoder
from tensorgate.runtime.dispatch.jobs import BodyJob, TensorJob
from tensorgate.runtime.dispatch.paged_request import run_pages
from tensorgate.runtime.dispatch.placement import Place, Placement
from tensorgate.runtime.dispatch.quarantine import Quarantine
from tensorgate.runtime.dispatch.split_request import Slicing, SplitRequest
from tensorgate.runtime.processes.model_pool import ModelPool
from tensorgate.runtime.requests import ReplyTo
from tensorgate.runtime.scheduling.batch_sizing import BatchPolicy
from tensorgate.runtime.scheduling.batcher import Batcher
from tensorgate.tensors.batches import OTHER_ROWS
from tensorgate.tensors.dtypes import Tensors, take_rows, tensor_bytes


class ModelDispatcher:
    """Takes the requests of one loaded model version. Its `BatchRunner` answers them."""

    def __init__(
        self, name: str, version: str, pool: ModelPool, policy: BatchPolicy, placement: Placement
    ) -> None:
        self.interface = placement.interface
        self.pool = pool
        self.policy = policy
        self._placement = placement
        self._decoder = BodyDecoder(self.interface, placement.codecs)
        self._bulk = BulkDecoder(self.interface, self._enqueue, self._decode_alone)
        self.runner = BatchRunner(name, version, policy, placement, self._decoder, self._start)
        self.batcher = Batcher(pool, self.runner)
        self.quarantine = Quarantine(pool, self.batcher, self.runner)
        self._splits: WeakKeyDictionary[SplitRequest, int] = WeakKeyDictionary()
        """The size of each request that runs in parts."""

    @property
    def is_idle(self) -> bool:
        is_elsewhere = self._decoder.waiting or self.runner.finishing
        return self.batcher.is_idle and self.quarantine.is_idle and not is_elsewhere

    @property
    def queued(self) -> int:
        return self.batcher.queue.count + self._decoder.waiting

    def submit(self, reader: Reader, body: Any, reply_to: ReplyTo) -> None:
        if not self._bulk.accepts(reader, body, reply_to):
            self._decode_alone(reader, body, reply_to)

    def _decode_alone(self, reader: Reader, body: Any, reply_to: ReplyTo) -> None:
        if reader.trickles:
            self.batcher.demand.expect_more()
        place = self._placement.of_body(reader, body, self.queued >= len(self.pool.workers))
        if place is Place.EVENT_LOOP:
            decoded = self._decoder.decode_here(reader, body, reply_to, self._start)
            if decoded and (job := self._start(decoded[1], reply_to)) and type(body) is bytes:
                self._bulk.learn(reader, body, decoded[0], job)
        elif place is Place.MODEL_WORKER:
            self._enqueue([BodyJob(reply_to, reader.group, 1, reader.size(body), reader, body)])
        elif refusal := self._refusal():
            reply_to.reject(refusal)
        else:
            self._decoder.decode_in_codec_worker(reader, body, reply_to, self._start)

    def _start(self, prepared: Prepared, reply_to: ReplyTo) -> TensorJob | None:
        """Queues a decoded request, and returns its job if it is just one."""
        if prepared.paged:
            run_pages(prepared.paged, prepared.meta, self, reply_to)
            return None
        if len(prepared.parts) > 1:
            self._split(prepared, reply_to, len(prepared.parts), prepared.parts.__getitem__, None)
            return None
        (tensors,), size = prepared.parts, self.policy.slice_rows
        job = TensorJob.of(reply_to, tensors, prepared.meta)
        if job.rows <= size or not self.policy.max_rows or prepared.meta.runs_alone:
            self._enqueue([job])
            return job
        if job.rows > (limit := MAX_BATCHES * size):
            reply_to.reject(TooLarge(f"the request has {job.rows} rows; this model's limit is {limit}"))
            return None

        def part(index: int) -> Tensors:
            return take_rows(tensors, slice(index * size, (index + 1) * size))

        slicing = Slicing(lambda: bool(self.policy.max_rows), partial(self._run_whole, job))
        self._split(prepared, reply_to, -(-job.rows // size), part, slicing)
        return None

    def _split(
        self,
        prepared: Prepared,
        reply_to: ReplyTo,
        count: int,
        part: Callable[[int], Tensors],
        slicing: Slicing | None,
    ) -> None:
        """Runs a request in parts. Those that are not yet queued count against other large requests only."""
        held = [size for split, size in self._splits.items() if not split.gone]
        if refusal := self._refusal(len(held), sum(held)):
            reply_to.reject(refusal)
            return

        def start(parts: dict[int, ReplyTo]) -> None:
            if 0 in parts:
                self.batcher.demand.has_one_request = count <= tuning.FEW_PARTS and self.batcher.is_idle
            jobs = ([TensorJob.of(own, part(index), prepared.meta)] for index, own in parts.items())
            self._add(*jobs, are_parts=True)

        def at_once() -> int:
            # A slice is a whole run, so one more than there are workers keeps them all busy.
            return self.pool.size + 1 if slicing else tuning.PARTS_AT_ONCE

        split = SplitRequest(reply_to, count, start, at_once, slicing)
        self._splits[split] = sum(map(tensor_bytes, prepared.parts))
        split.advance()

    def _run_whole(self, job: TensorJob) -> None:
        self.batcher.stop_batching(OTHER_ROWS)
        self._add([job])

    def _enqueue(self, jobs: Sequence[TensorJob | BodyJob]) -> None:
        if refusal := self._refusal():
            for job in jobs:
                job.reply_to.reject(refusal)
        else:
            self._add(jobs)

    def _add(self, *groups: Sequence[TensorJob | BodyJob], are_parts: bool = False) -> None:
        kept = filter(None, map(self.quarantine.screen, groups)) if self.quarantine.active else groups
        self.batcher.add(*kept, are_parts=are_parts)

    def _refusal(self, others: int = 0, other_bytes: int = 0) -> GatewayError | None:
        return self.batcher.refusal(self._decoder.waiting + others, self._decoder.waiting_bytes + other_bytes)

"""The part of a model's worker that decodes bodies, and runs the outputs' steps.

A photo or a large JSON tensor then goes straight to the worker. That saves handing the tensor from a codec
worker through the gateway, and keeps it in one core's cache.
"""

from __future__ import annotations

import pkgutil
from dataclasses import dataclass
from typing import Any

import numpy as np

from tensorgate import tuning
from tensorgate.errors import BadInput, GatewayError, Refusal
from tensorgate.interface.interface import Interface, InterfaceSpec
from tensorgate.interface.prepared import Prepared, RequestMeta, StepRuns, step_runs
from tensorgate.interface.reader import prepare_body
from tensorgate.limits import pixel_allowance
from tensorgate.records import Record
from tensorgate.tensors.batches import BatchBudget, check_rows
from tensorgate.tensors.dtypes import Tensors, count_rows, row_shapes
from tensorgate.worker.host import ModelHost


@dataclass
class Ran(Record):
    """The body was decoded, and has the next rows of the batch's outputs."""

    meta: RequestMeta


@dataclass
class LeftUndecoded(Record):
    """The body is too much for this worker, and a codec worker should have it."""


BodyOutcome = Ran | Prepared | Refusal | LeftUndecoded
"""What became of one body. One that is `Prepared` did not fit the batch, and goes back into the queue."""


class DecodingHost:
    def __init__(self, host: ModelHost, spec: InterfaceSpec, steps: dict[str, str]) -> None:
        """Builds the interface. `steps` has each class as `module:name`, as entry points may be missing."""
        pixel_allowance.set(tuning.MODEL_WORKER_PIXELS)
        self._host = host
        self._interface = Interface(spec, {name: pkgutil.resolve_name(at) for name, at in steps.items()})
        for entry in self._interface.inputs.values():
            if entry.heavy and spec.replies:
                entry.try_out()  # loads its libraries now, and not during a request

    def try_out(self, runs: Any) -> InterfaceSpec:
        return self._interface.try_out(runs)

    def predict(self, tensors: Tensors, is_shared: bool, runs: StepRuns) -> list[Tensors]:
        """Runs the model, and then its outputs' steps on each stretch of the batch."""
        interface = self._interface
        outputs = self._host.predict(interface.for_model(tensors), interface.output_tensors, is_shared)
        finished = interface.finish_each(outputs, tensors, runs)
        if is_shared and len(finished) == 1:
            check_rows(finished[0], count_rows(tensors))
        return finished

    def decode_and_predict(
        self, read: str, bodies: list[tuple[dict[str, str], Any]], max_rows: int
    ) -> tuple[list[BodyOutcome], list[Tensors]]:
        """Takes bodies with their readers' options. Returns what became of each, and the batch's outputs."""
        batch = _GrowingBatch(len(bodies), max_rows)
        outcomes = [self._decode_into(batch, read, options, body) for options, body in bodies]
        ran = [outcome.meta for outcome in outcomes if isinstance(outcome, Ran)]
        return outcomes, self.predict(batch.tensors(), len(ran) > 1, step_runs(ran)) if ran else []

    def _decode_into(
        self, batch: _GrowingBatch, read: str, options: dict[str, str], body: Any
    ) -> BodyOutcome:
        try:
            prepared = prepare_body(read, options, body, self._interface)[1]
        except GatewayError as error:
            return Refusal.of(error) if isinstance(error, BadInput) else LeftUndecoded()
        meta = prepared.meta
        if len(prepared.parts) > 1 or meta.runs_alone or not batch.admit(prepared.parts[0], meta.rows):
            return prepared
        meta.decoded_after_queue = True
        return Ran(meta)


class _GrowingBatch:
    """Joins requests as they are decoded, while each is in the cache, so that the next reuses its memory."""

    def __init__(self, bodies: int, max_rows: int) -> None:
        self.requests = 0
        self._bodies = bodies
        self._max_rows = max_rows
        self._budget = BatchBudget(max_rows)
        self._capacity = 0
        self._arrays: Tensors = {}

    def admit(self, part: Tensors, rows: int) -> bool:
        group, start = row_shapes(part), self._budget.rows
        if not self._budget.fits(group, rows, 0):
            return False
        self._budget.add(group, rows, 0)
        self.requests += 1
        if self._bodies == 1:
            # A view of a binary body may start at any byte, and a framework may need it aligned.
            self._arrays = {name: a if a.flags.aligned else a.copy() for name, a in part.items()}
            self._capacity = rows
            return True
        if start + rows > self._capacity:
            self._capacity = min(start + rows * (1 + self._bodies - self.requests), self._max_rows)
            larger = {name: np.empty((self._capacity, *a.shape[1:]), a.dtype) for name, a in part.items()}
            for name, array in self._arrays.items():
                larger[name][:start] = array[:start]
            self._arrays = larger
        for name, array in part.items():
            self._arrays[name][start : start + rows] = array
        return True

    def tensors(self) -> Tensors:
        if (rows := self._budget.rows) == self._capacity:
            return self._arrays
        return {name: array[:rows] for name, array in self._arrays.items()}

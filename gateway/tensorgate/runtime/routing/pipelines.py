"""A name that answers with a graph of models."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tensorgate import tuning
from tensorgate.config.schema import PipelineConfig
from tensorgate.errors import GatewayError, LoadError, ModelFailed, TooLarge, Unavailable
from tensorgate.interface.description import Contract
from tensorgate.interface.interface import Interface
from tensorgate.interface.prepared import Prepared, RequestMeta
from tensorgate.interface.reader import ARRAYS, Reader, arrays_asking_for
from tensorgate.limits import MAX_BATCHES, full_queue
from tensorgate.observe.spans import Span
from tensorgate.runtime.dispatch.decoding import BodyDecoder
from tensorgate.runtime.dispatch.paged_request import run_pages
from tensorgate.runtime.dispatch.placement import Place, Placement
from tensorgate.runtime.dispatch.split_request import SplitRequest
from tensorgate.runtime.processes.codec_pool import CodecPool
from tensorgate.runtime.requests import BatchResult, Endpoint, ReplyTo, ReplyToWrapper
from tensorgate.runtime.routing.pipeline_contract import pipeline_spec
from tensorgate.runtime.stats import ModelStats
from tensorgate.runtime.status import EndpointStatus, State
from tensorgate.tensors.batches import move_rows
from tensorgate.tensors.dtypes import Array, Tensors, count_rows, numpy_dtype, take_rows
from tensorgate.tensors.spec import TensorSpec


class Pipeline(Endpoint):
    def __init__(
        self, name: str, config: PipelineConfig, find: Callable[[str], Endpoint], codecs: CodecPool
    ) -> None:
        self.name = name
        self.config = config
        self.failure: LoadError | None = None
        self.interface: Interface | None = None
        self.find = find
        self.stats = ModelStats()
        self.empty: dict[str, Tensors] = {}
        """Each stage's outputs for no rows."""
        self.parameters: dict[str, Collection[str]] = {}
        """The parameters that each stage takes."""
        self.readers: dict[str, Reader] = {}
        """How each stage is called. One whose rarer outputs are used is asked for all of them."""
        self._codecs = codecs
        self._decoder: BodyDecoder

    def check(self, targets: Mapping[str, Contract | None]) -> None:
        """Builds the interface once every stage has a contract. Raises `LoadError`."""
        stages = {
            name: found for name, stage in self.config.stages.items() if (found := targets[stage.model])
        }
        if self.interface or len(stages) < len(self.config.stages):
            return
        self.interface = Interface(pipeline_spec(self.config, stages), {})
        self.parameters = {name: found.parameters for name, found in stages.items()}
        used = {*self.config.outputs.values()}.union(
            *(s.inputs.values() for s in self.config.stages.values())
        )
        for name, found in stages.items():
            asks = any(spec.optional and f"{name}.{key}" in used for key, spec in found.outputs.items())
            self.readers[name] = arrays_asking_for(list(found.outputs)) if asks else ARRAYS
        self.empty = {
            name: {key: _no_rows(spec) for key, spec in found.outputs.items()}
            for name, found in stages.items()
        }
        self._decoder = BodyDecoder(self.interface, self._codecs)
        if self.interface.heavy_inputs:
            self._codecs.warm_up()

    @property
    def backlogged(self) -> bool:
        return any(self.find(target).backlogged for target in self.config.targets)

    @property
    def ready(self) -> bool:
        stages = self.config.stages.values()
        return (
            bool(self.interface)
            and not self.failure
            and all(self.find(stage.model).ready for stage in stages)
        )

    def submit(self, reader: Reader, body: Any, reply_to: ReplyTo) -> None:
        if self.interface is None or self.failure:
            reason = " failed to load; see the gateway's log" if self.failure else ": a stage has not loaded"
            reply_to.reject(Unavailable(f"pipeline '{self.name}'{reason}"))
        elif Placement(self.interface, self._codecs).of_body(reader, body) is Place.EVENT_LOOP:
            if decoded := self._decoder.decode_here(reader, body, reply_to, self._start):
                self._start(decoded[1], reply_to)
        elif refusal := full_queue("pipeline", self.name, self._decoder.waiting, self._decoder.waiting_bytes):
            reply_to.reject(refusal)
        else:
            self._decoder.decode_in_codec_worker(reader, body, reply_to, self._start)

    def _start(self, prepared: Prepared, reply_to: ReplyTo) -> None:
        assert self.interface is not None
        if prepared.paged:
            run_pages(prepared.paged, prepared.meta, self, reply_to)
            return
        tensors, pieces = self.interface.tensors, prepared.parts
        # Only a run of its own shows which findings are a row's.
        by_row = bool(self.interface.spec.indices) and len(pieces) == 1
        if (count := prepared.meta.rows if by_row else len(pieces)) > MAX_BATCHES:
            reply_to.reject(TooLarge(f"the request has {count} rows; this pipeline's limit is {MAX_BATCHES}"))
            return

        def start(parts: Mapping[int, ReplyTo]) -> None:
            for index, own in parts.items():
                piece = take_rows(pieces[0], slice(index, index + 1)) if by_row else pieces[index]
                meta = replace(prepared.meta, rows=count_rows(piece))
                as_sent = {name: move_rows(a, 0, tensors[name].batch_from) for name, a in piece.items()}
                _Run(self, meta, as_sent, own).advance()

        self.stats.requests += 1
        self.stats.count_decoding(prepared.meta)
        if count == 1:
            start({0: reply_to})
        else:
            SplitRequest(reply_to, count, start, lambda: tuning.PARTS_AT_ONCE).advance()

    def status(self) -> EndpointStatus:
        details = self.config.model_dump(include={"stages"}) | {"results": self.config.outputs}
        if self.failure:
            return EndpointStatus(self.name, "pipeline", "failed", error=str(self.failure), details=details)
        state: State = "ready" if self.ready else "unavailable"
        contract = self.interface.describe() if self.interface else None
        return EndpointStatus(self.name, "pipeline", state, contract, details=details)


def _no_rows(spec: TensorSpec) -> Array:
    sample = [dim if isinstance(dim, int) else 0 for dim in spec.shape[1:]]
    return np.empty((0, *sample), numpy_dtype(spec.dtype))


class _Run:
    """One request's way through the stages. Each starts as soon as its inputs exist."""

    def __init__(self, pipeline: Pipeline, meta: RequestMeta, values: Tensors, reply_to: ReplyTo) -> None:
        self.reply_to = reply_to
        self.over = False
        self._pipeline = pipeline
        self._meta = meta
        self._values = values
        assert pipeline.interface is not None
        indices = pipeline.interface.spec.indices
        self._wanted = {name: pipeline.config.outputs[indices.get(name, [name])[0]] for name in meta.outputs}
        self._waiting = pipeline.config.stages_behind(self._wanted.values())

    def advance(self) -> None:
        stages, values = self._pipeline.config.stages, self._values
        while not self.over and (
            name := next(
                (name for name in self._waiting if all(s in values for s in stages[name].inputs.values())),
                None,
            )
        ):
            self._waiting.remove(name)
            inputs = {key: values[source] for key, source in stages[name].inputs.items()}
            if any(array.shape[:1] == (0,) for array in inputs.values()):
                self.receive(name, self._pipeline.empty[name])
            else:
                own = {
                    k: v
                    for k, v in (self._meta.parameters or {}).items()
                    if k in self._pipeline.parameters[name]
                }
                span = self.reply_to.trace and self.reply_to.trace.begin(name)
                self._pipeline.find(stages[name].model).submit(
                    self._pipeline.readers[name].with_parameters(own),
                    inputs,
                    _Stage(self.reply_to, self, name, span),
                )
        if not self.over and all(source in values for source in self._wanted.values()):
            self.over = True
            outputs = {name: values[source] for name, source in self._wanted.items()}
            outputs |= {name: np.zeros(len(outputs[name]), np.int64) for name in self._meta.index_outputs}
            self.reply_to.resolve(BatchResult(self._pipeline.name, "1", outputs), self._meta, 0)

    def receive(self, stage: str, outputs: Tensors) -> None:
        self._values |= {f"{stage}.{name}": array for name, array in outputs.items()}

    def fail(self, stage: str, error: GatewayError) -> None:
        if self.over:
            return
        self.over = True
        sources = self._pipeline.config.stages[stage].inputs.values()
        if error.status == 400 and not {*sources} & {*self._pipeline.config.inputs}:
            error = ModelFailed(str(error))  # another stage made what this one refuses
        self.reply_to.reject(error.within(f"stage '{stage}'"))


@dataclass(slots=True)
class _Stage(ReplyToWrapper):
    run: _Run
    name: str
    span: Span | None

    @property
    def gone(self) -> bool:
        return self.run.over or self.reply_to.gone

    @property
    def trace(self) -> Span | None:
        return self.span

    def resolve(self, result: BatchResult, meta: RequestMeta, row: int) -> None:
        if self.span is not None:
            result.trace(self.span, meta)
            self.span.finish()
        self.run.receive(self.name, result.select(meta, row))
        self.run.advance()

    def reject(self, error: GatewayError) -> None:
        if self.span is not None:
            self.span.finish(error.code)
        self.run.fail(self.name, error)

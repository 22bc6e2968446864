"""A name that answers with a graph of models."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from tensorgate.config.schema import PipelineConfig
from tensorgate.errors import GatewayError, LoadError, ModelFailed, Unavailable
from tensorgate.interface.interface import Interface, Prepared
from tensorgate.interface.reader import ARRAYS, Reader
from tensorgate.limits import full_queue
from tensorgate.observe.spans import Span
from tensorgate.runtime.dispatch.decoding import BodyDecoder
from tensorgate.runtime.dispatch.split_request import PARTS_AT_ONCE, SplitRequest
from tensorgate.runtime.processes.codec_pool import CodecPool
from tensorgate.runtime.requests import BatchResult, Endpoint, ReplyTo, ReplyToWrapper, RequestMeta, Target
from tensorgate.runtime.routing.pipeline_contract import pipeline_recipe
from tensorgate.runtime.stats import ModelStats
from tensorgate.tensors.dtypes import Array, Tensors, numpy_dtype


class Pipeline:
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
        self._codecs = codecs
        self._intake: BodyDecoder

    def check(self, targets: Mapping[str, Mapping[str, Any]]) -> None:
        """Builds the contract once every stage has one. Raises `LoadError`."""
        stages = {name: targets[stage.model] for name, stage in self.config.stages.items()}
        if self.interface or not all("inputs" in facts for facts in stages.values()):
            return
        self.interface = Interface(pipeline_recipe(self.config, stages), {})
        self.empty = {
            name: {key: _no_rows(out) for key, out in f["outputs"].items()} for name, f in stages.items()
        }
        self._intake = BodyDecoder(self.interface, self._codecs)
        if self.interface.heavy_inputs:
            self._codecs.warm_up()

    def for_headers(self, headers: Mapping[str, str]) -> Target:
        return self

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
        elif not self._intake.is_heavy(reader, body):
            if read := self._intake.read_here(reader, body, reply_to):
                self._start(read[1], reply_to)
        elif refusal := full_queue("pipeline", self.name, self._intake.waiting, self._intake.waiting_bytes):
            reply_to.reject(refusal)
        else:
            self._intake.read_in_codec(reader, body, reply_to, self._start)

    def _start(self, prepared: Prepared, reply_to: ReplyTo) -> None:
        def start(recipients: Mapping[int, ReplyTo]) -> None:
            for index, own in recipients.items():
                form = RequestMeta.of(prepared.parts[index], prepared)
                if not index:
                    self.stats.requests += 1
                    self.stats.count_reading(form.reading, form.kinds, 1)
                _Run(self, form, dict(prepared.parts[index]), own).advance()

        if len(prepared.parts) == 1:
            start({0: reply_to})
        else:
            SplitRequest(reply_to, len(prepared.parts), start, lambda: PARTS_AT_ONCE).advance()

    def describe(self) -> dict[str, Any]:
        state = "failed" if self.failure else "ready" if self.ready else "unavailable"
        facts: dict[str, Any] = {"name": self.name, "kind": "pipeline", "state": state}
        facts |= self.config.model_dump(include={"stages"}) | {"results": self.config.outputs}
        if self.failure:
            return facts | {"error": str(self.failure)}
        return facts | (self.interface.describe() if self.interface else {})


def _no_rows(tensor: Mapping[str, Any]) -> Array:
    sample = [dim if isinstance(dim, int) else 0 for dim in tensor["shape"][1:]]
    return np.empty((0, *sample), numpy_dtype(tensor["dtype"]))


class _Run:
    """One request's way through the stages. Each starts as soon as its inputs exist."""

    def __init__(self, pipeline: Pipeline, form: RequestMeta, values: Tensors, reply_to: ReplyTo) -> None:
        self.reply_to = reply_to
        self.over = False
        self._pipeline = pipeline
        self._form = form
        self._values = values
        self._wanted = {name: pipeline.config.outputs[name] for name in form.outputs}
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
                span = self.reply_to.trace and self.reply_to.trace.begin(name)
                self._pipeline.find(stages[name].model).submit(
                    ARRAYS, inputs, _Stage(self.reply_to, self, name, span)
                )
        if not self.over and all(source in values for source in self._wanted.values()):
            self.over = True
            outputs = {name: values[source] for name, source in self._wanted.items()}
            self.reply_to.resolve(BatchResult(self._pipeline.name, "1", outputs), self._form, 0)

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

    def resolve(self, answer: BatchResult, form: RequestMeta, row: int) -> None:
        if self.span is not None:
            answer.trace(self.span, form)
            self.span.finish()
        self.run.receive(self.name, answer.select(form, row))
        self.run.advance()

    def reject(self, error: GatewayError) -> None:
        if self.span is not None:
            self.span.finish(error.code)
        self.run.fail(self.name, error)

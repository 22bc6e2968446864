"""The phases that bring a model from its config entry to serving."""

import asyncio
import json
import logging
import time
from collections.abc import Mapping
from contextlib import AsyncExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from tensorgate import tuning
from tensorgate.config.schema import ModelConfig
from tensorgate.errors import LoadError
from tensorgate.interface.decoding_host import DecodingHost
from tensorgate.interface.interface import Interface, InterfaceSpec
from tensorgate.plugin import Backend
from tensorgate.records import import_string
from tensorgate.registry import Registry
from tensorgate.runner import ModelSource
from tensorgate.runtime.dispatch.dispatcher import ModelDispatcher
from tensorgate.runtime.dispatch.placement import Placement
from tensorgate.runtime.environments.decoders import (
    decoder_requirements,
    obstacle_to_decoding,
    step_locations,
)
from tensorgate.runtime.loading import hub
from tensorgate.runtime.loading.axes import AxisFinder
from tensorgate.runtime.loading.batch_policy import settle_batching
from tensorgate.runtime.loading.engines.choice import Choice, Chooser
from tensorgate.runtime.loading.model_files import identity_of, named_paths
from tensorgate.runtime.loading.pinning import pin_source, pin_steps
from tensorgate.runtime.loading.sample_runs import SampleRunner
from tensorgate.runtime.loading.snapshot import Snapshot
from tensorgate.runtime.loading.sources import find_source, refuse_unnamed_code
from tensorgate.runtime.processes.codec_pool import CodecPool, InterfaceRef
from tensorgate.runtime.processes.machine import usable_cores
from tensorgate.runtime.processes.model_pool import ModelPool
from tensorgate.runtime.scheduling.autoscaler import Autoscaler, ScaledModel
from tensorgate.runtime.scheduling.batch_sizing import BatchPolicy
from tensorgate.runtime.scheduling.scaling import Allocation, ScalingState
from tensorgate.runtime.status import Decoding, EngineChoice
from tensorgate.tensors.spec import Signature
from tensorgate.usercode.pinned_files import SNAPSHOT_VARIABLE
from tensorgate.worker.host import LoadReport

log = logging.getLogger(__name__)

_SIDES = ("inputs", "outputs", "step_options")


@dataclass(frozen=True)
class Services:
    """What all the models of one gateway share."""

    registry: Registry
    codecs: CodecPool
    environ: Mapping[str, str]
    autoscaler: Autoscaler


@dataclass(frozen=True)
class LoadedModel:
    dispatcher: ModelDispatcher
    backend: str
    engine: EngineChoice
    notes: list[str]
    python: str
    """The version that its workers run on."""
    decoding: Decoding
    snapshot: Snapshot
    inferred: Mapping[str, Any]
    """The `inputs` and `outputs` that its own files gave, as a config would have them."""


async def load_model(
    name: str, version: str, config: ModelConfig, services: Services, cleanup: AsyncExitStack
) -> LoadedModel:
    """Loads a model. Whatever is started is entered into `cleanup`, whether or not the load succeeds."""
    snapshot = Snapshot()
    cleanup.push_async_callback(asyncio.to_thread, snapshot.close)
    services = replace(services, environ={**services.environ, SNAPSHOT_VARIABLE: str(snapshot.root)})
    try:
        return await _Load(name, version, config, services, cleanup, snapshot).run()
    except LoadError as error:  # the operator knows the files by their own paths
        raise LoadError(str(error).replace(str(snapshot.root), ""), error.key) from None


@dataclass
class _Load:
    name: str
    version: str
    config: ModelConfig
    services: Services
    cleanup: AsyncExitStack
    snapshot: Snapshot
    started: int = field(default_factory=time.time_ns)
    written_paths: dict[str, str] = field(default_factory=dict)
    """The hub's location of each folder or file that was downloaded."""
    inferred: dict[str, Any] = field(default_factory=dict)
    backend: Backend = field(init=False)
    source: ModelSource = field(init=False)
    pool: ModelPool = field(init=False)

    async def run(self) -> LoadedModel:
        entry = await self._pin_files()
        choice, report = await self._start_first_worker()
        draft = await self._draft_interface(entry, report)
        python, decoding = await self._check_decoding(draft, choice)
        codecs = self._codecs_for(draft, decoding)
        samples = SampleRunner(
            self.pool, list(draft.tensors.values()), draft.output_tensors, self.config.timeout
        )
        policy = await self._probe(draft, samples)
        interface = await self._try_steps(draft, samples, codecs, decoding)
        await self._pin_data(choice)
        dispatcher = await self._start_serving(interface, policy, codecs, decoding)
        for note in (notes := [*report.notes, *interface.spec.notes]):
            log.info("[%s] %s", self.name, note)
        return LoadedModel(
            dispatcher,
            self.backend.name,
            choice.engine,
            notes,
            python,
            decoding,
            self.snapshot,
            self.inferred,
        )

    async def _pin_files(self) -> dict[str, Any]:
        """Downloads and copies the model's files, and returns its config entry with the copies' paths."""
        named, location = named_paths(self.config), self.config.path
        path = await hub.localize_model(location, self.config.backend)
        written = self.config.model_dump(mode="json", exclude_unset=True)
        entry: dict[str, Any] = await hub.localize(written | {"path": path})
        self.config = ModelConfig.model_validate(entry)
        self.backend, source = await find_source(self.config, self.services.registry)
        if path != location:
            self.written_paths[path] = location
            refuse_unnamed_code(location, Path(path), self.backend, source)
        if source.path.is_file():
            await hub.fetch_beside(location, await asyncio.to_thread(self.backend.companions, source.path))
        self.source = await asyncio.to_thread(pin_source, self.snapshot, self.backend, source, named)
        for side in entry.keys() & _SIDES:
            entry[side] = await asyncio.to_thread(pin_steps, self.snapshot, entry[side], named)
        return entry

    async def _start_first_worker(self) -> tuple[Choice, LoadReport]:
        name, config, services = self.name, self.config, self.services
        choice = await Chooser(
            name, config, self.backend, self.source, services.registry, services.environ
        ).choose()
        plan, engine = choice.plan, choice.engine
        self.pool = ModelPool(
            plan.launch, plan.runner, plan.source, self.snapshot.source_for_script, config.gpus
        )
        self.cleanup.push_async_callback(self.pool.close)
        self.pool.is_serving = False
        report = await self.pool.add_replica()
        if "speed_up" in engine:
            gain, difference = max(engine["speed_up"].values()), engine["difference"]
            log.info("[%s] on %s: up to %gx as fast, within %.1g", name, engine["name"], gain, difference)
        for other, reason in engine.get("passed_over", {}).items():
            log.info("[%s] not on %s: %s", name, other, reason)
        return choice, report

    async def _draft_interface(self, entry: dict[str, Any], report: LoadReport) -> Interface:
        """Binds the config to the model's tensors, and tells the worker how they will come."""
        config, signature = self.config, Signature.from_json(report.signature)
        if not (config.inputs or config.outputs):
            entry = await self._suggested_entry(signature, entry.get("step_options", {}))
            signature = _with_freed_axes(signature, entry.get("inputs", {}))
        if not self.backend.runs_plain_code:
            signature = await AxisFinder(
                self.pool, self.source.inputs, config.timeout, config.precision
            ).revise(signature)
        spec = InterfaceSpec(signature.as_json(), entry.get("inputs", {}), entry.get("outputs", {}))
        draft = Interface(spec, self.services.registry.steps)
        for optional in (each for each in draft.inputs.values() if each.tensors[0].default is not None):
            optional.try_out()
        await self.pool.set_up("adapt", list(draft.tensors.values()), draft.model_outputs)
        return draft

    async def _suggested_entry(self, signature: Signature, changes: dict[str, Any]) -> dict[str, Any]:
        """Returns the inputs and outputs that come with the model, with the config's `step_options`."""
        entry = await asyncio.to_thread(self.backend.suggest_config, self.source, signature)
        steps = [
            step for side in entry.values() for tensor in side.values() for step in tensor.get("steps", ())
        ]
        for name, options in changes.items():
            if not (own := [step for step in steps if isinstance(step, dict) and name in step]):
                raise LoadError(f"no step {name} comes with this model", ["step_options", name])
            for step in own:
                step[name] = self.services.registry.steps[name].expand(step[name]) | options
        written = json.dumps(entry, ensure_ascii=False).replace(str(self.snapshot.root), "")
        for local, location in self.written_paths.items():
            written = written.replace(local, location)
        self.inferred = json.loads(written)
        path = self.source.path
        context = {"base": path if path.is_dir() else path.parent, "steps": self.services.registry.steps}
        try:
            config = ModelConfig.model_validate({"path": ".", **entry}, context=context)
        except ValidationError as error:
            fault = error.errors()[0]
            place = ".".join(map(str, fault["loc"]))
            raise LoadError(
                f"the steps that come with the model are faulty: {place}: {fault['msg']}"
            ) from None
        return config.model_dump(mode="json", exclude_unset=True)

    async def _check_decoding(self, draft: Interface, choice: Choice) -> tuple[str, Decoding]:
        """Returns the worker's Python version, and whether it can decode bodies itself."""
        installed = await self.pool.ask("installed", list(decoder_requirements()))
        obstacle = (
            "plain code may hold state, which a picture that crashes a decoder would cost it"
            if self.backend.runs_plain_code
            else obstacle_to_decoding(draft, choice.plan.launch.python, choice.plan.runner, installed)
        )
        return installed["python"], Decoding(obstacle is None, obstacle)

    def _codecs_for(self, draft: Interface, decoding: Decoding) -> CodecPool:
        codecs = self.services.codecs
        if draft.has_user_code:  # which may hang or crash, and must then hold up no other model
            codecs = CodecPool(self.services.environ, self.name, self.config.timeout)
            self.cleanup.push_async_callback(codecs.close)
        if draft.heavy_inputs and not decoding.in_worker:
            codecs.warm_up()
        return codecs

    async def _probe(self, draft: Interface, samples: SampleRunner) -> BatchPolicy:
        config, is_plain_code = self.config, self.backend.runs_plain_code
        if (config.batch and config.batch.enabled) or draft.has_output_steps or not is_plain_code:
            await samples.find_size()
        policy = await settle_batching(config, is_plain_code, samples, draft.model_outputs)
        policy.is_quick = 0 < samples.fastest < tuning.SLOW_SECONDS and usable_cores() > 1
        return policy

    async def _try_steps(
        self, draft: Interface, samples: SampleRunner, codecs: CodecPool, decoding: Decoding
    ) -> Interface:
        """Tries the steps where they will run, and returns the finished interface."""
        runs = await samples.sample_runs() if draft.has_output_steps else []
        is_heavy, steps = draft.heavy_inputs or draft.heavy_outputs, step_locations(draft)

        async def give_workers(spec: InterfaceSpec, lazily: bool) -> None:
            await self.pool.set_up("extend", import_string(DecodingHost), (spec, steps), lazily)

        if decoding.in_worker and is_heavy:
            await give_workers(draft.spec, lazily=False)
            spec = await self.pool.ask("extension", "try_out", runs)
        else:
            spec = await codecs.ask(InterfaceRef(draft), "try_out", runs) if is_heavy else draft.try_out(runs)
        if decoding.in_worker:
            await give_workers(spec, lazily=not (is_heavy or draft.has_output_steps))
        return Interface(spec, self.services.registry.steps)

    async def _pin_data(self, choice: Choice) -> None:
        """Copies the files that a script has read. One that is newer than the load is not what it read."""
        if self.source.path in self.snapshot.pinned:
            files = list(map(Path, [*choice.data_files, *await self.pool.ask("data_files")]))
            older = (file for file in files if (found := identity_of(file)) and found[-1] < self.started)
            await asyncio.to_thread(self.snapshot.pin, older)

    async def _start_serving(
        self, interface: Interface, policy: BatchPolicy, codecs: CodecPool, decoding: Decoding
    ) -> ModelDispatcher:
        config, pool, cores = self.config, self.pool, usable_cores()
        if policy.max_rows and config.retry:
            await pool.set_up("start_audit", config.precision)
        await pool.ask("tidy")
        pool.restarts, pool.is_serving = 0, True  # made-up inputs may have killed a worker
        further = (pool.add_replica() for _ in range((config.replicas or len(config.device)) - 1))
        for result in await asyncio.gather(*further, return_exceptions=True):
            if isinstance(result, BaseException):
                raise result
        grows = not (config.replicas or self.backend.runs_plain_code or config.gpus)
        placement = Placement(interface, codecs, decoding.in_worker, not grows and pool.size < cores)
        dispatcher = ModelDispatcher(self.name, self.version, pool, policy, placement)
        self.cleanup.push_async_callback(dispatcher.quarantine.tasks.cancel)

        replicas = max(pool.size, config.max_replicas or (cores // pool.threads if grows else 0))
        state = ScalingState(
            Allocation(pool.size, pool.threads), Allocation(replicas, config.threads or cores)
        )
        scaled = ScaledModel(self.name, pool, dispatcher.batcher, dispatcher.runner.stats, state)
        self.services.autoscaler.add(scaled)
        self.cleanup.push_async_callback(self.services.autoscaler.remove, scaled)
        return dispatcher


def _with_freed_axes(signature: Signature, suggested: dict[str, Any]) -> Signature:
    """Frees the axes that a backend names. It may know that a size which its files state is not binding."""
    shapes = {entry.get("tensor"): entry["shape"] for entry in suggested.values() if entry.get("shape")}
    inputs = []
    for spec in signature.inputs:
        for axis, dim in enumerate(shapes.get(spec.name, ())[: len(spec.shape)]):
            spec = spec.with_axis(axis, dim) if isinstance(dim, str) else spec
        inputs.append(spec)
    return replace(signature, inputs=tuple(inputs))

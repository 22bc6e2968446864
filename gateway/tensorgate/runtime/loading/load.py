"""Bringing a model from its config entry to serving: environment, worker, interface, probe."""

import asyncio
import logging
import math
import time
from collections.abc import Mapping
from contextlib import AsyncExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from tensorgate.config.schema import ModelConfig
from tensorgate.errors import GatewayError, LoadError
from tensorgate.interface.interface import Interface
from tensorgate.plugin import Backend
from tensorgate.registry import Registry
from tensorgate.runner import ModelSource
from tensorgate.runtime.dispatch.dispatcher import ModelDispatcher
from tensorgate.runtime.environments.decoders import (
    decoder_requirements,
    obstacle_to_decoding,
    step_locations,
)
from tensorgate.runtime.loading import hub
from tensorgate.runtime.loading.batch_probe import Finding, probe_rows
from tensorgate.runtime.loading.engines.choice import Chooser
from tensorgate.runtime.loading.model_files import identity_of, named_paths
from tensorgate.runtime.loading.pinning import pin_source, pin_steps
from tensorgate.runtime.loading.run_cost import Cost, measure
from tensorgate.runtime.loading.sample_runs import SampleRunner
from tensorgate.runtime.loading.snapshot import Snapshot
from tensorgate.runtime.loading.sources import find_source
from tensorgate.runtime.processes.codec_pool import CodecPool, InterfaceRef
from tensorgate.runtime.processes.machine import usable_cores
from tensorgate.runtime.processes.pool import ModelPool
from tensorgate.runtime.scheduling.autoscaler import Autoscaler, Share
from tensorgate.runtime.scheduling.batch_sizing import SLOW_SECONDS, BatchPolicy
from tensorgate.tensors.spec import Signature, TensorSpec
from tensorgate.worker.pinned_files import SNAPSHOT_VARIABLE

log = logging.getLogger(__name__)

_SIDES = ("inputs", "outputs")
_DEFAULT_MAX_ROWS = 64
_BATCH_SECONDS = 0.1
# An engine keeps kernels and buffers for every shape, so where shapes vary, each batch size costs much more.
_BATCH_SECONDS_WITH_FREE_AXES = 0.045
_PARALLEL_SECONDS = 7e-4
_READER = "tensorgate.interface.decoding_host:DecodingHost"


@dataclass(frozen=True)
class Services:
    """What all the models of one gateway share."""

    registry: Registry
    codecs: CodecPool
    environ: Mapping[str, str]
    autoscaler: Autoscaler


@dataclass(frozen=True)
class Loaded:
    dispatcher: ModelDispatcher
    backend: str
    engine: Mapping[str, Any]
    notes: list[str]
    python: str
    """The version that its workers run on."""
    obstacle_to_decoding: str | None
    """Why codec workers read its heavy bodies, where its own workers do not."""
    snapshot: Snapshot


async def load_model(name: str, config: ModelConfig, services: Services, cleanup: AsyncExitStack) -> Loaded:
    """Whatever is started is entered into `cleanup`, whether or not the load succeeds."""
    snapshot = Snapshot()
    cleanup.push_async_callback(asyncio.to_thread, snapshot.close)
    services = replace(services, environ={**services.environ, SNAPSHOT_VARIABLE: str(snapshot.root)})
    try:
        return await _Load(name, config, services, cleanup, snapshot).run()
    except LoadError as error:  # the operator knows the files by their own paths
        raise LoadError(str(error).replace(str(snapshot.root), ""), error.key) from None


@dataclass
class _Load:
    name: str
    config: ModelConfig
    services: Services
    cleanup: AsyncExitStack
    snapshot: Snapshot
    started: int = field(default_factory=time.time_ns)

    async def run(self) -> Loaded:
        name, services = self.name, self.services
        entry, backend, source = await self._pin_files()
        config = self.config
        choice = await Chooser(name, config, backend, source, services.registry, services.environ).choose()
        plan = choice.plan
        pool = ModelPool(plan.launch, plan.runner, plan.source, self.snapshot, config.gpus)
        self.cleanup.push_async_callback(pool.close)
        loaded = await pool.add()
        _log_engine(name, choice.facts)

        signature = Signature.from_json(loaded["signature"])
        if not (config.inputs or config.outputs):
            entry = await _suggested(backend, source, signature, services.registry)
        recipe = {"signature": loaded["signature"], **{side: entry.get(side, {}) for side in _SIDES}}
        draft = Interface(recipe, services.registry.steps)
        installed = await pool.ask("installed", list(decoder_requirements()))
        obstacle = (
            "plain code may hold state, which a picture that crashes a decoder would cost it"
            if backend.runs_plain_code
            else obstacle_to_decoding(draft, plan.launch.python, installed)
        )
        codecs = self._codecs_for(draft, workers_read := obstacle is None)

        samples = SampleRunner(name, draft, pool, config.timeout)
        if (config.batch and config.batch.enabled) or draft.has_output_steps or not backend.runs_plain_code:
            await samples.find_size()
        policy = BatchPolicy(config.timeout, config.retry)
        outputs = [spec for spec in signature.outputs if spec.name in draft.output_tensors]
        policy.reason, cost = await _decide_batching(config, backend, samples, policy, outputs)
        policy.is_quick = 0 < samples.fastest < SLOW_SECONDS and usable_cores() > 1
        interface = await self._try_steps(draft, samples, pool, codecs, workers_read)
        if source.path in self.snapshot.pinned:
            await asyncio.to_thread(self._pin_data, [*choice.data_files, *await pool.ask("data_files")])

        if policy.max_rows and config.retry:
            await pool.set_up("start_audit", config.precision)
        await pool.ask("tidy")
        pool.restarts = 0  # made-up inputs may have killed a worker
        await _add_replicas(pool, (config.replicas or len(config.device)) - 1)
        grows = not (config.replicas or backend.runs_plain_code or config.gpus)
        dispatcher = ModelDispatcher(name, interface, pool, policy, codecs, workers_read, grows)
        self.cleanup.push_async_callback(dispatcher.quarantine.close)
        stated = config.batch and config.batch.max_size
        dispatcher.slice_rows = stated or max(policy.max_rows, int(0.05 / cost.per_row) if cost else 1 << 62)
        services.autoscaler.add(share := _share(config, grows, dispatcher))
        self.cleanup.push_async_callback(services.autoscaler.remove, share)
        notes = [*loaded["notes"], *interface.recipe["notes"]]
        for note in notes:
            log.info("[%s] %s", name, note)
        return Loaded(
            dispatcher, backend.name, choice.facts, notes, installed["python"], obstacle, self.snapshot
        )

    async def _pin_files(self) -> tuple[dict[str, Any], Backend, ModelSource]:
        """The config's entry and the model's source, with downloads and copies for the originals."""
        named = named_paths(self.config)
        entry = await hub.localize(self.config.model_dump(mode="json", exclude_unset=True))
        self.config = ModelConfig.model_validate(entry)
        backend, source = await find_source(self.config, self.services.registry)
        source = await asyncio.to_thread(pin_source, self.snapshot, backend, source, named)
        for side in entry.keys() & _SIDES:
            entry[side] = await asyncio.to_thread(pin_steps, self.snapshot, entry[side], named)
        return entry, backend, source

    def _pin_data(self, files: list[str]) -> None:
        """One that is newer than the load was made by it, or is not what was read."""
        identities = {Path(file): identity_of(Path(file)) for file in files}
        self.snapshot.pin(file for file, found in identities.items() if found and found[-1] < self.started)

    def _codecs_for(self, draft: Interface, workers_read: bool) -> CodecPool:
        codecs = self.services.codecs
        if draft.has_user_code:  # which may hang or crash, and must then hold up no other model
            codecs = CodecPool(self.services.environ, self.name, self.config.timeout)
            self.cleanup.push_async_callback(codecs.close)
        if draft.heavy_inputs and not workers_read:
            codecs.warm_up()
        return codecs

    async def _try_steps(
        self, draft: Interface, samples: SampleRunner, pool: ModelPool, codecs: CodecPool, workers_read: bool
    ) -> Interface:
        """The finished interface. Its steps are tried where they will run."""
        runs = await samples.sample_runs() if draft.has_output_steps else []
        is_heavy, steps = draft.heavy_inputs or draft.heavy_outputs, step_locations(draft)
        if workers_read and is_heavy:
            await pool.extend(_READER, draft.recipe, steps)
            found = await pool.ask("extension", "try_out", runs)
        else:
            found = (
                await codecs.ask(InterfaceRef(draft), "try_out", runs) if is_heavy else draft.try_out(runs)
            )
        recipe = {**draft.recipe, **found}
        if workers_read:
            await pool.extend(_READER, recipe, steps, lazily=not (is_heavy or draft.has_output_steps))
        return Interface(recipe, self.services.registry.steps)


def _log_engine(name: str, engine: Mapping[str, Any]) -> None:
    if "speed_up" in engine:
        gain = max(engine["speed_up"].values())
        log.info(
            "[%s] on %s: up to %gx as fast, within %.1g", name, engine["name"], gain, engine["difference"]
        )
    for other, reason in engine.get("passed_over", {}).items():
        log.info("[%s] not on %s: %s", name, other, reason)


async def _suggested(backend: Backend, source: ModelSource, signature: Signature, registry: Registry) -> Any:
    entry = await asyncio.to_thread(backend.suggest_config, source, signature)
    context = {"base": source.path if source.path.is_dir() else source.path.parent, "steps": registry.steps}
    try:
        config = ModelConfig.model_validate({"path": ".", **entry}, context=context)
    except ValidationError as error:
        fault = error.errors()[0]
        place = ".".join(map(str, fault["loc"]))
        raise LoadError(f"the steps that come with the model are faulty: {place}: {fault['msg']}") from None
    return config.model_dump(mode="json", exclude_unset=True)


def _share(config: ModelConfig, grows: bool, dispatcher: ModelDispatcher) -> Share:
    replicas, threads = dispatcher.pool.size, dispatcher.pool.threads
    most_replicas = max(1, usable_cores() // threads) if grows else replicas
    most_replicas = max(config.max_replicas, replicas) if config.max_replicas else most_replicas
    most_threads = config.threads or usable_cores()
    return Share(
        dispatcher.name,
        dispatcher.pool,
        dispatcher.batcher,
        (replicas, most_replicas),
        (threads, most_threads),
    )


async def _add_replicas(pool: ModelPool, count: int) -> None:
    for result in await asyncio.gather(*(pool.add() for _ in range(count)), return_exceptions=True):
        if isinstance(result, BaseException):
            raise result


async def _decide_batching(
    config: ModelConfig,
    backend: Backend,
    samples: SampleRunner,
    policy: BatchPolicy,
    outputs: list[TensorSpec],
) -> tuple[str, Cost | None]:
    batch = config.batch
    if batch is not None and not batch.enabled:
        return "the config turns it off", None
    if batch is None and backend.runs_plain_code:
        return "plain code is batched only when `batch` is set", None
    verdict = await probe_rows(samples, outputs, config.precision)
    if batch is not None and verdict.finding is Finding.MIXED:
        raise LoadError(f"batching would give wrong answers: {verdict.reason}; set `batch: false`", ["batch"])
    if verdict.finding is not Finding.INDEPENDENT and (
        batch is None or verdict.finding is not Finding.UNPROVEN
    ):
        return verdict.reason, None
    cost = None
    if verdict.finding is Finding.INDEPENDENT and samples.free and not backend.runs_plain_code:
        try:
            cost = await measure(samples.time_run, samples.specs, samples.free)
        except GatewayError:
            return "it fails on a larger made-up batch", None
    policy.max_rows = (batch and batch.max_size) or (cost.best_rows if cost else _DEFAULT_MAX_ROWS)
    policy.parallel_rows = min(math.ceil(_PARALLEL_SECONDS / cost.per_row), policy.max_rows) if cost else 1
    has_free_axes = any(isinstance(dim, str) for spec in samples.specs for dim in spec.shape[1:])
    seconds = _BATCH_SECONDS_WITH_FREE_AXES if has_free_axes else _BATCH_SECONDS
    policy.max_seconds = max(seconds, 12 * cost.fixed) if cost and batch is None else 0
    policy.max_wait = batch.max_wait_ms / 1000 if batch else 0
    return (verdict.reason if verdict.finding is Finding.INDEPENDENT else "the config turns it on"), cost

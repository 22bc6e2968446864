"""Bringing a model from its config entry to serving: environment, worker, interface, probe."""

from __future__ import annotations

import asyncio
import logging
import math
import os
import sys
from collections.abc import Mapping
from contextlib import AsyncExitStack
from dataclasses import dataclass
from pathlib import Path

from tensorgate.config.schema import InputConfig, ModelConfig, TensorConfig
from tensorgate.errors import GatewayError, LoadError
from tensorgate.interface.interface import Interface
from tensorgate.locations import split_attribute
from tensorgate.plugin import Backend
from tensorgate.registry import Registry
from tensorgate.runner import Declared, ModelSource
from tensorgate.runtime import hub, probe
from tensorgate.runtime.batcher import Policy
from tensorgate.runtime.codecs import Codecs, Shared
from tensorgate.runtime.environments import interpreter_for
from tensorgate.runtime.fleet import Fleet
from tensorgate.runtime.governor import Governor, Share, useful_threads
from tensorgate.runtime.machine import gpu_count, usable_cores
from tensorgate.runtime.probe import Cost, Finding
from tensorgate.runtime.process import Launch, thread_environ
from tensorgate.runtime.serving import Serving
from tensorgate.runtime.trials import Trials

log = logging.getLogger(__name__)

_DEFAULT_MAX_ROWS = 64
_QUICK_SECONDS = 5e-4
_PARALLEL_SECONDS = 7e-4
_READER = "tensorgate.runtime.reading_host:RequestReader"


@dataclass(frozen=True)
class Services:
    """What all the models of one gateway share."""

    registry: Registry
    codecs: Codecs
    environ: Mapping[str, str]
    governor: Governor


@dataclass(frozen=True)
class Loaded:
    serving: Serving
    backend: str
    batching: str
    """Why batching is on or off."""
    notes: list[str]


async def load_model(name: str, config: ModelConfig, services: Services, cleanup: AsyncExitStack) -> Loaded:
    """Whatever is started is entered into `cleanup`, whether or not the load succeeds."""
    entry = await hub.localize(config.model_dump(mode="json", exclude_unset=True))
    config = ModelConfig.model_validate(entry)
    source = _source(config)
    backend = services.registry.backend_for(config.backend, source)
    if source.weights and not backend.takes_weights:
        raise LoadError(f"the {backend.name} backend takes no `weights`", ["weights"])
    if config.gpus:
        await _require_gpus(backend, config.gpus)
    python = await interpreter_for(backend, source, config.environment)
    grows = not (config.replicas or backend.runs_plain_code or config.gpus)
    workers_read = grows and python == sys.executable
    if not workers_read and any(entry.image for entry in config.inputs.values()):
        services.codecs.warm_up()
    # A runner sets its framework's threads itself. Plain code has only these variables to go by.
    threads = config.threads or (usable_cores() // (config.replicas or 1) if backend.runs_plain_code else 1)
    launch = Launch(
        name,
        "tensorgate.worker.host:ModelHost",
        {**backend.environ, **services.environ, **thread_environ(max(threads, 1))},
        python,
        [backend.runner],
        logging.INFO if backend.runs_plain_code else logging.DEBUG,
    )
    fleet = Fleet(launch, backend.runner, source, config.gpus)
    cleanup.push_async_callback(fleet.close)
    loaded = await fleet.add()
    for note in loaded["notes"]:
        log.info("[%s] %s", name, note)

    recipe = {
        "signature": loaded["signature"],
        "inputs": entry.get("inputs", {}),
        "outputs": entry.get("outputs", {}),
    }
    draft = Interface(recipe, services.registry.steps)
    trials = Trials(name, draft, fleet, config.timeout)
    wants_batches = config.batch.enabled if config.batch else not backend.runs_plain_code
    if wants_batches or draft.has_output_steps or not backend.runs_plain_code:
        await trials.find_size()
    policy = Policy(config.timeout, config.retry)
    batching, cost = await _decide_batching(config, backend, trials, policy)
    runs = await trials.sample_runs() if draft.has_output_steps else []
    if workers_read and draft.heavy_inputs:
        await fleet.extend(_READER, recipe)
        recipe |= await fleet.ask("extension", "try_out", runs)
    elif draft.heavy_inputs or draft.heavy_outputs:
        recipe |= await services.codecs.ask(Shared(draft), "try_out", runs)
    else:
        recipe |= draft.try_out(runs)

    if workers_read:
        await fleet.extend(_READER, recipe, lazily=not draft.heavy_inputs)
    await _add_replicas(fleet, (config.replicas or len(config.device)) - 1)
    serving = Serving(name, Interface(recipe, services.registry.steps), fleet, policy, services.codecs)
    stated = config.batch and config.batch.max_size
    serving.slice_rows = stated or max(policy.max_rows, int(0.05 / cost.per_row) if cost else 1 << 62)
    serving.workers_read = workers_read
    policy.is_quick = 0 < trials.fastest < _QUICK_SECONDS and usable_cores() > 1
    share = _share(config, grows, serving, trials.fastest)
    services.governor.add(share)
    cleanup.push_async_callback(services.governor.remove, share)
    return Loaded(serving, backend.name, batching, loaded["notes"])


def _share(config: ModelConfig, grows: bool, serving: Serving, seconds: float) -> Share:
    replicas, threads = serving.fleet.size, serving.fleet.threads
    most_replicas = max(1, usable_cores() // threads) if grows else replicas
    most_threads = config.threads or useful_threads(seconds)
    return Share(
        serving.name, serving.fleet, serving.batcher, (replicas, most_replicas), (threads, most_threads)
    )


def _source(config: ModelConfig) -> ModelSource:
    scheme, _, name = config.path.rpartition("://")
    path, attribute = (scheme, name) if scheme else split_attribute(config.path)
    for key, location in (("path", None if scheme else path), ("weights", config.weights)):
        if location is not None and not os.path.exists(location):
            raise LoadError(f"{location} does not exist", [key])
    return ModelSource(
        Path(path),
        attribute,
        Path(config.weights) if config.weights else None,
        _declared(config.inputs),
        _declared(config.outputs),
        config.options,
        config.threads or 1,
        config.gpus[0] if config.gpus else None,
        scheme or None,
    )


async def _require_gpus(backend: Backend, gpus: list[int]) -> None:
    """Checked before gigabytes of a GPU build are installed for nothing."""
    if not backend.runs_on_gpus:
        raise LoadError(f"the {backend.name} backend does not choose a device", ["device"])
    count = await asyncio.to_thread(gpu_count)
    if max(gpus) >= count:
        raise LoadError(f"there is no gpu:{max(gpus)}; nvidia-smi finds {count} on this machine", ["device"])


def _declared(entries: Mapping[str, TensorConfig]) -> tuple[Declared, ...]:
    declared: dict[str, Declared] = {}
    for name, entry in entries.items():
        # With steps, a range is about what clients send and not about the tensor.
        bounds = entry.range if isinstance(entry, InputConfig) and not entry.steps else None
        declared.setdefault(
            entry.tensor or name, Declared(entry.tensor or name, entry.dtype, entry.shape, bounds)
        )
    return tuple(declared.values())


async def _add_replicas(fleet: Fleet, count: int) -> None:
    for result in await asyncio.gather(*(fleet.add() for _ in range(count)), return_exceptions=True):
        if isinstance(result, BaseException):
            raise result


async def _decide_batching(
    config: ModelConfig, backend: Backend, trials: Trials, policy: Policy
) -> tuple[str, Cost | None]:
    batch = config.batch
    if batch is not None and not batch.enabled:
        return "the config turns it off", None
    if batch is None and backend.runs_plain_code:
        return "plain code is batched only when `batch` is set", None
    verdict = await probe.probe_rows(trials.run, trials.specs, trials.free)
    if batch is not None and verdict.finding is Finding.MIXED:
        raise LoadError(f"batching would give wrong answers: {verdict.reason}; set `batch: false`", ["batch"])
    if verdict.finding is not Finding.INDEPENDENT and (
        batch is None or verdict.finding is not Finding.UNPROVEN
    ):
        return verdict.reason, None
    cost = None
    if verdict.finding is Finding.INDEPENDENT and trials.free and not backend.runs_plain_code:
        try:
            cost = await probe.measure(trials.time_run, trials.specs, trials.free)
        except GatewayError:
            return "it fails on a larger made-up batch", None
    policy.max_rows = (batch and batch.max_size) or (cost.best_rows if cost else _DEFAULT_MAX_ROWS)
    policy.parallel_rows = min(math.ceil(_PARALLEL_SECONDS / cost.per_row), policy.max_rows) if cost else 1
    policy.max_wait = batch.max_wait_ms / 1000 if batch else 0
    return (verdict.reason if verdict.finding is Finding.INDEPENDENT else "the config turns it on"), cost

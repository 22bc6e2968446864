"""Choosing the engine that a model is served on."""

import asyncio
import json
import logging
import math
import shutil
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from filelock import AsyncFileLock
from packaging.requirements import Requirement

from tensorgate.cache.entries import ensure
from tensorgate.config.schema import EnvironmentConfig, ModelConfig
from tensorgate.errors import GatewayError, LoadError, suggest
from tensorgate.plugin import Backend, Converter
from tensorgate.registry import Registry
from tensorgate.runner import ModelSource
from tensorgate.runtime.environments.interpreters import interpreter_for, interpreter_with
from tensorgate.runtime.loading.engines import cache, parity
from tensorgate.runtime.loading.launch import LaunchPlan, plan_launch
from tensorgate.runtime.loading.sample_runs import SampleRunner
from tensorgate.runtime.processes.model_pool import LOAD_SECONDS, ModelPool
from tensorgate.runtime.processes.worker_process import Launch, Worker
from tensorgate.runtime.status import EngineChoice
from tensorgate.tensors.spec import Signature

log = logging.getLogger(__name__)

_CONVERTED = "tensorgate.worker.converted"
_NOT_INSTALLED = "the converter could not be installed"
_RECORD = "record.json"
_RUN_SECONDS = 60


@dataclass(frozen=True)
class Choice:
    plan: LaunchPlan
    engine: EngineChoice
    data_files: Sequence[str] = ()
    """What a script read as it was converted."""


@dataclass(frozen=True)
class Chooser:
    name: str
    config: ModelConfig
    backend: Backend
    source: ModelSource
    registry: Registry
    environ: Mapping[str, str]

    async def choose(self) -> Choice:
        engines = self._candidates()
        if not engines:
            return Choice(await self._native(), {"name": self.backend.name})
        versions = {name: await self._version(engine) for name, engine in engines.items()}
        settings = [self.config.engine, self.source.precision, versions, self.config.environment.model_dump()]
        folder, record = await self._record(engines, settings)
        # Which files a script takes its weights from shows only once it has run.
        if (data := await asyncio.to_thread(cache.digests_of, record["data"])) != record["data"]:
            folder, record = await self._record(engines, [*settings, data])
        chosen = record["engine"]
        if chosen["name"] not in engines:
            return Choice(await self._native(), chosen)
        engine, target = engines[chosen["name"]], folder / record["format"]
        plan = await self._converted(engine, target, record["signature"], record["accepted"])
        return Choice(plan, chosen, list(record["data"]))

    async def _record(self, engines: Mapping[str, Backend], settings: Any) -> tuple[Path, dict[str, Any]]:
        files = await asyncio.to_thread(self.backend.files, self.source)
        folder = await asyncio.to_thread(cache.folder_for, self.source, files, settings)
        await ensure(folder, partial(self._hold_contest, engines), proof=_RECORD)
        return folder, json.loads(next(folder.glob("*.json")).read_text())

    def _candidates(self) -> dict[str, Backend]:
        wanted, precision = self.config.engine, self.source.precision
        engines = {
            backend.engine.name: backend for backend in self.registry.backends.values() if backend.engine
        }
        if wanted in (None, self.backend.name) or engines.get(wanted or "") is self.backend:
            if precision not in self.backend.precisions:
                raise LoadError(
                    f"{self.backend.name} does not compute in {precision}; set `engine`", ["precision"]
                )
            return {}
        if wanted != "auto" and wanted not in engines:
            raise LoadError(f"unknown engine '{wanted}'; {suggest(wanted, ['auto', *engines])}", ["engine"])
        if self.source.gpu is not None:
            raise LoadError("engines run on the CPU; remove `engine` or `device`", ["engine"])
        chosen = {
            name: e for name, e in engines.items() if wanted in ("auto", name) and e is not self.backend
        }
        if wanted != "auto" and precision not in engines[wanted].precisions:
            raise LoadError(f"{wanted} does not compute in {precision}", ["precision"])
        return chosen

    async def _version(self, engine: Backend) -> str:
        try:
            python = await interpreter_for(engine, self.source, EnvironmentConfig())
        except LoadError:
            return "absent"
        return await asyncio.to_thread(
            cache.installed_version, python, Requirement(engine.requirements.packages[0]).name
        )

    async def _native(self) -> LaunchPlan:
        source = (
            self.source
            if self.source.precision in self.backend.precisions
            else replace(self.source, precision="f32")
        )
        return await plan_launch(self.name, self.config, self.backend, source, self.environ)

    async def _converted(self, engine: Backend, folder: Path, signature: Any, accepted: Any) -> LaunchPlan:
        precision = self.source.precision if self.source.precision in engine.precisions else "f32"
        memo = {"runner": engine.runner, "signature": signature, "accepted": accepted}
        source = ModelSource(
            folder, threads=self.source.threads, precision=precision, converted=True, memo=memo
        )
        config = self.config.model_copy(update={"environment": EnvironmentConfig()})
        plan = await plan_launch(self.name, config, engine, source, self.environ)
        return replace(plan, runner=f"{_CONVERTED}:ConvertedRunner")

    async def _hold_contest(self, engines: Mapping[str, Backend], folder: Path) -> None:
        # One contest at a time on a machine, since two would spoil each other's timings.
        async with AsyncFileLock(folder.with_name("contest.lock")):
            log.info("[%s] converting, checking and timing, once: %s", self.name, ", ".join(engines))
            record = await self._contest(engines, folder)
        for other in folder.iterdir():
            if other.name != record.get("format"):
                shutil.rmtree(other)
        # Staying on the framework for want of a converter is no verdict: the next load tries again.
        reasons = record["engine"]["passed_over"].values()
        is_final = "format" in record or not any(_NOT_INSTALLED in reason for reason in reasons)
        (folder / (_RECORD if is_final else "provisional.json")).write_text(json.dumps(record))

    async def _contest(self, engines: Mapping[str, Backend], folder: Path) -> dict[str, Any]:
        passed_over: dict[str, str] = {}
        entries: list[dict[str, Any]] = []
        async with _on_trial(await self._native()) as (framework, signature):
            data = await asyncio.to_thread(cache.digests_of, await framework.pool.ask("data_files"))
            try:
                reference = await parity.ask_framework(framework, Signature.from_json(signature))
            except LoadError as error:
                passed_over = dict.fromkeys(engines, str(error))
        failed_formats: dict[str, str] = {}
        for name, engine in engines.items():
            if name not in passed_over:
                try:
                    entries.append(await self._enter(engine, folder, signature, reference, failed_formats))
                except LoadError as error:
                    passed_over[name] = str(error)
        if self.config.engine != "auto" and not entries:
            raise LoadError(
                f"{self.config.engine} cannot serve it: {passed_over[self.config.engine or '']}", ["engine"]
            )
        entries.sort(key=lambda entry: -math.prod(entry["engine"]["speed_up"].values()))
        winner = next(
            (e for e in entries if self.config.engine != "auto" or min(e["engine"]["speed_up"].values()) > 1),
            None,
        )
        for chosen in (entry["engine"] for entry in entries if entry is not winner):
            gains = " and ".join(f"{gain:g}x" for gain in chosen["speed_up"].values())
            passed_over[chosen["name"]] = f"not the fastest, at {gains} the framework's speed"
        record = winner or {"engine": {"name": self.backend.name}}
        return {**record, "data": data, "engine": {**record["engine"], "passed_over": passed_over}}

    async def _enter(
        self,
        engine: Backend,
        folder: Path,
        signature: Any,
        reference: parity.Reference,
        failed: dict[str, str],
    ) -> dict[str, Any]:
        """Returns the engine's record, with the first format that it runs correctly."""
        assert engine.engine is not None
        reasons = []
        for converter in (
            c for name in engine.engine.formats for c in self.backend.converters if c.format == name
        ):
            target = folder / converter.format
            try:
                await self._convert(converter, signature, target, failed)
                plan = await self._converted(engine, target, signature, {})
                async with _on_trial(plan) as (model, _):
                    precision, is_optional = plan.source.precision, self.config.engine == "auto"
                    found = await parity.measure(model, reference, precision, is_optional)
            except LoadError as error:
                reasons.append(f"as {converter.format}, {str(error).splitlines()[0]}")
                continue
            gains = zip(("one_row", "batch"), found.gains, strict=False)
            chosen = {
                "name": engine.engine.name,
                "precision": precision,
                "speed_up": {size: round(gain, 2) for size, gain in gains},
                "difference": found.largest_difference,
                "accepts": {name: accepted._asdict() for name, accepted in found.accepted.items()},
            }
            return {
                "format": converter.format,
                "signature": signature,
                "accepted": found.accepted,
                "engine": chosen,
            }
        raise LoadError("; ".join(reasons) or f"a {self.backend.name} model has no converter for it")

    async def _convert(
        self, converter: Converter, signature: Any, target: Path, failed: dict[str, str]
    ) -> None:
        if not target.exists():
            target.mkdir()
            try:
                python = await self._converters_python(converter)
            except LoadError as error:
                failed[converter.format] = f"{_NOT_INSTALLED}: {error}"
                raise LoadError(failed[converter.format]) from None
            environ = {**self.backend.environ, **self.environ}
            modules = [converter.function, *self.backend.builds_on]
            launch = Launch(self.name, f"{_CONVERTED}:ConverterHost", environ, python, modules, logging.DEBUG)
            worker = await Worker.spawn(launch)
            try:
                await worker.ask(
                    "convert", converter.function, self.source, signature, target, timeout=LOAD_SECONDS
                )
            except (LoadError, GatewayError) as error:
                failed[converter.format] = f"the conversion failed: {error}"
            finally:
                await worker.stop()
        if converter.format in failed:
            raise LoadError(failed[converter.format])

    async def _converters_python(self, converter: Converter) -> str:
        needs = await asyncio.to_thread(self.backend.requirements_for, self.source)
        needs = replace(needs, python=",".join(filter(None, [needs.python, converter.python])))
        extra = (*converter.packages, *self.config.environment.requirements)
        return await interpreter_with(f"{self.backend.name}-to-{converter.format}", needs, extra)


@asynccontextmanager
async def _on_trial(plan: LaunchPlan) -> AsyncIterator[tuple[SampleRunner, Any]]:
    """Loads a model for checks that may kill it, and gives its runner and its signature as JSON."""
    pool = ModelPool(plan.launch, plan.runner, plan.source, lambda source: source)
    pool.is_serving = False
    try:
        signature = Signature.from_json(written := (await pool.add_replica()).signature)
        yield (
            SampleRunner(pool, signature.inputs, [spec.name for spec in signature.outputs], _RUN_SECONDS),
            written,
        )
    except GatewayError as error:
        raise LoadError(f"on made-up inputs, {error}") from None
    finally:
        await pool.close()

"""A model's name, and which of its versions answers to it."""

import asyncio
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from typing import Any, Protocol

from tensorgate.config.schema import ModelConfig
from tensorgate.errors import LoadError
from tensorgate.interface.reader import Reader
from tensorgate.runtime.catalog.model_version import ModelVersion
from tensorgate.runtime.loading.model_files import versions_of
from tensorgate.runtime.requests import Endpoint, ReplyTo
from tensorgate.runtime.status import EndpointStatus, first_line

MakeVersion = Callable[[str, str, ModelConfig], ModelVersion]


class VersionEndpoint(Endpoint, Protocol):
    def measure_memory(self) -> int: ...


class ModelEndpoint(Endpoint, Protocol):
    """A model, whether it runs in this gateway or elsewhere in a cluster."""

    @property
    def versions(self) -> Mapping[str, VersionEndpoint]: ...

    @property
    def counts_as_ready(self) -> bool:
        """Whether the gateway may call itself ready, which one worker's restart does not change."""


class Model(Endpoint):
    """A model that runs here. Each reload makes a new one, which takes over the unchanged versions."""

    def __init__(self, name: str, config: ModelConfig, make: MakeVersion) -> None:
        self.name = name
        self.config = config
        self.versions = {number: make(name, number, entry) for number, entry in versions_of(config).items()}
        self.default = next(iter(self.versions.values()))
        self.default.on_demand = config.load == "on_demand"
        self.rejected: dict[str, ModelVersion] = {}
        """Versions that failed to load, in whose place an earlier one serves."""

    def submit(self, reader: Reader, body: Any, reply_to: ReplyTo) -> None:
        self.default.submit(reader, body, reply_to)

    async def load(self, before: Model | None, used: Collection[str | None], retry_failed: bool) -> None:
        """Loads the versions that are needed. `used` are those that routes and pipelines name."""
        was_loaded = before is not None and before.default.loaded is not None
        needs_default = was_loaded or None in used or self.config.load == "at_start"
        chosen = None
        for number in list(self.versions):
            old = before.versions.get(number) if before else None
            version = await self._current(number, before, retry_failed)
            is_needed = (chosen is None and needs_default) or number in used or bool(old and old.loaded)
            has_rested = version.stamp is not None and version.failure is None
            if is_needed and not (version.held or version.failure or (has_rested and version is old)):
                await version.load()
            if version.failure and old is not None and old.loaded:
                self.rejected[number], version = version, old
            self.versions[number] = version
            if chosen is None and not version.failure:
                chosen = version
        if chosen is None and before is not None and was_loaded:
            self.rejected |= self.versions
            self.versions[before.default.number] = chosen = before.default
        self.default = chosen or next(iter(self.versions.values()))
        for version in self.versions.values():
            version.on_demand |= version.failure is None

    async def _current(self, number: str, before: Model | None, retry_failed: bool) -> ModelVersion:
        """Returns the running version if its files and settings are the same, or else the new one."""
        new = self.versions[number]
        for old in (before.versions.get(number), before.rejected.get(number)) if before else ():
            if (
                old
                and old.config == new.config
                and not (old.failure and retry_failed)
                and await old.is_unchanged()
            ):
                return old
        if before and (old := before.versions.get(number)) and old.config == new.config:
            new.further_files = old.further_files  # so that a failed load is tried again once they are mended
        new.held = before is not None and before.default.held
        return new

    async def is_current(self) -> bool:
        """Whether a reload would find the same versions and files."""
        tried = {**self.versions, **self.rejected}
        numbers = await asyncio.to_thread(versions_of, self.config)
        return all([number in tried and await tried[number].is_unchanged() for number in numbers]) and (
            self.default.number in numbers or bool(self.rejected)
        )

    @property
    def failure(self) -> LoadError | None:
        """Why it failed to load, or why a newer version that never took traffic did."""
        versions = (*self.rejected.values(), *self.versions.values())
        newer = (version for version in versions if int(version.number) >= int(self.default.number))
        return next(
            (version.failure for version in (*self.rejected.values(), *newer) if version.failure), None
        )

    @property
    def ready(self) -> bool:
        return self.default.ready

    @property
    def backlogged(self) -> bool:
        return self.default.backlogged

    @property
    def counts_as_ready(self) -> bool:
        return self.default.ready or self.default.held or self.default.state == "restarting"

    def status(self) -> EndpointStatus:
        rejected = self.failure if self.failure is not self.default.failure else None
        return replace(
            self.default.status(), versions=list(self.versions)[::-1], reload_error=first_line(rejected)
        )

"""What a config serves, through every change to it."""

import asyncio
import logging
from collections.abc import Callable, Iterator, Mapping, Sequence

from tensorgate.config.document import ConfigError
from tensorgate.config.schema import Config, ModelConfig
from tensorgate.errors import BadRequest, Key, NotFound, Unavailable, without_paths
from tensorgate.observe.request_record import Observer
from tensorgate.observe.tracing import start_tracing
from tensorgate.runtime.catalog.catalog import Catalog
from tensorgate.runtime.catalog.endpoint_ref import EndpointRef
from tensorgate.runtime.catalog.memory_budget import MemoryManager
from tensorgate.runtime.catalog.model import ModelEndpoint
from tensorgate.runtime.catalog.model_version import ModelVersion
from tensorgate.runtime.config_source import ConfigSource
from tensorgate.runtime.keyring import Keyring
from tensorgate.runtime.loading.load import Services
from tensorgate.runtime.processes.codec_pool import CodecPool
from tensorgate.runtime.processes.worker_process import worker_environ
from tensorgate.runtime.requests import Endpoint
from tensorgate.runtime.scheduling.autoscaler import Autoscaler
from tensorgate.runtime.tasks import Tasks

log = logging.getLogger(__name__)

_FIXED_AT_START = ("host", "port", "grpc_port", "listeners", "tls", "cors", "watch")


class Gateway:
    """The runtime's entry point. It finds endpoints by name, and loads, reloads and stops them."""

    def __init__(self, source: ConfigSource, remote: Mapping[str, ModelEndpoint] = {}) -> None:
        """Reads the config, or raises `ConfigError`. `remote` has the models that run elsewhere."""
        self.source = source
        self.registry = source.registry
        self.draining = False
        self.on_reload: list[Callable[[], None]] = []
        """These are called when the catalog or the keys have changed."""
        config = source.read()
        self.keyring = Keyring(source, config.server)
        self.keyring.on_change.append(self._keys_changed)
        self.tasks = Tasks()
        self._remote = remote
        environ = self._environ = worker_environ([key.secret for key in self.keyring.keys])
        self.codecs = CodecPool(environ)
        self.observer = Observer(lambda name: name in self.catalog.endpoints)
        self._tracing = start_tracing()
        self.observer.export = self._tracing.export if self._tracing else None
        self._services = Services(source.registry, self.codecs, environ, Autoscaler())
        self._refs: dict[str, EndpointRef] = {}
        self._versions: set[ModelVersion] = set()
        self._memory = MemoryManager(lambda: self.catalog)
        self._changing = asyncio.Lock()
        self.catalog = self._catalog_of(config)

    @property
    def config(self) -> Config:
        return self.catalog.config

    @property
    def endpoints(self) -> Mapping[str, Endpoint]:
        return {name: self._ref(name) for name in self.catalog.endpoints}

    @property
    def ready(self) -> bool:
        return self.catalog.ready and not self.draining

    def find(self, name: str, version: str | None = None) -> Endpoint:
        target = name.replace("@", "?") if version is None else f"{name}@{version}"
        self.catalog.find(target)
        return self._ref(target)

    def service_name(self, named: str | None) -> str:
        """Returns the name that a Paddle Serving request is for. It may leave out the only one."""
        candidates = [name for name in self.catalog.endpoints if name not in self.catalog.used]
        if not named and len(candidates) > 1:
            raise NotFound("the request names no service; bind its port to one in `server.listeners`")
        return named or candidates[0]

    def failures(self) -> Iterator[tuple[Key, str]]:
        return self.catalog.failures()

    def faults(self) -> ConfigError | None:
        faults = [self.source.document.fault(key, message) for key, message in self.failures()]
        return ConfigError(faults) if faults else None

    async def load(self) -> None:
        async with self._changing:
            self.tasks.start(self.keyring.follow())
            self._memory.start()
            await self.catalog.load(None)

    async def reload(self, retry_failed: bool = False) -> list[str]:
        """Loads a new catalog, swaps it in, and drains the old. Returns the faults of what has failed."""
        async with self._changing:
            old, known = self.catalog, set(self.failures())
            try:
                new = self._catalog_of(self._allowed_change(await asyncio.to_thread(self.source.read, True)))
                await new.load(old, retry_failed)
                # A change that would take a working route or pipeline down is not made at all.
                if broken := [
                    (key, text)
                    for key, text in new.failures()
                    if key[0] != "models" and (key, text) not in known
                ]:
                    raise ConfigError([self.source.document.fault(*failure) for failure in broken])
            except ConfigError as error:
                log.error("the config is not applied, and the old one keeps serving:\n%s", error)
                old.reload_error = without_paths(str(error))
            else:
                await self.keyring.accept(new.config.server)
                self._swap(old, new, known)
            current = set(self.catalog.versions())
            leaving = self._versions - current
            await asyncio.gather(*(version.retire() for version in leaving))
            self._versions -= leaving
            self._versions |= current
            return without_paths(self.catalog.reload_error or str(self.faults() or "")).splitlines()

    def _swap(self, old: Catalog, new: Catalog, known: set[tuple[Key, str]]) -> None:
        self.catalog = new
        for ref in self._refs.values():
            ref.forget()
        for callback in self.on_reload:
            callback()
        for name, model in new.models.items():
            before = old.models[name].default if name in old.models else None
            if model.default is not before and model.default.loaded:
                log.info("[%s] now serving version %s, freshly loaded", name, model.default.number)
            if before and before in model.versions.values() and not new.is_wanted(before):
                before.unload()
        for failure in set(self.failures()) - known:
            log.error("failed to load: %s", self.source.document.fault(*failure))

    def _keys_changed(self) -> None:
        """Drops what was cached by requests' headers, and keeps the new keys from later workers."""
        for name in self._environ.keys() - worker_environ([key.secret for key in self.keyring.keys]).keys():
            del self._environ[name]
        for callback in self.on_reload:
            callback()

    def _allowed_change(self, config: Config) -> Config:
        if config.server.auth is None and not self.keyring.is_open:
            message = "is missing, and this gateway has had keys; to serve without, write `auth: none`"
            raise ConfigError([self.source.document.fault(("server", "auth"), message)])
        fixed = {key: getattr(self.config.server, key) for key in _FIXED_AT_START}
        if changed := [key for key, value in fixed.items() if getattr(config.server, key) != value]:
            message = "changes only at a restart; restart the gateway, or put the old value back"
            raise ConfigError([self.source.document.fault(("server", key), message) for key in changed])
        return config

    async def manage(self, action: str, name: str, parameters: Sequence[str] = ()) -> None:
        """Carries out an operator's `load` or `unload`. A load also picks up changed files."""
        if any(key == "config" or key.startswith("file:") for key in parameters):
            raise BadRequest("a model's config and files cannot be sent; the gateway's own config names them")
        if name not in self.catalog.models:
            raise NotFound(
                f"the config names no such model; it has {', '.join(list(self.catalog.models)[:20])}"
            )
        for version in self.catalog.models[name].versions.values():
            version.held = action == "unload"
        if action == "unload":
            await asyncio.gather(
                *(version.retire() for version in self.catalog.models[name].versions.values())
            )
            return
        await self.reload(retry_failed=True)
        model = self.catalog.models.get(name)
        if model is None or not await model.default.load() or model.failure:
            raise Unavailable(without_paths(f"model '{name}' failed to load: {model and model.failure}"))

    async def close(self) -> None:
        await self.tasks.cancel()
        await self._memory.tasks.cancel()
        await asyncio.gather(*(version.close() for version in self._versions))
        await self._services.autoscaler.close()
        await self.codecs.close()
        if self._tracing:
            await asyncio.to_thread(self._tracing.close)

    def _catalog_of(self, config: Config) -> Catalog:
        def make(name: str, number: str, entry: ModelConfig) -> ModelVersion:
            version = ModelVersion(name, number, entry, self._services, self._memory.room_for)
            self._versions.add(version)
            return version

        return Catalog(config, make, self._ref, self.codecs, self._remote)

    def _ref(self, target: str) -> Endpoint:
        if target not in self._refs:
            self._refs[target] = EndpointRef(target, lambda: self.catalog)
        return self._refs[target]

"""Everything that one config serves."""

from __future__ import annotations

import asyncio
from collections.abc import Iterator

from tensorgate.config.schema import Config
from tensorgate.errors import Key, NotFound, quote, suggest
from tensorgate.registry import Registry
from tensorgate.runtime.calls import Endpoint
from tensorgate.runtime.codecs import Codecs
from tensorgate.runtime.governor import Governor
from tensorgate.runtime.loading import Services
from tensorgate.runtime.model import Model
from tensorgate.runtime.pipelines import Pipeline
from tensorgate.runtime.process import worker_environ
from tensorgate.runtime.routes import Route


class Gateway:
    def __init__(self, config: Config, registry: Registry) -> None:
        self.config = config
        self.registry = registry
        self.draining = False
        environ = worker_environ(config.server.auth.keys if config.server.auth else ())
        self.codecs = Codecs(environ)
        self.models = {name: Model(name, entry) for name, entry in config.models.items()}
        self.endpoints: dict[str, Endpoint] = dict(self.models)
        find = self.endpoints.__getitem__
        self.routes = {name: Route(name, entry, find) for name, entry in config.routes.items()}
        self.pipelines = {
            name: Pipeline(name, entry, find, self.codecs) for name, entry in config.pipelines.items()
        }
        self.endpoints |= {**self.routes, **self.pipelines}
        self._services = Services(registry, self.codecs, environ, Governor())

    async def load(self) -> None:
        """Loads the models side by side. One that fails is in `failures`, and the others serve."""
        await asyncio.gather(*map(self._load_model, self.models.values()))

    async def _load_model(self, model: Model) -> None:
        await model.load(self._services)
        graphs: list[Route | Pipeline] = [*self.routes.values(), *self.pipelines.values()]
        for graph in graphs * (1 + len(self.pipelines)):  # one may stand on another
            graph.check()

    async def close(self) -> None:
        await asyncio.gather(*(model.close() for model in self.models.values()), self.codecs.close())

    def failures(self) -> Iterator[tuple[Key, str]]:
        """What failed to load, each with the config key to blame."""
        for section, entries in (
            ("models", self.models),
            ("routes", self.routes),
            ("pipelines", self.pipelines),
        ):
            for name, entry in entries.items():
                if entry.failure:
                    yield (section, name, *entry.failure.key), str(entry.failure)

    @property
    def ready(self) -> bool:
        serving = all(model.state in ("ready", "restarting") for model in self.models.values())
        return serving and not self.draining and not any(self.failures())

    def find(self, name: str, version: str | None = None) -> Endpoint:
        if name not in self.endpoints:
            raise NotFound(f"no model {quote(name)}; {suggest(name, self.endpoints)}")
        if version not in (None, "1"):
            raise NotFound(f"model '{name}' has no version {quote(version)}")
        return self.endpoints[name]

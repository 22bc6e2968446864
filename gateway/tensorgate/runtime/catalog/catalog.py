"""Everything that one reading of the config names. A reload builds another beside it, then swaps."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping

from tensorgate.config.schema import Config, PipelineConfig, RouteConfig
from tensorgate.errors import Key, LoadError, NotFound, quote, suggest
from tensorgate.runtime.catalog.model import MakeVersion, Model, ModelEndpoint
from tensorgate.runtime.catalog.model_version import ModelVersion
from tensorgate.runtime.processes.codec_pool import CodecPool
from tensorgate.runtime.requests import Endpoint
from tensorgate.runtime.routing.pipelines import Pipeline
from tensorgate.runtime.routing.routes import Route


class Catalog:
    """The models, routes and pipelines of one config, by name."""

    def __init__(
        self,
        config: Config,
        make: MakeVersion,
        live: Callable[[str], Endpoint],
        codecs: CodecPool,
        remote: Mapping[str, ModelEndpoint],
    ) -> None:
        """`live` finds a target in whichever catalog is serving. `remote` has models that run elsewhere."""
        self.config = config
        self.models = {name: Model(name, e, make) for name, e in config.models.items() if name not in remote}
        self.all_models: dict[str, ModelEndpoint] = {**self.models, **remote}
        self.routes = {name: Route(name, entry, live) for name, entry in config.routes.items()}
        self.pipelines = {
            name: Pipeline(name, entry, live, codecs) for name, entry in config.pipelines.items()
        }
        self.graphs: dict[str, Route | Pipeline] = {**self.routes, **self.pipelines}
        self.endpoints: dict[str, Endpoint] = {**self.all_models, **self.graphs}
        self.reload_error: str | None = None
        """Why the config on disk has not replaced this catalog."""
        self.used = versions_used(config)
        self._only_shadows = _shadows(config) - _answering(config)

    def find(self, target: str) -> Endpoint:
        """Returns the endpoint for `name` or `name@version`, or raises `NotFound`."""
        name, pinned, version = target.partition("@")
        if name not in self.endpoints:
            raise NotFound(f"no model {quote(name)}; {suggest(name, self.endpoints)}")
        if not pinned or (name in self.graphs and version == "1"):
            return self.endpoints[name]
        if name in self.graphs or version not in self.all_models[name].versions:
            raise NotFound(f"model '{name}' has no version {quote(version)}")
        return self.all_models[name].versions[version]

    async def load(self, before: Catalog | None, retry_failed: bool = False) -> None:
        """Loads the models side by side. One that fails keeps no other from serving."""

        async def load_model(model: Model) -> None:
            await model.load(
                before.models.get(model.name) if before else None, self.used.get(model.name, ()), retry_failed
            )
            if before is None and model.name in self.used:
                self.check_graphs()

        await asyncio.gather(*map(load_model, self.models.values()))
        self.check_graphs()
        for name, route in self.routes.items():
            if before and name in before.routes and before.routes[name].config == route.config:
                route.shadow = before.routes[name].shadow

    def check_graphs(self) -> None:
        """Gives each route and pipeline its contract, or its failure, from the models loaded so far."""
        for name in self.config.graphs_in_order():
            graph = self.graphs[name]
            try:
                graph.check({target: self.find(target).status().contract for target in graph.config.targets})
                graph.failure = None
            except (LoadError, NotFound) as error:
                graph.failure = error if isinstance(error, LoadError) else LoadError(str(error))

    def versions(self) -> list[ModelVersion]:
        return [version for model in self.models.values() for version in model.versions.values()]

    def is_wanted(self, version: ModelVersion) -> bool:
        """Whether it answers to its model's name, or a route or a pipeline names it."""
        return version is self.models[version.name].default or version.number in self.used.get(
            version.name, ()
        )

    def failures(self) -> Iterator[tuple[Key, str]]:
        """Yields what failed to load, each with the config key to blame."""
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
        """Whether everything can answer. A model that is only a shadow does not count."""
        models = (model for name, model in self.all_models.items() if name not in self._only_shadows)
        return all(model.counts_as_ready for model in models) and not any(
            g.failure for g in self.graphs.values()
        )


def versions_used(config: Config) -> dict[str, set[str | None]]:
    """Returns the versions of each name that routes and pipelines use, with None for the highest."""
    used: dict[str, set[str | None]] = defaultdict(set)
    for target in _answering(config) | _shadows(config):
        name, _, version = target.partition("@")
        used[name].add(version or None)
    return used


def _answering(config: Config) -> set[str]:
    graphs: list[RouteConfig | PipelineConfig] = [*config.routes.values(), *config.pipelines.values()]
    return {target for graph in graphs for target in graph.targets}


def _shadows(config: Config) -> set[str]:
    return {route.shadow for route in config.routes.values() if route.shadow}

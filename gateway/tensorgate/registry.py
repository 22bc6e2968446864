"""The backends and steps that the installed plugins offer."""

import logging
from dataclasses import dataclass, field
from importlib.metadata import EntryPoint, entry_points

import pluggy

from tensorgate import plugin
from tensorgate.errors import LoadError, suggest, summarize
from tensorgate.file_kinds import advice_for
from tensorgate.plugin import Backend, JsonApi, ModelSource, PipelineTemplate, Step

log = logging.getLogger(__name__)


@dataclass
class Registry:
    backends: dict[str, Backend] = field(default_factory=dict)
    steps: dict[str, type[Step]] = field(default_factory=dict)
    templates: dict[str, type[PipelineTemplate]] = field(default_factory=dict)
    apis: dict[str, type[JsonApi]] = field(default_factory=dict)
    origins: dict[tuple[str, str], str] = field(default_factory=dict)
    """The distribution behind each kind and name, such as ("backend", "paddle")."""
    broken: dict[str, str] = field(default_factory=dict)
    """Why each skipped plugin was skipped."""

    @classmethod
    def discover(cls, quiet: bool = False) -> Registry:
        registry = cls()
        # Ours go first, so that installing a plugin cannot take a name away from a working config.
        for entry in sorted(
            entry_points(group="tensorgate"), key=lambda e: (_origin(e) != "tensorgate", e.name)
        ):
            try:
                registry._add(entry)
            except (Exception, SystemExit) as error:
                name = f"{entry.name} ({_origin(entry)})"
                registry.broken[name] = summarize(error)
                log.log(
                    logging.DEBUG if quiet else logging.WARNING,
                    "skipped the plugin %s: %s",
                    name,
                    registry.broken[name],
                )
        return registry

    def _add(self, entry: EntryPoint) -> None:
        # A manager per plugin, so that one failing hook takes nothing else with it.
        manager = pluggy.PluginManager("tensorgate")
        manager.add_hookspecs(plugin)
        module = entry.load()
        if (version := getattr(module, "TENSORGATE_API", 1)) != plugin.API_VERSION:
            found = f"built for plugin API {version}, and this tensorgate has {plugin.API_VERSION}"
            raise ValueError(f"it was {found}; upgrade the older of the two")
        manager.register(module, entry.name)
        manager.check_pending()
        backends: dict[str, Backend] = {}
        steps: dict[str, type[Step]] = {}
        manager.hook.register_backends(register=lambda backend: backends.update({backend.name: backend}))
        manager.hook.register_steps(register=steps.__setitem__)
        templates: dict[str, type[PipelineTemplate]] = {}
        apis: dict[str, type[JsonApi]] = {}
        manager.hook.register_templates(register=templates.__setitem__)
        manager.hook.register_apis(register=lambda api: apis.update({api.path: api}))
        offered = {"backend": [*backends], "step": [*steps], "template": [*templates], "URL": [*apis]}
        claims = [(kind, name) for kind, names in offered.items() for name in names]
        for kind, name in claims:
            if owner := self.origins.get((kind, name)):
                raise ValueError(
                    f"the {kind} name '{name}' already belongs to {owner}; uninstall one of them"
                )
        self.backends |= backends
        self.steps |= steps
        self.templates |= templates
        self.apis |= apis
        self.origins |= dict.fromkeys(claims, _origin(entry))

    def backend_for(self, name: str | None, source: ModelSource) -> Backend:
        path = source.path
        if source.scheme is not None:
            owners = {scheme: backend for backend in self.backends.values() for scheme in backend.schemes}
            if source.scheme not in owners:
                hint = suggest(source.scheme, ["hf", *owners])
                raise LoadError(f"no backend reads {source.scheme}:// paths; {hint}", ["path"])
            return owners[source.scheme]
        if name is not None:
            if name not in self.backends:
                raise LoadError(f"unknown backend '{name}'; {suggest(name, self.backends)}", ["backend"])
            return self.backends[name]
        scores = {
            backend: backend.recognize_with_weights(path) if source.weights else backend.recognize(path)
            for backend in self.backends.values()
        }
        if not any(scores.values()):
            advice = advice_for(path) or f"the backends are {', '.join(self.backends)}"
            raise LoadError(f"no backend finds a model in {path}; {advice}", ["path"])
        return max(scores, key=scores.__getitem__)


def _origin(entry: EntryPoint) -> str:
    return entry.dist.name if entry.dist else "unknown"

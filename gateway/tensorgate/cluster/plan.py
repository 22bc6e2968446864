"""What a config means on a cluster: the part of it that each deployment gets, and what cannot work."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from tensorgate.config.document import ConfigError, Document
from tensorgate.config.schema import Config
from tensorgate.config.server import AuthConfig, KeyConfig, ServerConfig
from tensorgate.errors import Key
from tensorgate.runtime.catalog.catalog import versions_used
from tensorgate.runtime.config_source import ConfigSource

_NOT_ON_RAY = {
    "grpc_port": "gRPC is not served on Ray; remove this, or serve without Ray",
    "listeners": "Ray Serve has one HTTP port for the whole cluster; remove this, or serve without Ray",
    "admin_keys": "there are no management calls on Ray; remove this, and deploy again to make a change",
    "memory_budget": "on Ray no gateway sees all of a node's models; give each model a `max_memory` instead",
    "max_connections": "Ray's proxy holds the connections; remove this, and limit them in front of Ray",
    "read_timeout": "Ray's proxy holds the connections; remove this, and limit them in front of Ray",
    "watch": "files are not watched on Ray; remove this, and deploy again to make a change",
}


KeyMark = tuple[int, bytes]
"""A key's length and digest."""


class SettledSource(ConfigSource):
    """A config that was read and checked where it was deployed from."""

    def __init__(self, config: Config, document: Document) -> None:
        super().__init__(lambda: document)
        self.document = document
        self._config = config

    def read(self, is_running: bool = False) -> Config:
        return self._config

    @property
    def file(self) -> None:
        """There is no file to watch, since it is on the machine that deployed the config."""


@dataclass(frozen=True)
class ModelPlan:
    """All that a model's replica is told. It holds no key."""

    name: str
    config: Config
    document: Document
    used: set[str | None]
    key_marks: frozenset[KeyMark]
    """These let it recognise the keys among its node's environment variables."""

    def keys_within(self, text: str) -> set[str]:
        lengths = {length for length, _ in self.key_marks}
        parts = (text[at : at + length] for length in lengths for at in range(len(text) - length + 1))
        return {part for part in parts if _mark_of(part) in self.key_marks}


class ClusterPlan:
    def __init__(self, source: ConfigSource) -> None:
        """Reads the config, or raises `ConfigError`."""
        self.config = source.read()
        whole = source.document
        self.document = Document(whole.file, whole.base, lines=whole.lines)
        """The config's document without its values, which include the keys. It gives each fault a line."""

    def refuse(self, further: Mapping[Key, str]) -> None:
        """Raises `ConfigError` for the settings that cannot work on Ray, and for the `further` ones."""
        server = self.config.server
        stated = server.model_dump(include=set(_NOT_ON_RAY), exclude_unset=True, exclude_none=True)
        faults: dict[Key, str] = {
            ("server", key): _NOT_ON_RAY[key]
            for key, value in stated.items()
            if value is not False and value != ()
        }
        if faults := faults | dict(further):
            raise ConfigError([self.document.fault(*fault) for fault in faults.items()])

    @property
    def limits_rates(self) -> bool:
        """Whether a key has a `rate`. Each ingress counts for itself, so there can then be only one."""
        return any(key.rate for key in self.config.server.keys)

    def for_ingress(self) -> Config:
        """Returns the config with the keys spelled out, so that no node needs their files."""
        server = self.config.server
        keys = tuple(
            KeyConfig(key=secret, models=entry.models, rate=entry.rate)
            for entry in server.keys
            for secret in entry.secrets()
        )
        spelled = server.model_copy(update={"auth": AuthConfig(keys=keys)}) if keys else server
        return self.config.model_copy(update={"server": spelled})

    def for_model(self, name: str) -> ModelPlan:
        """Returns a replica's plan: one worker, with the cores and the GPU that Ray has set aside."""
        entry = self.config.models[name]
        worker = {"replicas": None, "max_replicas": 1, "threads": entry.threads or 1}
        alone = entry.model_copy(update=worker | {"device": ("gpu:0",) if entry.gpus else ("cpu",)})
        config = Config.model_construct(server=ServerConfig(), models={name: alone})
        marks = frozenset(_mark_of(secret) for key in self.config.server.keys for secret in key.secrets())
        return ModelPlan(name, config, self.document, versions_used(self.config)[name], marks)

    def scaling(self, name: str) -> tuple[int, int]:
        """Returns the fewest and the most replicas."""
        entry = self.config.models[name]
        fewest = entry.replicas or len(entry.device)
        return fewest, max(fewest, entry.max_replicas or 0)

    def resources(self, name: str) -> dict[str, Any]:
        """Returns what Ray sets aside for each replica."""
        entry = self.config.models[name]
        memory = {"memory": int(entry.max_memory)} if entry.max_memory else {}
        return {"num_cpus": entry.threads or 1, "num_gpus": int(bool(entry.gpus)), **memory}


def _mark_of(text: str) -> KeyMark:
    return len(text), hashlib.sha256(text.encode(errors="surrogateescape")).digest()

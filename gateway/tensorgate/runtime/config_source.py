"""The config that a gateway serves, read with the steps that its plugins offer."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from tensorgate.config.document import ConfigError, Document
from tensorgate.config.loader import expanded, load_config
from tensorgate.config.schema import Config
from tensorgate.registry import Registry


class ConfigSource:
    """A config that can be read again."""

    document: Document
    """As it was last read."""

    def __init__(self, read: Callable[[], Document], server: Mapping[str, Any] = {}) -> None:
        """`server` overrides keys of that section."""
        self.registry = Registry.discover()
        self._read = read
        self._server = {key: value for key, value in server.items() if value is not None}
        self._seen: Any = None

    def read(self) -> Config:
        """Raises `ConfigError` with every fault at once."""
        self._seen = None
        self.document = self._read()
        self._seen = expanded(self.document)
        return load_config(self.document, self.registry.steps, self._server)

    def has_changed(self) -> bool:
        try:
            return bool(expanded(self._read()) != self._seen)
        except ConfigError:
            return self._seen is not None

    def paths(self, config: Config) -> list[Path]:
        """The config's own file, its folder of models and its files of keys."""
        document = self.document
        folder = document.data.get("models") if isinstance(document.data, dict) else None
        keys = [key.file for key in (*config.server.keys, *config.server.admin_keys)]
        named = [
            document.file and Path(document.file).absolute(),
            isinstance(folder, str) and document.base / folder,
            *keys,
        ]
        return [Path(path) for path in named if path]

"""The config that a gateway serves, read with the steps that its plugins offer."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from tensorgate.config.document import ConfigError, Document
from tensorgate.config.loader import expanded, load_config
from tensorgate.config.schema import Config
from tensorgate.registry import Registry


class ConfigSource:
    """A config that can be read again."""

    document: Document
    """The config's document as it was last read."""

    def __init__(self, read: Callable[[], Document], server: Mapping[str, Any] = {}) -> None:
        """Takes the function that reads the document. `server` overrides keys of that section."""
        self.registry = Registry.discover()
        self._read = read
        self._server = {key: value for key, value in server.items() if value is not None}
        self._seen: Any = None

    def read(self, is_running: bool = False) -> Config:
        """Reads and checks the config, or raises `ConfigError` with every fault at once."""
        self._seen = None
        self.document = self._read()
        self._seen = expanded(self.document)
        return load_config(self.document, self.registry, self._server, is_running)

    def peek(self) -> tuple[Document | None, Config | None]:
        """Returns the file as it is now, as far as it parses and is valid. It does not count as read."""
        document = None
        with suppress(ConfigError):
            document = self._read()
            return document, load_config(document, self.registry, self._server, is_running=True)
        return document, None

    @property
    def file(self) -> Path | None:
        return self.document.base / Path(self.document.file).name if self.document.file else None

    def has_changed(self) -> bool:
        try:
            return bool(expanded(self._read()) != self._seen)
        except ConfigError:
            return self._seen is not None

    def paths(self) -> list[Path]:
        """Returns the config's own file, and its folder of models."""
        document = self.document
        folder = document.data.get("models") if isinstance(document.data, dict) else None
        return [path for path in (self.file, isinstance(folder, str) and document.base / folder) if path]

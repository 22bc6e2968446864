"""A settings file, each of whose keys must be read or dismissed by name."""

from pathlib import Path
from typing import Any, Self

from tensorgate.runner import LoadError
from tensorgate_hub.files import read_json


def unsupported(file: Path, what: str) -> LoadError:
    remedy = "give the model's `inputs` and `outputs` in a config instead"
    return LoadError(f"{file} uses {what}, which is not supported; {remedy}", ["path"])


class Settings:
    """As a context manager, it refuses the keys that were left unread."""

    def __init__(
        self, file: Path, section: str | None = None, defaults: dict[str, Any] | None = None
    ) -> None:
        self.file = file
        found = read_json(file)[section] if section else read_json(file)
        self._unread = {key: value for key, value in found.items() if value is not None}
        self._values = (defaults or {}) | self._unread

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        if failure is None and self._unread:
            raise self.unsupported(next(iter(self._unread)))

    def get(self, key: str, default: Any = None) -> Any:
        self._unread.pop(key, None)
        return self._values.get(key, default)

    def ignore(self, keys: str) -> None:
        """Dismisses the keys, parted by spaces, that have no bearing on an answer."""
        for key in keys.split():
            self.get(key)

    def require(self, key: str, *allowed: Any) -> Any:
        """Returns a key's value if it is one of these. The first is the default."""
        if (value := self.get(key, allowed[0])) not in allowed:
            raise self.unsupported(key)
        return value

    def unsupported(self, key: str) -> LoadError:
        return unsupported(self.file, f"`{key}: {str(self._values.get(key))[:60]}`")

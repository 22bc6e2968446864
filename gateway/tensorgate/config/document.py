"""A YAML file as plain data, with the line of every key."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError

from tensorgate.errors import Key

VARIABLE = re.compile(r"\$\{([A-Za-z_]\w*)\}")
MAX_DEPTH = 64
# Counted after aliases are expanded, since a few lines of them can stand for billions of values.
MAX_VALUES = 1_000_000


@dataclass(frozen=True)
class Fault:
    file: str
    line: int | None
    key: Key
    message: str

    def __str__(self) -> str:
        place = f"{self.file}:{self.line}" if self.line else self.file
        key = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in self.key).lstrip(".")
        return ": ".join(filter(None, (place, key, self.message)))


class ConfigError(Exception):
    def __init__(self, faults: list[Fault]) -> None:
        super().__init__("\n".join(map(str, sorted(faults, key=lambda fault: fault.line or 0))))


@dataclass
class Document:
    file: str
    base: Path
    data: Any = None
    lines: dict[Key, int] = field(default_factory=dict)
    faults: list[Fault] = field(default_factory=list)

    @classmethod
    def read(cls, path: Path) -> Document:
        document = cls(str(path), path.absolute().parent)
        try:
            text = path.read_bytes()
            document.data = document._plain(YAML().load(text), ())
        except OSError as error:
            raise ConfigError([document.fault((), error.strerror or str(error))]) from None
        except MarkedYAMLError as error:
            line = error.problem_mark.line + 1 if error.problem_mark else None
            # A duplicate's message would quote both values, which may be keys.
            problem = str(error.problem).partition(" with value")[0]
            hint = "; indent with spaces, not tabs" if "'\\t'" in problem else ""
            if "\N{NO-BREAK SPACE}".encode() in text:
                hint += "; the file has no-break spaces, which YAML does not take for spaces"
            raise ConfigError([Fault(str(path), line, (), f"invalid YAML: {problem}{hint}")]) from None
        except (YAMLError, ValueError) as error:
            problem = str(error).partition("\n")[0]
            raise ConfigError([document.fault((), f"not YAML in UTF-8 or UTF-16: {problem}")]) from None
        except RecursionError:
            limits = f"more than {MAX_DEPTH} levels or {MAX_VALUES:,} values, the limit"
            raise ConfigError([document.fault((), f"the config has {limits}")]) from None
        except TypeError, AttributeError, LookupError, AssertionError:  # what ruamel.yaml does not foresee
            problem = "a key is not plain text, a tag does not fit its value, or a mapping merges itself"
            raise ConfigError([document.fault((), f"invalid YAML: {problem}")]) from None
        return document

    def fault(self, key: Key, message: str) -> Fault:
        """Returns a fault at `key`, on the line of the nearest key that the file has."""
        known = (key[:length] for length in range(len(key), 0, -1) if key[:length] in self.lines)
        return Fault(self.file, self.lines.get(next(known, ())), key, message)

    def _plain(self, node: Any, key: Key) -> Any:
        if len(key) > MAX_DEPTH or len(self.lines) > MAX_VALUES:
            raise RecursionError
        if isinstance(node, dict):
            return {str(name): self._child(node, name, (*key, str(name))) for name in node}
        if isinstance(node, list):
            return [self._child(node, index, (*key, index)) for index in range(len(node))]
        return self._with_variables(node, key) if isinstance(node, str) else node

    def _child(self, parent: Any, name: Any, key: Key) -> Any:
        # Merged keys, and the pairs in `[resize: 28]`, have no position of their own.
        position = (parent.lc.data or {}).get(name)
        self.lines[key] = position[0] + 1 if position else self.lines.get(key[:-1], 1)
        return self._plain(parent[name], key)

    def _with_variables(self, text: str, key: Key) -> str:
        def value(match: re.Match[str]) -> str:
            if match[1] not in os.environ:
                self.faults.append(self.fault(key, f"the environment variable {match[1]} is not set"))
            return os.environ.get(match[1], match[0])

        return VARIABLE.sub(value, text)

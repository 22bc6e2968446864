"""An export's settings, each of which must be read or dismissed by name."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tensorgate.runner import Signature

_REQUIRED: Any = object()
_NULLS = ("null", "Null", "NULL", "~", "")
_FLAGS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


class Unsupported(Exception):
    """The file asks for something that is not served. The message names it."""


class Keys:
    """One mapping of the file. Its values are all text, since a label may be `no` or `007`."""

    def __init__(self, mapping: Any, name: str = "", family: list[Keys] | None = None) -> None:
        if not isinstance(mapping, dict) and mapping not in (*_NULLS, None):
            raise Unsupported(f"{name}: {mapping}")
        self.name = name
        self._values = (
            {k: v for k, v in mapping.items() if v not in _NULLS} if isinstance(mapping, dict) else {}
        )
        self.names: list[str] = list(mapping) if isinstance(mapping, dict) else []
        self._unread = dict.fromkeys(self._values)
        self._family = [] if family is None else family
        self._family.append(self)

    def __contains__(self, key: str) -> bool:
        return key in self._values

    def get(self, key: str, default: Any = _REQUIRED) -> Any:
        self._unread.pop(key, None)
        if key not in self._values and default is _REQUIRED:
            raise Unsupported(f"{self.name or 'a top level'} with no {key}")
        return self._values.get(key, default)

    def flag(self, key: str, default: bool) -> bool:
        return _FLAGS[self.word(key, str(default).lower(), *_FLAGS)]

    def word(self, key: str, default: str, *others: str) -> str:
        """Returns one of some words, in lower case."""
        if (word := str(self.get(key, default)).lower()) not in (default, *others):
            raise self.unsupported(key)
        return word

    def whole(self, key: str, default: Any = _REQUIRED) -> int:
        try:
            return int(self.get(key, default))
        except TypeError, ValueError:
            raise self.unsupported(key) from None

    def wholes(self, key: str, count: int, default: Any = _REQUIRED) -> list[int]:
        """Returns a list of integers. One alone stands for all."""
        value = self.get(key, default)
        listed = value if isinstance(value, list) else [value] * count
        if len(listed) != count or not all(str(item).lstrip("-").isdecimal() for item in listed):
            raise self.unsupported(key)
        return list(map(int, listed))

    def renamed(self, **names: str) -> dict[str, Any]:
        """Returns those of some keys that are given, under our names for them."""
        return {ours: self.get(theirs) for ours, theirs in names.items() if theirs in self}

    def section(self, key: str) -> Keys:
        return Keys(self.get(key, None), key, self._family)

    def operators(self, key: str) -> Iterator[Keys]:
        """Yields a list's entries, which are written as `{type: Name, ...}` or as `{Name: {...}}`."""
        for entry in self.get(key):
            if "type" in entry:
                yield Keys({k: v for k, v in entry.items() if k != "type"}, entry["type"], self._family)
            else:
                yield from (Keys(options, name, self._family) for name, options in entry.items())

    def ignore(self, *keys: str) -> None:
        for key in keys:
            self._unread.pop(key, None)

    def ignore_all(self) -> None:
        self._unread.clear()

    def require(self, key: str, value: bool) -> None:
        if self.flag(key, value) != value:
            raise self.unsupported(key)

    def unsupported(self, key: str) -> Unsupported:
        return Unsupported(
            f"`{key}: {str(self._values.get(key))[:60]}`" + f" in {self.name}" * bool(self.name)
        )

    def refuse_unread(self) -> None:
        for keys in self._family:
            for key in keys._unread:
                raise keys.unsupported(key)


@dataclass(frozen=True)
class Export:
    keys: Keys
    folder: Path
    signature: Signature
    paddlex_name: str | None
    """Only an export made for PaddleX has one. Where the tools differ, it is read as PaddleX would."""


@dataclass
class Recipe:
    """What an export's file comes to."""

    before: list[Any]
    after: list[Any]
    color: str = "rgb"
    tensor: str | None = None
    """The output that the steps take, if not the first."""
    output: str = "result"
    """Its name, for steps that do not name their results."""
    one_at_a_time: bool = False
    any_size: bool = False
    """Whether the toolkit feeds the graph other sizes than it states, which Paddle does not check."""


def normalization(operator: Keys) -> list[Any]:
    """Reads the `NormalizeImage` of PaddleClas and PaddleOCR."""
    operator.word("order", "hwc")
    operator.word("channel_num", "3")
    operator.require("output_fp16", False)
    return [{"scale": operator.get("scale", "1/255")}, mean_and_std(operator)]


def mean_and_std(operator: Keys) -> dict[str, Any]:
    mean, std = operator.get("mean", [0.485, 0.456, 0.406]), operator.get("std", [0.229, 0.224, 0.225])
    return {"normalize": {"mean": mean, "std": std}}

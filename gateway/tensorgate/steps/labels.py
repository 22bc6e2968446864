"""Class labels, from files as editors and model zoos save them."""

from __future__ import annotations

import ast
import json
import re
from contextlib import suppress
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import Any

from tensorgate.contract.textfiles import read_text
from tensorgate.fields import Location
from tensorgate.steps.base import Step
from tensorgate.tensors.dtypes import Array, objects

_INDEX = r'"?(?P<index>\d{1,9})(?:\.0+)?"?'
_INDEX_FIRST = re.compile(rf"{_INDEX}(?P<mark>[\s,;:]+)(?P<label>.+)")
_INDEX_LAST = re.compile(rf"(?P<label>.*[^\s,;:])(?P<mark>[\s,;:]+){_INDEX}")
_HEADER = re.compile(r'(?i)[\s,;"]*(?:(?:class|label)?[_ ]?(?:id|idx|index|name|label|class)[\s,;"]*){1,2}')
_MAX_GAPS = 1 << 16


class Labelled(Step):
    """A step that names classes."""

    shorthand = "labels"

    labels: Location | tuple[str, ...] | None = None
    """A list, or a file of lines, of JSON or of a printed dict. Without it, classes are numbers."""

    @cached_property
    def class_names(self) -> Array | None:
        names = read_labels(Path(self.labels)) if isinstance(self.labels, str) else self.labels
        return None if names is None else objects([name.encode() for name in names])

    def named(self, classes: Array) -> Array:
        return classes if self.class_names is None else self.class_names[classes]

    def check_count(self, classes: int) -> None:
        if self.class_names is not None and len(self.class_names) != classes:
            source = Path(self.labels).name if isinstance(self.labels, str) else "the list"
            raise ValueError(
                f"{source} has {len(self.class_names)} labels, and the model has {classes} classes"
            )


def read_labels(path: Path) -> list[str]:
    """Reads labels by class: from lines, with or without their index, or from JSON or a printed dict."""
    text = read_text(path)
    if (dumped := _dumped(text)) is not None:
        return _from_dump(dumped, path.name)
    lines = (line.strip().rstrip(",").rstrip() for line in re.split(r"[\r\n]", text))
    labels = [line for line in lines if line]
    for pattern, start in product((_INDEX_FIRST, _INDEX_LAST), (0, 1)):
        matches = [pattern.fullmatch(label) for label in labels[start:]]
        if not all(matches) or not matches or (start and not _HEADER.fullmatch(labels[0])):
            continue
        by_index = {int(match["index"]): _unquoted(match["label"]) for match in matches if match}
        in_order = list(by_index) == sorted(by_index)
        # "1 star" to "5 stars", and "class 0" to "class 9", are labels with numbers in them.
        is_text = in_order and not start and (0 not in by_index or pattern is _INDEX_LAST)
        if is_text and not all(match and re.search(r"[\t,;:]", match["mark"]) for match in matches):
            continue
        if len(by_index) < len(matches) and 0 in by_index and pattern is _INDEX_FIRST:
            raise ValueError(f"{path.name} gives one index to two labels")
        if len(by_index) == len(matches) and min(by_index) <= 1:
            return _by_index(by_index, path.name)
    return list(map(_unquoted, labels))


def _dumped(text: str) -> Any:
    if (text := text.strip())[:1] + text[-1:] in ("{}", "[]"):
        for parse in (json.loads, ast.literal_eval):
            with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                return parse(text)
        if text.startswith("{"):
            raise ValueError("the labels begin with a brace, and are neither JSON nor a Python dict")
    return None


def _from_dump(dumped: Any, source: str) -> list[str]:
    if isinstance(dumped, list):
        dumped = dict(enumerate(dumped))
    if isinstance(dumped, dict):
        dumped = dumped.get("id2label", dumped)  # a model's config on the hub
    if isinstance(dumped, dict) and all(
        (type(key), type(index)) == (str, int) for key, index in dumped.items()
    ):
        if len(by_index := {index: label for label, index in dumped.items()}) < len(dumped):
            raise ValueError(f"{source} gives one index to two labels")
        dumped = by_index
    if not (isinstance(dumped, dict) and dumped and all(str(key).isdecimal() for key in dumped)):
        raise ValueError(f"{source} is neither a list of labels nor a mapping between them and their indices")
    # Keras' file has a WordNet id before each name.
    names = {int(key): name[-1] if isinstance(name, list) and name else name for key, name in dumped.items()}
    if not all(isinstance(name, str | int) for name in names.values()):
        raise ValueError(f"a label in {source} is not text")
    return _by_index({index: str(name) for index, name in names.items()}, source)


def _by_index(labels: dict[int, str], source: str) -> list[str]:
    """Lists labels in order. They may count from 1, and a class that has none keeps its number."""
    first = int(sorted(labels) == list(range(1, len(labels) + 1)))
    if max(labels) > _MAX_GAPS + len(labels):
        raise ValueError(f"{source} has {len(labels)} labels, and their indices run to {max(labels)}")
    return [labels.get(index, str(index)) for index in range(first, max(labels) + 1)]


def _unquoted(label: str) -> str:
    """Removes the quotes that a spreadsheet puts around a label with a comma, as many of ImageNet's have."""
    quoted = re.fullmatch(r'"((?:[^"]|"")+)"', label)
    return quoted[1].replace('""', '"') if quoted else label

"""Class labels, from files as editors and model zoos save them."""

from __future__ import annotations

import re
from functools import cached_property
from pathlib import Path

from tensorgate.contract.textfiles import read_text
from tensorgate.fields import Location
from tensorgate.steps.base import Step
from tensorgate.tensors.dtypes import Array, objects

_NUMBERED = re.compile(r'"?(\d{1,9})(?:\.0+)?"?[\s,;:]+(.+)')


class Labelled(Step):
    """A step that names classes."""

    shorthand = "labels"

    labels: Location | tuple[str, ...] | None = None
    """A file with one on each line, or a list. Without it, classes are numbers."""

    @cached_property
    def _names(self) -> Array | None:
        names = read_labels(Path(self.labels)) if isinstance(self.labels, str) else self.labels
        return None if names is None else objects([name.encode() for name in names])

    def named(self, classes: Array) -> Array:
        return classes if self._names is None else self._names[classes]

    def check_count(self, classes: int) -> None:
        if self._names is not None and len(self._names) != classes:
            source = Path(self.labels).name if isinstance(self.labels, str) else "the list"
            raise ValueError(f"{source} has {len(self._names)} labels, and the model has {classes} classes")


def read_labels(path: Path) -> list[str]:
    """Reads one label from each line, without a comma at its end or the line's own index in front."""
    lines = (line.strip().rstrip(",").rstrip() for line in re.split(r"[\r\n]", read_text(path)))
    labels = [line for line in lines if line]
    numbered = [match for label in labels if (match := _NUMBERED.fullmatch(label))]
    if [int(match[1]) for match in numbered] == list(range(len(labels))):
        labels = [match[2] for match in numbered]
    return list(map(_unquoted, labels))


def _unquoted(label: str) -> str:
    """Removes the quotes that a spreadsheet puts around a label with a comma, as many of ImageNet's have."""
    quoted = re.fullmatch(r'"((?:[^"]|"")+)"', label)
    return quoted[1].replace('""', '"') if quoted else label

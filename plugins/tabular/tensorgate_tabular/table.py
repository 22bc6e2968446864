"""A model's columns: the tensors that clients send, and the table that the library gets."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from tensorgate.runner import BATCH, Array, BadValue, Tensors, TensorSpec, suggest

FEATURES = "features"
_MOST_CHOICES = 32


@dataclass
class Column:
    name: str
    is_used: bool = True
    is_text: bool = False
    categories: Sequence[Any] = ()
    """The values that it was trained on, or some of a text's words."""
    is_category: bool = False
    """It was a pandas category, and the library wants one again."""
    is_document: bool = False
    """It is free text, so an empty one is no missing value."""
    missing: Any = np.nan
    """What stood for no value in training. An encoder tells None from NaN."""

    def with_categories(self, values: Sequence[Any]) -> None:
        if any(value is None for value in values):
            self.missing = None
        self.categories = [
            value for value in np.asarray(values, object).tolist() if value == value and value is not None
        ]
        self.is_text = any(isinstance(value, str) for value in self.categories)

    @property
    def choices(self) -> tuple[Any, ...]:
        return tuple(str(each) if self.is_text else float(each) for each in self.categories[:_MOST_CHOICES])


class Table:
    """With only numbers it is one tensor with named columns. With any text, each column is an input."""

    def __init__(self, columns: list[Column], is_named: bool, wants_frame: bool) -> None:
        self._columns = columns
        self._is_mixed = any(column.is_text for column in columns)
        self._used = [column for column in columns if column.is_used or not is_named]
        self._is_named = is_named
        self._wants_frame = wants_frame or any(column.is_category for column in columns)

    def specs(self) -> tuple[TensorSpec, ...]:
        if self._is_mixed:
            return tuple(
                TensorSpec(
                    c.name,
                    "bytes" if c.is_text else "float64",
                    (BATCH,),
                    choices=c.choices,
                    takes_missing=True,
                )
                for c in self._used
            )
        names = tuple(column.name for column in self._used) if self._is_named else None
        choices = tuple(column.choices for column in self._used)
        shape = (BATCH, len(self._used))
        chosen = choices if names and any(choices) else ()
        return (TensorSpec(FEATURES, "float64", shape, columns=names, choices=chosen, takes_missing=True),)

    def read(self, inputs: Tensors) -> Any:
        if not self._is_mixed and not self._wants_frame and len(self._used) == len(self._columns):
            return inputs[FEATURES]
        import pandas as pd

        if not self._is_mixed and all(column.is_used and not column.is_category for column in self._columns):
            return pd.DataFrame(inputs[FEATURES], columns=[column.name for column in self._columns])

        given = [inputs[column.name] for column in self._used] if self._is_mixed else list(inputs[FEATURES].T)
        values = {
            column.name: _values(column, array) for column, array in zip(self._used, given, strict=True)
        }
        frame = pd.DataFrame({column.name: values.get(column.name, np.nan) for column in self._columns})
        return frame if self._is_named or self._wants_frame else frame.to_numpy()


def texts(name: str, array: Array) -> list[str]:
    try:
        return [item.decode() for item in array]
    except UnicodeDecodeError:
        raise BadValue(f"input '{name}' is not UTF-8") from None


def _values(column: Column, array: Array) -> Any:
    import pandas as pd

    values: Any = array
    if column.is_text:
        keeps_empty = column.is_document or "" in column.categories
        values = np.array(
            [text if text or keeps_empty else column.missing for text in texts(column.name, array)], object
        )
    if not column.is_category:
        return pd.Series(values, dtype=values.dtype)
    known = {value: code for code, value in enumerate(column.categories)}
    for value in values.tolist():
        if value == value and value is not None and value not in known:
            hint = suggest(str(value), list(map(str, known)))
            raise BadValue(f"'{column.name}' has no category {str(value)[:60]!r}; {hint}")
    return pd.Categorical.from_codes([known.get(value, -1) for value in values.tolist()], column.categories)


@contextmanager
def refusing_bad_values() -> Iterator[None]:
    """Makes a 400 of a library's complaint about the values, such as NaN or an unknown category."""
    try:
        yield
    except ValueError as error:
        lines = str(error).strip().splitlines() or ["the model refuses these values"]
        raise BadValue(lines[0][:300]) from None

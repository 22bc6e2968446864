"""A user's own function as a step."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from tensorgate.errors import LoadError
from tensorgate.fields import Location, split_attribute
from tensorgate.steps.base import Context, Step
from tensorgate.tensors.dtypes import Array, stack_rows
from tensorgate.usercode.scripts import load_attribute, to_array


class Function(Step):
    """Your own function. It gets one picture or one row at a time, so it cannot mix two clients' data."""

    shorthand = "path"
    heavy = True

    path: Location
    """`file.py:name`."""
    options: dict[str, Any] = {}
    """Its keyword arguments."""

    @cached_property
    def _call(self) -> Callable[[Any], Any]:
        file, name = split_attribute(self.path)
        try:
            return partial(load_attribute(Path(file), name, lambda *_: False), **self.options)
        except ModuleNotFoundError as error:
            raise LoadError(
                f"the module '{error.name}' is missing; steps run in the gateway's interpreter, so install "
                "it there, or make the function a model with an `environment`"
            ) from None

    def apply(self, array: Array, context: Context) -> Array | dict[str, Array]:
        if context.frame.height:
            result = to_array(self._call(array.copy()))
            context.moved(scale=(result.shape[0] / array.shape[0], result.shape[1] / array.shape[1]))
            return result.reshape(*result.shape[:2], -1)
        rows = [self._call(row.copy() if hasattr(row, "copy") else row) for row in array]
        if isinstance(rows[0], Mapping):
            return {name: stack_rows([to_array(row[name]) for row in rows]) for name in rows[0]}
        return stack_rows(list(map(to_array, rows)))

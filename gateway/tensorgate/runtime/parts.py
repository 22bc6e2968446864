"""One request that runs as several jobs."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from tensorgate.errors import GatewayError
from tensorgate.runtime.calls import Answer, Caller, Form, Relay
from tensorgate.tensors.dtypes import Array, Tensors, is_ragged, objects


def slice_rows(tensors: Tensors, rows: int, size: int) -> list[Tensors]:
    return [{name: array[at : at + size] for name, array in tensors.items()} for at in range(0, rows, size)]


class Gather:
    """Joins the parts' outputs in order. The first failure is the request's, and drops the other parts."""

    def __init__(self, caller: Caller, count: int, on_other_rows: Callable[[], None] | None = None) -> None:
        """`on_other_rows` takes over if a part's outputs do not have a row for each of its rows."""
        self._caller = caller
        self._results: list[Tensors] = [{}] * count
        self._missing = count
        self._on_other_rows = on_other_rows

    @property
    def gone(self) -> bool:
        return not self._missing or self._caller.gone

    def part(self, index: int) -> Caller:
        return _Part(self._caller, self, index)

    def receive(self, index: int, answer: Answer, form: Form, row: int) -> None:
        if self.gone:
            return
        result = self._results[index] = answer.select(form, row)
        self._missing -= 1
        if self._on_other_rows and any(array.shape[:1] != (form.rows,) for array in result.values()):
            self._missing = 0
            self._on_other_rows()
        elif not self._missing:
            joined = {name: _join([part[name] for part in self._results]) for name in result}
            self._caller.resolve(replace(answer, tensors=joined, requests=1, alike=False, memo=None), form, 0)

    def fail(self, error: GatewayError) -> None:
        if not self.gone:
            self._missing = 0
            self._caller.reject(error)


@dataclass(slots=True)
class _Part(Relay):
    whole: Gather
    index: int

    @property
    def gone(self) -> bool:
        return self.whole.gone

    def resolve(self, answer: Answer, form: Form, row: int) -> None:
        self.whole.receive(self.index, answer, form, row)

    def reject(self, error: GatewayError) -> None:
        self.whole.fail(error)


def _join(parts: list[Array]) -> Array:
    arrays = [np.atleast_1d(part) for part in parts]
    if len({(array.shape[1:], is_ragged(array)) for array in arrays}) == 1:
        return np.concatenate(arrays)
    return objects([row for array in arrays for row in array])

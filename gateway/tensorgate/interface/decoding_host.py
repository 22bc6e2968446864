"""A model's worker that also reads its requests' bodies, and runs its outputs' steps.

A photo or a large JSON tensor then goes straight to the worker. That saves handing the tensor from a codec
worker through the gateway, and keeps it in one core's cache.
"""

from __future__ import annotations

import pkgutil
from typing import Any

import numpy as np

from tensorgate.errors import BadInput, GatewayError
from tensorgate.interface.interface import Interface, Prepared
from tensorgate.interface.reader import prepare_body
from tensorgate.limits import pixel_allowance
from tensorgate.tensors.dtypes import Tensors, count_rows, row_shapes
from tensorgate.worker.host import ModelHost

# A larger picture would hold up the model's other requests, so a codec worker gets it.
_MAX_PIXELS = 16_000_000


class DecodingHost:
    def __init__(self, host: ModelHost, recipe: dict[str, Any], steps: dict[str, str]) -> None:
        """`steps` has each step's class as `module:name`, since a built environment has no entry points."""
        pixel_allowance.set(_MAX_PIXELS)
        self._host = host
        self._interface = Interface(recipe, {name: pkgutil.resolve_name(at) for name, at in steps.items()})
        for entry in self._interface.inputs.values():
            if entry.heavy and "replies" in recipe:
                entry.try_out()  # loads its libraries now, and not during a request

    def try_out(self, runs: Any) -> dict[str, Any]:
        return self._interface.try_out(runs)

    def predict(self, tensors: Tensors) -> Tensors:
        interface = self._interface
        return interface.finish(
            self._host.predict(interface.for_model(tensors), interface.output_tensors), tensors
        )

    def read_and_predict(self, read: str, options: dict[str, str], bodies: list[Any], max_rows: int) -> Any:
        """What became of each body, and the outputs of those that ran as one batch.

        A request that does not fit that batch comes back prepared, for the gateway's own queue. None
        stands for a body that has to be read again elsewhere.
        """
        outcomes: list[Any] = []
        joined: dict[int, tuple[int, Prepared]] = {}
        batch = _Stack(len(bodies), max_rows)
        for body in bodies:
            try:
                prepared = prepare_body(read, options, body, self._interface)[1]
            except GatewayError as error:
                outcomes.append(
                    ["refused", error.code, error.message] if isinstance(error, BadInput) else None
                )
                continue
            rows = count_rows(prepared.parts[0])
            if len(prepared.parts) == 1 and batch.admits(prepared.parts[0], rows):
                joined[len(outcomes)] = rows, Prepared([], *prepared.fields()[1:])
                batch.add(prepared.parts[0], rows)
                outcomes.append(None)
            else:
                outcomes.append(["prepared", *prepared.fields()])
        if not joined:
            return [outcomes, {}]
        outputs = self.predict(batch.tensors())
        if len(joined) > 1 and any(array.shape[:1] != (batch.rows,) for array in outputs.values()):
            return [outcomes, {}]
        for index, (rows, ran) in joined.items():
            outcomes[index] = ["ran", rows, ran.outputs, ran.notes, ran.extras, ran.seconds]
        return [outcomes, outputs]


class _Stack:
    """Joins requests as they are read, while each is in the cache, so that the next reuses its memory."""

    def __init__(self, requests: int, max_rows: int) -> None:
        self.rows = 0
        self._to_come = requests
        self._max_rows = max_rows
        self._room = 0
        self._arrays: Tensors = {}

    def admits(self, part: Tensors, rows: int) -> bool:
        is_alike = not self._arrays or row_shapes(part) == row_shapes(self._arrays)
        return is_alike and self.rows + rows <= self._max_rows

    def add(self, part: Tensors, rows: int) -> None:
        start, self.rows = self.rows, self.rows + rows
        self._to_come -= 1
        if not (start or self._to_come):
            # A view of a binary body may start at any byte, and a framework may need it aligned.
            self._arrays = {name: a if a.flags.aligned else a.copy() for name, a in part.items()}
            self._room = rows
            return
        if self.rows > self._room:
            self._room = min(self.rows + rows * self._to_come, self._max_rows)
            larger = {name: np.empty((self._room, *a.shape[1:]), a.dtype) for name, a in part.items()}
            for name, array in self._arrays.items():
                larger[name][:start] = array[:start]
            self._arrays = larger
        for name, array in part.items():
            self._arrays[name][start : self.rows] = array

    def tensors(self) -> Tensors:
        if self.rows == self._room:
            return self._arrays
        return {name: array[: self.rows] for name, array in self._arrays.items()}

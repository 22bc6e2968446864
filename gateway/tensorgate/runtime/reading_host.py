"""A model's worker that also reads its requests' bodies, and runs its outputs' steps.

Where the worker shares the gateway's interpreter, a photo or a large JSON tensor goes straight to it. That
saves handing the tensor from a codec worker through the gateway, and keeps it in one core's cache.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from tensorgate.contract.dtypes import Tensors
from tensorgate.errors import BadInput, GatewayError
from tensorgate.interface.interface import Interface
from tensorgate.interface.reader import prepare_body
from tensorgate.limits import pixel_allowance
from tensorgate.registry import Registry
from tensorgate.runtime.calls import Form
from tensorgate.worker.host import ModelHost

# A larger picture would hold up the model's other requests, so a codec worker gets it.
_MAX_PIXELS = 16_000_000


class ReadingHost:
    def __init__(self, host: ModelHost, recipe: dict[str, Any]) -> None:
        pixel_allowance.set(_MAX_PIXELS)
        self._host = host
        self._interface = Interface(recipe, Registry.discover(quiet=True).steps)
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

        A request that does not fit that batch comes back prepared, for the gateway's own queue.
        """
        outcomes: list[Any] = []
        forms: dict[int, Form] = {}
        parts: list[Tensors] = []
        rows = 0
        for body in bodies:
            try:
                prepared = prepare_body(read, options, body, self._interface)[1]
            except GatewayError as error:
                outcomes.append(
                    ["refused", error.code, error.message] if isinstance(error, BadInput) else None
                )
                continue
            form = Form.of(prepared.parts[0], prepared)
            alike = form.key == next(iter(forms.values()), form).key
            if len(prepared.parts) == 1 and alike and rows + form.rows <= max_rows:
                forms[len(outcomes)] = form
                parts += prepared.parts
                rows += form.rows
            outcomes.append(["prepared", *prepared.fields()])
        if not parts:
            return [outcomes, {}]
        outputs = self.predict(
            parts[0] if len(parts) == 1 else {n: np.concatenate([p[n] for p in parts]) for n in parts[0]}
        )
        if len(parts) > 1 and any(array.shape[:1] != (rows,) for array in outputs.values()):
            return [outcomes, {}]
        for index, form in forms.items():
            outcomes[index] = ["ran", form.rows, form.outputs, form.notes, form.extras, form.reading[:2]]
        return [outcomes, outputs]

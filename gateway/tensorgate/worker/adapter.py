"""Running a model whose tensors are not as the gateway holds them, with any number of rows in front."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from tensorgate.errors import BadShape
from tensorgate.tensors.batches import check_rows, join_rows, move_rows
from tensorgate.tensors.dtypes import Tensors, take_rows
from tensorgate.tensors.samples import filled
from tensorgate.tensors.spec import TensorSpec

Run = Callable[[Tensors], Tensors]


class Adapter:
    """Moves batch axes, fills in defaults, and pads and cuts for a fixed batch size."""

    def __init__(self, inputs: Sequence[TensorSpec], outputs: Sequence[TensorSpec]) -> None:
        """Takes the specs with their batch axes first."""
        self._input_axes, self._output_axes = (
            {s.name: s.batch_from for s in side} for side in (inputs, outputs)
        )
        self._defaults = {s.name: filled(s, s.default) for s in inputs if s.default is not None}
        self._with_rows = [spec.name for spec in inputs if spec.batched]
        self._fixed = [spec.name for spec in inputs if spec.fixed_rows]
        self._size = max((spec.fixed_rows for spec in inputs), default=0)

    @staticmethod
    def is_needed(specs: Sequence[TensorSpec]) -> bool:
        return any(spec.batch_from or spec.fixed_rows or spec.default is not None for spec in specs)

    def run(self, run: Run, inputs: Tensors) -> Tensors:
        size = self._size
        if all(len(inputs[name]) == size for name in self._fixed):
            return self._run_moved(run, inputs)
        counts = {name: len(inputs[name]) for name in self._with_rows if name in inputs}
        if len(set(counts.values())) > 1:
            found = ", ".join(f"{count} in '{name}'" for name, count in counts.items())
            raise BadShape(
                f"input '{self._fixed[0]}' needs {size} row(s), or as many as the others; got {found}"
            )
        rows, chunks = max(counts.values()), []
        for start in range(0, rows, size):
            padded = np.minimum(np.arange(start, start + size), rows - 1)  # with copies of the last row
            outputs = self._run_moved(run, inputs | {name: inputs[name][padded] for name in counts})
            kept = outputs if size == 1 else take_rows(check_rows(outputs, size), slice(rows - start))
            chunks.append({name: array.copy() for name, array in kept.items()})  # a runner may reuse its own
        return {name: join_rows([chunk[name] for chunk in chunks]) for name in chunks[0]}

    def _run_moved(self, run: Run, inputs: Tensors) -> Tensors:
        given = inputs | {name: array for name, array in self._defaults.items() if name not in inputs}
        outputs = run({name: move_rows(array, 0, self._input_axes[name]) for name, array in given.items()})
        return {name: move_rows(array, self._output_axes.get(name, 0), 0) for name, array in outputs.items()}

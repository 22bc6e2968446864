"""What the runners share: a table goes in, and labels and probabilities, or predictions, come out."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tensorgate.runner import (
    Array,
    ModelSource,
    Runner,
    Signature,
    Tensors,
    TensorSpec,
    output_specs,
    to_array,
)
from tensorgate_tabular.table import Table, refusing_bad_values


class TableRunner(Runner):
    table: Table

    @abstractmethod
    def answer(self, rows: Any) -> dict[str, Any]: ...

    def rows(self, inputs: Tensors) -> Any:
        return self.table.read(inputs)

    def describe(
        self, source: ModelSource, inputs: tuple[TensorSpec, ...], classes: Sequence[Any] = ()
    ) -> None:
        """Sets the signature. `classes` name the columns of the probabilities."""
        names = tuple(map(str, classes)) or None
        outputs = output_specs(source, self.predict, inputs)
        named = (replace(spec, columns=names) if spec.name == "probabilities" else spec for spec in outputs)
        self.signature = Signature(inputs, tuple(named), names_batch=True)

    def predict(self, inputs: Tensors) -> Tensors:
        with refusing_bad_values():
            return {name: _dense(value) for name, value in self.answer(self.rows(inputs)).items()}


def _dense(value: Any) -> Array:
    return to_array(np.asarray(value.toarray() if hasattr(value, "toarray") else value))

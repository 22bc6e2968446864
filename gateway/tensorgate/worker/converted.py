"""Converting a model for another engine, and running the result under the original's contract."""

from __future__ import annotations

import pkgutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tensorgate.errors import LoadError, summarize
from tensorgate.runner import ModelSource, Runner, Signature, Tensors


class ConverterHost:
    def convert(self, function: str, source: dict[str, Any], signature: dict[str, Any], folder: str) -> None:
        try:
            pkgutil.resolve_name(function)(
                ModelSource.from_json(source), Signature.from_json(signature), Path(folder)
            )
        except LoadError:
            raise
        except (Exception, SystemExit) as error:
            raise LoadError(summarize(error)) from error


class ConvertedRunner(Runner):
    """Converters rename tensors, so those that have lost their names are matched by position."""

    def __init__(self, source: ModelSource) -> None:
        self.signature = Signature.from_json(source.memo["signature"])
        self._engine: Runner = pkgutil.resolve_name(source.memo["runner"])(source)
        self._inputs, self._outputs = (
            _match([spec.name for spec in ours], [spec.name for spec in theirs])
            for ours, theirs in (
                (self.signature.inputs, self._engine.signature.inputs),
                (self.signature.outputs, self._engine.signature.outputs),
            )
        )

    def predict(self, inputs: Tensors) -> Mapping[str, Any]:
        outputs = self._engine.predict({theirs: inputs[ours] for theirs, ours in self._inputs.items()})
        return {ours: outputs[theirs] for theirs, ours in self._outputs.items()}

    def set_threads(self, count: int) -> bool:
        return self._engine.set_threads(count)


def _match(ours: list[str], theirs: list[str]) -> dict[str, str]:
    if {*theirs} <= {*ours}:
        return {name: name for name in theirs}
    if len(ours) != len(theirs):
        raise LoadError(f"the converted model has the tensors {theirs}, and the original {ours}")
    return dict(zip(theirs, ours, strict=True))

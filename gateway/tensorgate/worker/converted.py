"""Converting a model for another engine, and running the result under the original's contract."""

from __future__ import annotations

import pkgutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tensorgate.errors import BadValue, LoadError, summarize
from tensorgate.runner import Array, ModelSource, Runner, Signature, Tensors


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


class Accepted(NamedTuple):
    """The values of an input for which an engine was seen to answer as the framework does."""

    low: float
    high: float
    not_finite: bool

    def check(self, name: str, array: Array) -> None:
        if not array.size or self.low <= array.min().item() <= array.max().item() <= self.high:
            return None
        finite = array[np.isfinite(array)]
        if finite.size == array.size:
            fault = f"a value outside {self.low:g} to {self.high:g}"
        elif self.not_finite:
            return self.check(name, finite)
        else:
            fault = "NaN or infinity"
        raise BadValue(
            f"input '{name}' has {fault}, for which this engine does not answer as the framework does"
        )


class ConvertedRunner(Runner):
    """Runs a converted model under the original's names. Renamed tensors are matched by position."""

    def __init__(self, source: ModelSource) -> None:
        self.signature = Signature.from_json(source.memo["signature"])
        self._accepted = {name: Accepted(*fields) for name, fields in source.memo["accepted"].items()}
        self._engine: Runner = pkgutil.resolve_name(source.memo["runner"])(source)
        self._inputs, self._outputs = (
            _match([spec.name for spec in ours], [spec.name for spec in theirs if not spec.optional])
            for ours, theirs in (
                (self.signature.inputs, self._engine.signature.inputs),
                (self.signature.outputs, self._engine.signature.outputs),
            )
        )

    def predict(self, inputs: Tensors) -> Mapping[str, Any]:
        for name, accepted in self._accepted.items():
            if name in inputs:
                accepted.check(name, inputs[name])
        given = {theirs: inputs[ours] for theirs, ours in self._inputs.items() if ours in inputs}
        outputs = self._engine.predict(given)
        return {ours: outputs[theirs] for theirs, ours in self._outputs.items()}

    def set_threads(self, count: int) -> bool:
        return self._engine.set_threads(count)


def _match(ours: list[str], theirs: list[str]) -> dict[str, str]:
    if {*theirs} <= {*ours}:
        return {name: name for name in theirs}
    if len(ours) != len(theirs):
        raise LoadError(f"the converted model has the tensors {theirs}, and the original {ours}")
    return dict(zip(theirs, ours, strict=True))

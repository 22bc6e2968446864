"""A tensor's steps, in order."""

from __future__ import annotations

import logging
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tensorgate.errors import GatewayError, Key, LoadError, ModelFailed, summarize
from tensorgate.interface.settings import StepConfig
from tensorgate.steps.base import Context, Place, Step
from tensorgate.tensors.dtypes import Array

log = logging.getLogger(__name__)

_PLACES = {"picture": "an input with `image`", "input": "an input without `image`", "output": "an output"}


class Chain:
    def __init__(
        self, entries: Sequence[StepConfig], classes: Mapping[str, type[Step]], place: Place, key: Key
    ) -> None:
        self.names = [entry.name for entry in entries]
        self.steps = [classes[entry.name].model_validate(entry.options) for entry in entries]
        self.key = (*key, "steps")
        self.heavy = any(step.heavy for step in self.steps)
        self._place = place
        for index, step in enumerate(self.steps):
            if place not in step.places:
                belongs = " or ".join(_PLACES[name] for name in step.places)
                raise LoadError(f"{self.names[index]} belongs on {belongs}", (*self.key, index))

    def __bool__(self) -> bool:
        return bool(self.steps)

    def run(self, array: Array, context: Context, part: slice = slice(None)) -> Array | dict[str, Array]:
        result: Array | dict[str, Array] = array
        try:
            with np.errstate(all="ignore"):  # NaN and infinity are values like any other
                for step in self.steps[part]:
                    assert not isinstance(result, dict), "try_out refuses a step after several results"
                    chosen = _as_requested(step, context.parameters) if context.parameters else step
                    result = chosen.apply(result, context)
        except (GatewayError, MemoryError):
            raise
        except Exception as error:
            name = self.names[self.steps.index(step)]
            log.exception("the step %s failed", name)
            raise ModelFailed(f"the step {name} raised {type(error).__name__}; see the log") from None
        return result

    def transform(self, array: Array, context: Context, part: slice = slice(None)) -> Array:
        result = self.run(array, context, part)
        assert not isinstance(result, dict), "try_out refuses several results on an input"
        return result

    def settle(self, samples: Sequence[Array], contexts: Sequence[Context]) -> list[dict[str, Any]]:
        """Lets each step judge what it would get from real runs, and returns the options that they chose."""
        chosen = []
        for index, step in enumerate(self.steps):
            chosen.append(options := step.settle(samples))
            self.steps[index] = step.model_copy(update=options)
            if index + 1 < len(self.steps):
                samples = [
                    self.transform(*run, slice(index, index + 1))
                    for run in zip(samples, contexts, strict=True)
                ]
        return chosen

    def try_out(self, array: Array, context: Context) -> Array | dict[str, Array]:
        """Runs the steps at load. Each checks its place in the chain, and any failure refuses the chain."""
        result: Array | dict[str, Array] = array
        for index, (name, step) in enumerate(zip(self.names, self.steps, strict=True)):
            try:
                assert not isinstance(result, dict)
                with np.errstate(all="ignore"):
                    step.check(result, context)
                    result = step.apply(result, context)
                if isinstance(result, dict) and (self._place != "output" or step is not self.steps[-1]):
                    raise ValueError("it gives several results, so it must be an output's last step")
            except Exception as error:
                worded = isinstance(error, ValueError | GatewayError | LoadError | OSError)
                raise LoadError(
                    f"{name}: {error if worded else summarize(error)}", (*self.key, index)
                ) from None
        return result


def _as_requested(step: Step, parameters: Mapping[str, Any]) -> Step:
    options = {own.option: parameters[name] for name, own in step.parameters.items() if name in parameters}
    return step.model_copy(update=options) if options else step

"""The worker half."""

from __future__ import annotations

import copy
import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

from tensorgate.runner import (
    LoadError,
    ModelSource,
    Runner,
    Signature,
    Tensors,
    load_attribute,
    name_outputs,
    output_specs,
    to_array,
)


class PythonRunner(Runner):
    def __init__(self, source: ModelSource) -> None:
        target = load_attribute(source.path, source.attribute, lambda name, _: name == "predict")
        if not callable(target):
            raise LoadError(f"'{source.attribute}' is neither a function nor a class", ["path"])
        inputs = source.input_specs()
        # A class takes the model's options when it is built, and a function at every call.
        self._call: Callable[..., Any] = partial(target, **source.options)
        if isinstance(target, type):
            self._call = self._call()
        try:
            inspect.signature(self._call).bind(**{spec.name: None for spec in inputs})
        except TypeError as error:
            raise LoadError(
                f"{source.path.name} cannot be called with these inputs: {error}", ["inputs"]
            ) from None
        self._names = [declared.name for declared in source.outputs]
        self.signature = Signature(inputs, output_specs(source, self.predict, inputs))

    def predict(self, inputs: Tensors) -> Tensors:
        # Plain code keeps and changes what it is given, so it gets arrays of its own.
        owned = {name: copy.deepcopy(array) for name, array in inputs.items()}
        return name_outputs(self._call(**owned), self._names, to_array)

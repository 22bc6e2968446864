"""The worker half."""

from __future__ import annotations

import copy
import inspect
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from tensorgate.runner import (
    BATCH,
    Declared,
    LoadError,
    ModelSource,
    Runner,
    Signature,
    Tensors,
    TensorSpec,
    from_json_rows,
    load_attribute,
    name_outputs,
    output_specs,
    to_array,
    to_json_rows,
)

_SCALARS = {bool: "bool", int: "int64", float: "float64", str: "bytes"}


class PythonRunner(Runner):
    def __init__(self, source: ModelSource) -> None:
        target = load_attribute(source.path, source.attribute, lambda name, _: name == "predict")
        if not callable(target):
            raise LoadError(f"'{source.attribute}' is neither a function nor a class", ["path"])
        # A class takes the model's options when it is built, and a function at every call.
        self._call: Callable[..., Any] = partial(target, **source.options)
        if isinstance(target, type):
            self._call = self._call()
        parameters = inspect.signature(self._call)
        defaults = {
            name: own.default for name, own in parameters.parameters.items() if own.default is not own.empty
        }
        source = replace(source, inputs=tuple(_typed_by_default(each, defaults) for each in source.inputs))
        inputs = tuple(replace(s, optional=True) if s.name in defaults else s for s in source.input_specs())
        try:
            parameters.bind(**{spec.name: None for spec in inputs})
        except TypeError as error:
            raise LoadError(
                f"{source.path.name} cannot be called with these inputs: {error}", ["inputs"]
            ) from None
        self._json_inputs = {spec.name for spec in inputs if spec.is_json}
        self._json_outputs = {declared.name for declared in source.outputs if declared.dtype == "json"}
        self._names = [declared.name for declared in source.outputs]
        try:
            outputs = output_specs(source, self.predict, inputs)
        except LoadError:
            if source.outputs or not self._json_inputs:
                raise
            # No made-up object has the keys that it needs, and what takes objects most likely gives them.
            outputs, self._json_outputs = (TensorSpec("output", "bytes", (BATCH,), is_json=True),), {"output"}
        self.signature = Signature(inputs, outputs)

    def predict(self, inputs: Tensors) -> Tensors:
        # Plain code keeps and changes what it is given, so it gets arrays of its own.
        owned = {
            name: from_json_rows(array) if name in self._json_inputs else copy.deepcopy(array)
            for name, array in inputs.items()
        }
        results = name_outputs(self._call(**owned), self._names, lambda value: value)
        return {
            name: (to_json_rows if name in self._json_outputs else to_array)(v) for name, v in results.items()
        }


def _typed_by_default(declared: Declared, defaults: Mapping[str, Any]) -> Declared:
    """Completes an input that the config only lists, where its default is one plain value."""
    default = defaults.get(declared.name) if declared.default is None else declared.default
    if (dtype := _SCALARS.get(type(default))) is None:
        return declared
    return replace(
        declared, dtype=declared.dtype or dtype, shape=() if declared.shape is None else declared.shape
    )

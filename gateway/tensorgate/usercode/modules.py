"""Building a network from `file.py:name` and its `weights`, for frameworks that have PyTorch's `Module`."""

from __future__ import annotations

import inspect
import runpy
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from tensorgate.errors import LoadError, suggest
from tensorgate.tensors.dtypes import Array
from tensorgate.usercode.scripts import import_file, load_attribute

Module = Any

_OPTIONAL_WEIGHT = "num_batches_tracked"


class ModuleBuilder(ABC):
    """Builds a user's Module, and refuses weights that are not exactly its own. A framework subclasses it."""

    base: ClassVar[type]
    """The framework's Module class."""
    kinds: ClassVar[str] = "a Module, or a function that returns one"

    def __init__(self, script: Path, attribute: str | None, options: Mapping[str, Any]) -> None:
        self._script, self._attribute, self._options = script, attribute, options

    @abstractmethod
    def assign(self, module: Module, stored: Mapping[str, Any]) -> None:
        """Puts weights, whose names and shapes have been checked, into the module."""

    @abstractmethod
    def to_numpy(self, tensor: Any) -> Array: ...

    def target(self) -> Any:
        """Returns the Module, or the class or function that makes it."""

        def is_default(name: str, value: Any) -> bool:
            own_class = self._is_module_class(value) and value.__module__.endswith(self._script.stem)
            return name == "build" if has_build else isinstance(value, self.base) or own_class

        has_build = hasattr(import_file(self._script), "build")
        return load_attribute(self._script, self._attribute, is_default)

    def holder(self, module: Module, stored: Mapping[str, Any]) -> Module:
        """Returns the part of the module that the weights were saved from."""
        return module

    def build(self, weights: Path | None, read: Callable[[Path], Mapping[str, Any]]) -> Module:
        module = self._instance(target := self.target())
        if weights is not None:
            holder = self.holder(module, stored := read(weights))
            _check_weights(holder, stored, weights)
            self.assign(holder, stored)
        elif module.state_dict():
            self._refuse_random_weights(module, target)
        return module.eval()

    def _is_module_class(self, value: Any) -> bool:
        return inspect.isclass(value) and issubclass(value, self.base)

    def _instance(self, target: Any) -> Module:
        module = target(**self._options) if callable(target) and not isinstance(target, self.base) else target
        if not isinstance(module, self.base):
            found = type(module).__name__
            raise LoadError(f"{self._script.name} must give {self.kinds}, not {found}", ["path"])
        return module

    def _refuse_random_weights(self, module: Module, target: Any) -> None:
        """Refuses a script that did not load its weights, which shows in a second build having others."""
        if target is module:
            members = runpy.run_path(str(self._script))
            modules = (value for value in members.values() if isinstance(value, self.base))
            target = members[self._attribute] if self._attribute else next(modules)
        again = self._instance(target).state_dict()
        for name, tensor in module.state_dict().items():
            if not np.array_equal(self.to_numpy(tensor), self.to_numpy(again[name]), equal_nan=True):
                raise LoadError(f"'{name}' is left at random values; give the trained `weights`", ["weights"])


def _check_weights(module: Module, stored: Mapping[str, Any], file: Path) -> None:
    state = module.state_dict(keep_vars=True)
    given = {id(tensor) for name, tensor in state.items() if name in stored}  # a tied weight is stored once
    for name, tensor in state.items():
        if name not in stored:
            if id(tensor) not in given and not name.endswith(_OPTIONAL_WEIGHT):
                raise LoadError(f"{file} has no '{name}'; {suggest(name, stored)}", ["weights"])
        elif (shape := list(stored[name].shape)) != list(tensor.shape) and {*shape, *tensor.shape} != {1}:
            shapes = f"{shape}, and the model needs {list(tensor.shape)}"
            raise LoadError(f"{file} holds '{name}' as {shapes}", ["weights"])
    # A deeper network's file has every name of a shallower one, which would load and answer nonsense.
    for name in stored:
        if name not in state and not name.endswith(_OPTIONAL_WEIGHT):
            raise LoadError(f"{file} holds '{name}', which the model does not have", ["weights"])


def caller(module: Module, names: Sequence[str], forward: Any) -> Callable[[Mapping[str, Any]], Any]:
    """Returns a function that passes inputs to `forward` by name. A lone input may have any name."""
    if len(names) == 1:
        return lambda inputs: module(*inputs.values())
    signature = inspect.signature(forward)
    if any(parameter.kind is parameter.VAR_POSITIONAL for parameter in signature.parameters.values()):
        return lambda inputs: module(*(inputs[name] for name in names))
    try:
        signature.bind(**dict.fromkeys(names))
    except TypeError as error:
        raise LoadError(f"the inputs must be named as in forward{signature}: {error}", ["inputs"]) from None
    return lambda inputs: module(**inputs)

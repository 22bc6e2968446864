"""Loading an `nn.Module`, an `nn.Graph` class or a flowvision model."""

from __future__ import annotations

import inspect
import runpy
from collections.abc import Callable
from typing import Any

import numpy as np
import oneflow as flow

from tensorgate.runner import (
    LoadError,
    ModelSource,
    Tensors,
    TensorSpec,
    import_file,
    load_attribute,
    name_outputs,
    suggest,
)
from tensorgate_oneflow import tensors
from tensorgate_oneflow.legacy.facade import IGNORED
from tensorgate_oneflow.network import Network
from tensorgate_oneflow.weights import read_weights

Module = Any

_IMAGENET = (TensorSpec("image", "float32", ("batch", 3, 224, 224), layout="NCHW"),)
_OPTIONAL_WEIGHT = "num_batches_tracked"


class EagerGraph(flow.nn.Module):  # type: ignore[misc]
    """Stands in for `nn.Graph`, which is fixed to its first shape, and runs `build` on each call."""

    config = debug = IGNORED

    def __init__(self, **options: Any) -> None:
        super().__init__()

    @property
    def forward(self) -> Any:
        return self.build

    def add_optimizer(self, *arguments: Any, **options: Any) -> None:
        raise LoadError("this Graph trains; serve the one that evaluates, or its Module", ["path"])


def load_module(source: ModelSource) -> Network:
    module = build_module(source)
    inputs = input_specs(source)
    call = caller(module, [spec.name for spec in inputs], module.forward)
    names = [declared.name for declared in source.outputs]

    def run(arrays: Tensors) -> Tensors:
        result = call({name: tensors.to_flow(array) for name, array in arrays.items()})
        return name_outputs(tuple(result) if isinstance(result, list) else result, names, tensors.to_numpy)

    return Network(inputs, run)


def input_specs(source: ModelSource) -> tuple[TensorSpec, ...]:
    if source.scheme and not any(declared.shape for declared in source.inputs):
        return _IMAGENET
    return source.input_specs()


def build_module(source: ModelSource) -> Module:
    graph, flow.nn.Graph = flow.nn.Graph, EagerGraph
    try:
        target = _flowvision(source) if source.scheme else _from_script(source)
        module = _instance(target, source)
        if source.weights is not None:
            _load_weights(module, source)
        elif module.state_dict():
            _refuse_random_weights(module, target, source)
    finally:
        flow.nn.Graph = graph
    return module.eval().to(tensors.device)


def _flowvision(source: ModelSource) -> Any:
    from flowvision.models import ModelCreator

    builders = ModelCreator._model_entrypoints
    if source.attribute not in builders:
        hint = suggest(source.attribute, builders)
        raise LoadError(f"flowvision has no model '{source.attribute}'; {hint}", ["path"])
    return builders[source.attribute]


def _from_script(source: ModelSource) -> Any:
    def is_default(name: str, value: Any) -> bool:
        own_class = inspect.isclass(value) and value.__module__.endswith(source.path.stem)
        return name == "build" if has_build else isinstance(value, flow.nn.Module) or own_class

    has_build = hasattr(import_file(source.path), "build")
    return load_attribute(source.path, source.attribute, is_default)


def _instance(target: Any, source: ModelSource) -> Module:
    module = (
        target(**source.options) if callable(target) and not isinstance(target, flow.nn.Module) else target
    )
    if not isinstance(module, flow.nn.Module):
        kinds = "a Module, a Graph, a function that returns one, or a global_function job"
        raise LoadError(f"{source.path.name} must give {kinds}, not {type(module).__name__}", ["path"])
    return module


def _load_weights(module: Module, source: ModelSource) -> None:
    assert source.weights is not None
    stored = read_weights(source.weights)
    children = list(module.children())
    if (
        isinstance(module, EagerGraph)
        and len(children) == 1
        and not stored.keys() & module.state_dict().keys()
    ):
        module = children[0]
    state = module.state_dict()
    for name, tensor in state.items():
        if name not in stored and not name.endswith(_OPTIONAL_WEIGHT):
            raise LoadError(f"{source.weights} has no '{name}'; {suggest(name, stored)}", ["weights"])
        if name in stored and stored[name].shape != tuple(tensor.shape) and stored[name].size > 1:
            shapes = f"{list(stored[name].shape)}, and the model needs {list(tensor.shape)}"
            raise LoadError(f"{source.weights} holds '{name}' as {shapes}", ["weights"])
    # A deeper network's file has every name of a shallower one, which would load and answer nonsense.
    if unused := [name for name in stored if name not in state and not name.endswith(_OPTIONAL_WEIGHT)]:
        raise LoadError(f"{source.weights} holds '{unused[0]}', which the model does not have", ["weights"])
    for name in state.keys() & stored.keys():
        array = stored[name].astype(tensors.dtype_name(state[name].dtype)).reshape(tuple(state[name].shape))
        state[name] = flow.from_numpy(np.array(array, order="C"))
    module.load_state_dict(state)


def _refuse_random_weights(module: Module, target: Any, source: ModelSource) -> None:
    """Refuses a script that did not load its weights, which shows in a second build having others."""
    if target is module:
        members = runpy.run_path(str(source.path))
        target = members.get(source.attribute or "") or next(filter(_is_module, members.values()))
    again = _instance(target, source).state_dict()
    for name, tensor in module.state_dict().items():
        if not np.array_equal(tensor.numpy(), again[name].numpy(), equal_nan=True):
            raise LoadError(f"'{name}' is left at random values; give the trained `weights`", ["weights"])


def _is_module(value: Any) -> bool:
    return isinstance(value, flow.nn.Module)


def caller(module: Module, names: list[str], forward: Any) -> Callable[[dict[str, Any]], Any]:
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

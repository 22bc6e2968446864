"""Loading an `nn.Module`, an `nn.Graph` class or a flowvision model."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import oneflow as flow

from tensorgate.runner import (
    Array,
    LoadError,
    ModelSource,
    ModuleBuilder,
    Tensors,
    TensorSpec,
    caller,
    name_outputs,
    suggest,
)
from tensorgate_oneflow import tensors
from tensorgate_oneflow.legacy.facade import IGNORED
from tensorgate_oneflow.network import Network
from tensorgate_oneflow.weights import read_weights

Module = Any

_IMAGENET = (TensorSpec("image", "float32", ("batch", 3, 224, 224), layout="NCHW"),)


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
    builder = (_FlowvisionBuilder if source.scheme else _Builder)(
        source.path, source.attribute, source.options
    )
    graph, flow.nn.Graph = flow.nn.Graph, EagerGraph
    try:
        return builder.build(source.weights, read_weights).to(tensors.device)
    finally:
        flow.nn.Graph = graph


class _Builder(ModuleBuilder):
    base = flow.nn.Module
    kinds = "a Module, a Graph, a function that returns one, or a global_function job"

    def holder(self, module: Module, stored: Mapping[str, Any]) -> Module:
        children = list(module.children())
        is_wrapper = isinstance(module, EagerGraph) and len(children) == 1
        return children[0] if is_wrapper and not stored.keys() & module.state_dict().keys() else module

    def assign(self, module: Module, stored: Mapping[str, Any]) -> None:
        state = module.state_dict()
        for name in state.keys() & stored.keys():
            array = stored[name].astype(tensors.dtype_name(state[name].dtype))
            state[name] = flow.from_numpy(np.array(array.reshape(tuple(state[name].shape)), order="C"))
        module.load_state_dict({n: state[n] for n in state if n in stored}, strict=False)

    def to_numpy(self, tensor: Any) -> Array:
        return tensors.to_numpy(tensor)


class _FlowvisionBuilder(_Builder):
    def target(self) -> Any:
        from flowvision.models import ModelCreator

        builders, name = ModelCreator._model_entrypoints, self._attribute
        if name not in builders:
            raise LoadError(f"flowvision has no model '{name}'; {suggest(name, builders)}", ["path"])
        return builders[name]

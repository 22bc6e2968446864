"""Loading the files that hold a whole network: those of `torch.export`, and TorchScript."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from torch.utils import _pytree

from tensorgate.runner import DTYPES, BadInput, LoadError, ModelSource, TensorSpec, name_axes
from tensorgate_torch.network import Network

_TRAINING_FLAGS = ("train", "training", "use_input_stats")


def load_exported(file: Path, device: str) -> Network:
    from torch.export.passes import move_to_device_pass

    program = move_to_device_pass(torch.export.load(file), device)
    _refuse_training(program)
    values = {node.name: node.meta.get("val") for node in program.graph.nodes if node.op == "placeholder"}
    arguments = [spec.arg for spec in program.graph_signature.input_specs if spec.kind.name == "USER_INPUT"]
    tensors = [each.name for each in arguments if isinstance(values[each.name], torch.Tensor)]
    constants = {each.name: _constant(each) for each in arguments if each.name not in tensors}
    module = program.module()

    def forward(inputs: Mapping[str, Any]) -> Any:
        flat = [inputs[each.name] if each.name in inputs else constants[each.name] for each in arguments]
        positional, named = _pytree.tree_unflatten(flat, program.call_spec.in_spec)
        try:
            return module(*positional, **named)
        except AssertionError as error:
            if not str(error).startswith("Guard failed"):
                raise
            raise BadInput(f"the model was exported for other sizes ({error})") from None

    return Network(module, tuple(_spec(name, values[name]) for name in tensors), forward)


def _constant(argument: Any) -> Any:
    if not hasattr(argument, "value"):
        raise LoadError(f"its input '{argument.name}' is neither a tensor nor a constant", ["path"])
    return argument.value


def _spec(name: str, tensor: Any) -> TensorSpec:
    if (dtype := str(tensor.dtype).rpartition(".")[2]) not in DTYPES:
        raise LoadError(f"its input '{name}' is {dtype}, which the contract does not have", ["path"])
    return TensorSpec(name, dtype, name_axes(name, [n if type(n) is int else None for n in tensor.shape]))


def _refuse_training(program: Any) -> None:
    """Refuses a program in which dropout or batch statistics are on. Nothing can turn them off later."""
    for node in program.graph.nodes:
        listed = [each.name for each in getattr(getattr(node.target, "_schema", None), "arguments", ())]
        given = dict(zip(listed, node.args, strict=False)) | node.kwargs
        is_on = any(given.get(flag) is True for flag in _TRAINING_FLAGS)
        if is_on and (given.get("p") or given.get("dropout") or given.get("running_mean") is not None):
            raise LoadError(
                f"it was exported in training mode ({node.target}); call eval(), and export it again",
                ["path"],
            )


def load_scripted(file: Path, device: str, source: ModelSource) -> Network:
    module = torch.jit.load(file, map_location=device).eval()
    _refuse_traced_training(module)
    names = [argument.name for argument in module.forward.schema.arguments[1:]]
    inputs = source.input_specs()
    if len(inputs) > 1 and (unknown := {spec.name for spec in inputs} - {*names}):
        raise LoadError(f"forward has no '{min(unknown)}'; it takes {', '.join(names)}", ["inputs"])
    return Network(
        module, inputs, lambda given: module(*given.values()) if len(given) == 1 else module(**given)
    )


def _refuse_traced_training(module: Any) -> None:
    """A trace holds the mode as a constant, which `eval` does not reach."""
    graph = module.inlined_graph
    for kind, place in (("aten::dropout", 2), ("aten::feature_dropout", 2), ("aten::batch_norm", 5)):
        for node in graph.findAllNodes(kind):
            given = [each.toIValue() for each in node.inputs()]
            has_effect = given[1] if place == 2 else "None" not in str(node.inputsAt(3).type())
            if given[place] is True and has_effect:
                raise LoadError(
                    f"it was traced in training mode ({kind}); call eval(), and trace it again", ["path"]
                )

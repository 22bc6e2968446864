"""Writing a PyTorch model as ONNX."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import torch

from tensorgate.runner import LoadError, ModelSource, Signature, name_outputs, sample_tensors
from tensorgate_torch.network import Network, to_torch
from tensorgate_torch.runner import TorchRunner

# The exporter takes a size of 1 for a fixed one.
_ROWS, _FREE_SIZE = 3, 64


def to_onnx(source: ModelSource, signature: Signature, folder: Path) -> None:
    export(TorchRunner.load(source, "cpu"), signature, folder)


def export(network: Network, signature: Signature, folder: Path) -> None:
    if isinstance(network.module, torch.jit.ScriptModule):
        raise LoadError("TorchScript does not convert; serve its Module, or save that with torch.export")
    inputs, outputs = ([spec.name for spec in side] for side in (signature.inputs, signature.outputs))

    class Flat(torch.nn.Module):  # type: ignore[misc]
        def __init__(self) -> None:
            super().__init__()
            self.module, self.training = network.module, False

        def forward(self, tensors: list[Any]) -> Any:
            result = network.forward(dict(zip(inputs, tensors, strict=True)))
            named = name_outputs(tuple(result) if isinstance(result, list) else result, outputs, lambda t: t)
            return tuple(named[name] for name in outputs)

    sample = sample_tensors(signature.inputs, _ROWS, _FREE_SIZE)
    free = [
        {axis: torch.export.Dim.AUTO for axis, dim in enumerate(spec.shape) if isinstance(dim, str)}
        for spec in signature.inputs
    ]
    arguments = ([to_torch(sample[name], "cpu") for name in inputs],)
    program = torch.export.export(Flat(), arguments, dynamic_shapes=(free,))
    torch.onnx.export(program, (), folder / "model.onnx", input_names=inputs, output_names=outputs)

"""The worker half."""

from __future__ import annotations

import os
import traceback
from dataclasses import replace

import torch

from tensorgate.runner import (
    BadValue,
    LoadError,
    ModelSource,
    Runner,
    Signature,
    Tensors,
    name_outputs,
    output_specs,
)
from tensorgate_torch.files import EXPORTED, SCRIPTED, SUFFIXES, kind_of
from tensorgate_torch.modules import load_module
from tensorgate_torch.network import Network, to_numpy, to_torch
from tensorgate_torch.programs import load_exported, load_scripted


class TorchRunner(Runner):
    def __init__(self, source: ModelSource) -> None:
        self._device = _device_for(source.gpu)
        self._names = [declared.name for declared in source.outputs]
        self.set_threads(source.threads)
        self._network = network = self.load(source, self._device)
        outputs = output_specs(source, self.predict, network.inputs)
        self.signature = Signature(
            network.inputs, tuple(replace(s, columns=network.classes) for s in outputs)
        )

    @staticmethod
    def load(source: ModelSource, device: str) -> Network:
        if source.is_script:
            return load_module(source, device)
        file = source.only_file(*SUFFIXES)
        if source.weights or source.options:
            key = "weights" if source.weights else "options"
            raise LoadError(f"{file.name} is a whole program, and takes no `{key}`", [key])
        if (kind := kind_of(file)) not in (EXPORTED, SCRIPTED):
            remedy = "if it holds weights, give the network's code as the path, and this as `weights`"
            raise LoadError(f"{file.name} is neither from torch.export nor TorchScript; {remedy}", ["path"])
        return load_exported(file, device) if kind == EXPORTED else load_scripted(file, device, source)

    def set_threads(self, count: int) -> bool:
        torch.set_num_threads(count)
        return True

    def predict(self, inputs: Tensors) -> Tensors:
        try:
            with torch.inference_mode():
                result = self._network.forward(
                    {name: to_torch(a, self._device) for name, a in inputs.items()}
                )
                return name_outputs(
                    tuple(result) if isinstance(result, list) else result, self._names, to_numpy
                )
        except (IndexError, RuntimeError) as error:
            if "index out of range in self" in str(error):
                raise BadValue("an index falls outside its table") from None
            if "device-side assert" in str(error):  # every later call on this device would fail too
                traceback.print_exc()
                os._exit(1)
            raise


def _device_for(gpu: int | None) -> str:
    if gpu is None:
        return "cpu"
    if gpu >= (count := torch.cuda.device_count() if torch.cuda.is_available() else 0):
        raise LoadError(f"there is no gpu:{gpu}; PyTorch finds {count} usable CUDA devices", ["device"])
    torch.cuda.set_device(gpu)
    torch.backends.cudnn.allow_tf32 = (
        False  # with it, an answer moves in its third digit with the batch's size
    )
    return f"cuda:{gpu}"

"""Loading a Module from `file.py:name`, with weights that are read as data and never run."""

from __future__ import annotations

import pickle
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from tensorgate.runner import Array, LoadError, ModelSource, ModuleBuilder, caller
from tensorgate_torch.network import Network, to_numpy

# Where training loops keep the weights in a checkpoint, and what DataParallel and compile put before a name.
_CHECKPOINT_KEYS = ("state_dict", "model_state_dict", "model")
_WRAPPERS = ("module.", "_orig_mod.")


def load_module(source: ModelSource, device: str) -> Network:
    builder = _Builder(source.path, source.attribute, source.options)
    module, inputs = builder.build(source.weights, _read_weights).to(device), source.input_specs()
    return Network(module, inputs, caller(module, [spec.name for spec in inputs], module.forward))


class _Builder(ModuleBuilder):
    base = torch.nn.Module

    def holder(self, module: Any, stored: Mapping[str, Any]) -> Any:
        for prefix in _WRAPPERS:
            if all(name.startswith(prefix) for name in stored) and not hasattr(module, prefix[:-1]):
                return torch.nn.ModuleDict({prefix[:-1]: module})
        return module

    def assign(self, module: Any, stored: Mapping[str, Any]) -> None:
        module.load_state_dict(stored, strict=False)

    def to_numpy(self, tensor: Any) -> Array:
        return to_numpy(tensor)


def _read_weights(file: Path) -> Mapping[str, Any]:
    from safetensors.torch import load_file

    try:
        is_safe = file.suffix.lower() == ".safetensors"
        stored = load_file(file) if is_safe else torch.load(file, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError:
        fault = "holds more than tensors, and loading it could run code; save the model's state_dict() alone"
        raise LoadError(f"{file} {fault}", ["weights"]) from None
    except Exception as error:  # zip, pickle and safetensors each fail in their own ways
        kinds = "a .safetensors file or one from torch.save"
        raise LoadError(f"{file} is truncated, or is not {kinds}: {error}", ["weights"]) from None
    if isinstance(stored, Mapping):
        stored = next(
            (stored[key] for key in _CHECKPOINT_KEYS if isinstance(stored.get(key), Mapping)), stored
        )
    if not isinstance(stored, Mapping) or not all(isinstance(each, torch.Tensor) for each in stored.values()):
        raise LoadError(
            f"{file} has no state_dict, alone or under {', '.join(_CHECKPOINT_KEYS)}", ["weights"]
        )
    return stored

"""What every kind of PyTorch model is loaded as."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from tensorgate.runner import Array, TensorSpec, numpy_dtype


@dataclass(frozen=True)
class Network:
    module: Any
    """It is on its device, in evaluation mode."""
    inputs: tuple[TensorSpec, ...]
    forward: Callable[[Mapping[str, Any]], Any]
    """Calls the module with tensors by name."""
    classes: tuple[str, ...] | None = None
    """The names of what its one output scores, if the module knows them."""


def to_torch(array: Array, device: str) -> Any:
    """Copies an array, since a module may write into its input."""
    if array.dtype.name == "bfloat16":
        return torch.tensor(array.astype(np.float32), dtype=torch.bfloat16, device=device)
    return torch.tensor(array, device=device)


def to_numpy(value: Any) -> Array:
    if isinstance(value, list | tuple):
        return np.stack(list(map(to_numpy, value)))
    if not isinstance(value, torch.Tensor):
        return np.asarray(value)
    if value.dtype == torch.bfloat16:
        return np.asarray(value.float().numpy(force=True), numpy_dtype("bfloat16"))
    return np.asarray(value.numpy(force=True))

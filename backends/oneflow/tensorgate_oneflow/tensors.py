"""Arrays into OneFlow, on the worker's device, and back."""

from __future__ import annotations

from typing import Any

import numpy as np
import oneflow as flow

from tensorgate.runner import Array, LoadError

Tensor = Any

device = "cpu"


def use_device(gpu: int | None) -> None:
    global device
    if gpu is None:
        return
    count = flow.cuda.device_count() if flow.cuda.is_available() else 0
    if gpu >= count:
        raise LoadError(f"there is no gpu:{gpu}; OneFlow finds {count} usable CUDA devices", ["device"])
    device = f"cuda:{gpu}"


def dtype_name(dtype: Any) -> str:
    return str(dtype).rpartition(".")[2]


def to_flow(array: Array) -> Tensor:
    """Copies an array for OneFlow, which ignores an array's strides, and runs after we return."""
    if not hasattr(flow, array.dtype.name):
        raise LoadError(f"OneFlow has no {array.dtype.name} tensors", ["inputs"])
    tensor = flow.from_numpy(np.array(array, dtype=array.dtype.name, order="C"))
    return tensor if device == "cpu" else tensor.to(device)


def to_numpy(value: Any) -> Array:
    return np.asarray(value.contiguous().numpy() if isinstance(value, flow.Tensor) else value)

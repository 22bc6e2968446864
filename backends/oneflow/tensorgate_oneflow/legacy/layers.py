"""`flow.layers`: operators that own variables, under the names that old checkpoints have."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import oneflow as flow
from oneflow.nn import functional

from tensorgate_oneflow.legacy import nn_ops
from tensorgate_oneflow.legacy.blob import OPERATORS, Blob, export
from tensorgate_oneflow.legacy.math_ops import matmul
from tensorgate_oneflow.legacy.nn_ops import Sizes
from tensorgate_oneflow.legacy.variables import get_variable, namespace
from tensorgate_oneflow.tensors import Tensor


def _own(inputs: Blob, layer: str, role: str, shape: Sequence[int], renamed: str | None = None) -> Tensor:
    dtype = inputs.dtype if inputs.tensor.is_floating_point() else flow.float32
    return get_variable(renamed or f"{layer}-{role}", shape, dtype, reuse=False).tensor


def _activated(result: Tensor, inputs: Blob, activation: Any, layer: str) -> Blob:
    blob = Blob(result, inputs.sources)
    with namespace(layer):
        return activation(blob, name="activation") if callable(activation) else blob


def _names(training: Sequence[Any], skipped: int, named: dict[str, Any], *roles: str) -> dict[str, Any]:
    """Returns a layer's names, which a script may also pass by position, after its settings for training."""
    return dict(zip(("name", *(f"{role}_name" for role in roles)), training[skipped:], strict=False)) | named


@export("layers.dense", on_blobs=True)
def dense(
    inputs: Blob,
    units: int,
    activation: Any = None,
    use_bias: bool = True,
    *training: Any,
    **named: Any,
) -> Blob:
    name, rows = _names(training, 5, named).get("name", "Dense"), inputs.tensor.reshape(-1, inputs.shape[-1])
    result = matmul(rows, _own(inputs, name, "weight", (units, inputs.shape[-1])), transpose_b=True)
    if use_bias:
        result = result + _own(inputs, name, "bias", (units,))
    activated = _activated(result, inputs, activation, name)
    return Blob(activated.tensor.reshape(*inputs.shape[:-1], units), activated.sources)


def _convolution(default_format: str) -> Callable[..., Blob]:
    def layer(
        inputs: Blob,
        filters: int,
        kernel_size: Sizes = 1,
        strides: Sizes = 1,
        padding: Any = "VALID",
        data_format: str = default_format,
        dilation_rate: Sizes = None,
        groups: int = 1,
        activation: Any = None,
        use_bias: bool = True,
        *training: Any,
        **named: Any,
    ) -> Blob:
        names = _names(training, 5, named, "weight", "bias")
        name = names.get("name", f"Conv{len(default_format) - 2}d")
        window = nn_ops.per_axis(kernel_size, data_format)
        axis = data_format.upper().index("C")
        shape = [filters, *window]
        stored = 1 if len(window) == 3 else axis  # a 3D layer keeps its channels first in either format
        shape.insert(stored, inputs.shape[axis] // groups)
        weight = _own(inputs, name, "weight", shape, names.get("weight_name"))
        weight = weight if stored == axis else nn_ops.channels_back(weight, data_format)
        bias = _own(inputs, name, "bias", (filters,), names.get("bias_name")) if use_bias else None
        result = nn_ops.convolve(
            inputs.tensor, weight, strides, padding, bias, data_format, dilation_rate, groups
        )
        return _activated(result, inputs, activation, name)

    return layer


@export("layers.batch_normalization", on_blobs=True)
def batch_normalization(
    inputs: Blob,
    axis: int = -1,
    momentum: float = 0.99,
    epsilon: float = 0.001,
    center: bool = True,
    scale: bool = True,
    *training: Any,
    **named: Any,
) -> Blob:
    """Normalizes by the moving statistics, as a predict job does whatever its `training` says."""
    names = _names(training, 8, named, "gamma", "beta", "moving_mean", "moving_variance")
    name = names.get("name", "BatchNorm")

    def own(role: str) -> Tensor:
        return _own(inputs, name, role, (inputs.shape[axis],), names.get(f"{role}_name"))

    mean, variance = own("moving_mean"), own("moving_variance")
    beta, gamma = own("beta") if center else None, own("gamma") if scale else None
    if center and scale and axis % len(inputs.shape) == 1:  # one pass over the data instead of three
        result = functional.batch_norm(inputs.tensor, mean, variance, gamma, beta, False, momentum, epsilon)
    else:
        result = nn_ops.batch_normalization(inputs.tensor, mean, variance, beta, gamma, epsilon, axis)
    return Blob(result, inputs.sources)


@export("layers.batch_normalization_add_relu", on_blobs=True)
def batch_normalization_add_relu(inputs: Blob, addend: Any = None, *rest: Any, **options: Any) -> Any:
    result = batch_normalization(inputs, *rest, **options)
    return OPERATORS["nn.relu"](result if addend is None else addend + result)


@export("layers.layer_norm", on_blobs=True)
def layer_norm(
    inputs: Blob,
    center: bool = True,
    scale: bool = True,
    trainable: bool = True,
    begin_norm_axis: int = 1,
    begin_params_axis: int = -1,
    epsilon: float = 1e-5,
    name: str = "LayerNorm",
) -> Blob:
    own = partial(_own, inputs, name, shape=inputs.shape[begin_params_axis:])
    gamma, beta = own("gamma") if scale else None, own("beta") if center else None
    return Blob(
        nn_ops.layer_norm(inputs.tensor, gamma, beta, begin_norm_axis, epsilon=epsilon), inputs.sources
    )


@export("layers.prelu", on_blobs=True)
def prelu(
    inputs: Blob,
    alpha_initializer: Any = None,
    alpha_regularizer: Any = None,
    shared_axes: Sequence[int] | None = None,
    trainable: bool = True,
    name: str = "PRelu",
    model_distribute: Any = None,
) -> Blob:
    shape = [1 if axis in (shared_axes or ()) else size for axis, size in enumerate(inputs.shape) if axis]
    x = inputs.tensor
    return Blob(flow.where(x > 0, x, x * _own(inputs, name, "alpha", shape)), inputs.sources)


@export("layers.upsample_2d")
def upsample_2d(
    x: Tensor,
    size: Sizes = (2, 2),
    align_corners: bool = False,
    data_format: str = "NCHW",
    interpolation: str = "nearest",
) -> Tensor:
    corners = {} if interpolation == "nearest" else {"align_corners": align_corners}
    factors = tuple(map(float, nn_ops.per_axis(size, data_format)))
    x = nn_ops.channels_first(x, data_format)
    result = functional.interpolate(x, scale_factor=factors, mode=interpolation, **corners)
    return nn_ops.channels_back(result, data_format)


OPERATORS |= {f"layers.conv{len(layout) - 2}d": _convolution(layout) for layout in ("NCW", "NCHW", "NCDHW")}
OPERATORS["layers.batch_normalization_relu"] = lambda inputs, *rest, **options: batch_normalization_add_relu(
    inputs, None, *rest, **options
)

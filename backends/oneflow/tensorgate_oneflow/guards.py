"""Wrappers on the operators that answer wrongly, or abort, where other frameworks raise."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import oneflow as flow

from tensorgate.runner import FREE_SIZES, Array, BadValue, Tensors, TensorSpec, sample_tensors
from tensorgate_oneflow.network import Network
from tensorgate_oneflow.tensors import Tensor

Operator = Callable[..., Tensor]

_MAX_PAD = 8
_PRODUCTS = ("matmul", "__matmul__", "mm", "bmm", "linear", "fused_matmul_bias")
_CONVOLUTIONS = ("conv1d", "conv2d", "conv3d", "deconv2d", "conv_transpose2d")


@dataclass
class _Trial:
    lookups: list[tuple[Array, int]] = field(default_factory=list)
    """The ids of each lookup, and the rows of its table."""
    convolved: list[tuple[int, ...]] = field(default_factory=list)


_trials: list[_Trial] = []


def install() -> None:
    """Guards OneFlow's operators in the whole process, which holds one model."""
    for owner in (flow._C, flow, flow.nn.functional, flow.Tensor):
        for name in (*_PRODUCTS, *_CONVOLUTIONS):
            if hasattr(owner, name):
                setattr(owner, name, _with_one_dtype(getattr(owner, name), name == "conv2d"))
    flow._C.gather = _within_table(flow._C.gather)
    flow._C.embedding = _within_table(flow._C.embedding)


def _with_one_dtype(operator: Operator, is_conv2d: bool) -> Operator:
    """Casts an operator's input. Given integers and float weights, OneFlow reads the weights as integers."""

    def guarded(*operands: Any, **options: Any) -> Tensor:
        if len(operands) > 1 and operands[0].dtype != operands[1].dtype:
            data, weights, *rest = operands
            dtype = weights.dtype if weights.is_floating_point() else data.dtype
            operands = (data.to(dtype), weights.to(dtype), *rest)
        if _trials and is_conv2d and operands:
            _trials[-1].convolved.append(tuple(operands[0].shape))
        return operator(*operands, **options)

    return guarded


def _within_table(operator: Operator) -> Operator:
    def guarded(table: Tensor, indices: Tensor, *rest: Any, **options: Any) -> Tensor:
        return operator(table, checked(indices, table.shape[options.get("axis", 0)]), *rest, **options)

    return guarded


def checked(indices: Tensor, rows: int) -> Tensor:
    """Refuses an index that has no row, for which OneFlow would answer zeros or abort."""
    if indices.is_lazy or not (ids := indices.numpy()).size:
        return indices
    if _trials:
        _trials[-1].lookups.append((ids, rows))
        return indices.clamp(0, rows - 1)  # a made-up id may not fit yet
    if not 0 <= ids.min() <= ids.max() < rows:
        raise BadValue(f"an index falls outside a table of {rows} rows")
    return indices


def observe(network: Network) -> Network:
    """Returns the network with what one trial shows: each input's layout, and the ids that it may hold."""
    # Wide ranges make the inputs differ, so that a lookup's ids tell which input they came from.
    wide = [
        replace(spec, range=spec.range or (0, 100)) if "int" in spec.dtype else spec
        for spec in network.inputs
    ]
    for free in FREE_SIZES:
        sample = sample_tensors(wide, 1, free)
        _trials.append(trial := _Trial())
        try:
            network.run(sample)
        except Exception:  # the trials that follow report a model that never runs
            continue
        finally:
            _trials.pop()
        return replace(network, inputs=tuple(_learn(spec, sample, trial) for spec in network.inputs))
    return network


def _learn(spec: TensorSpec, sample: Tensors, trial: _Trial) -> TensorSpec:
    array = sample[spec.name]
    values = np.sort(array, axis=None)
    tables = [rows for ids, rows in trial.lookups if np.array_equal(np.sort(ids, axis=None), values)]
    if tables and sum(np.array_equal(array, other) for other in sample.values()) == 1:
        low, high = spec.range or (0, min(tables))
        spec = replace(spec, range=(max(low, 0), min(high, min(tables) - 1)))
    if array.ndim == 4 and spec.layout is None and trial.convolved:
        seen = {"NCHW": array.shape, "NHWC": array.transpose(0, 3, 1, 2).shape}
        grown = {layout: np.subtract(trial.convolved[0], shape) for layout, shape in seen.items()}
        fitting = [
            layout for layout, by in grown.items() if not by[1] and 0 <= by.min() <= by.max() <= _MAX_PAD
        ]
        spec = replace(spec, layout=fitting[0] if len(fitting) == 1 else None)
    return spec

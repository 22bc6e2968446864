"""Wrappers on the operators that answer wrongly, or abort, where other frameworks raise."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import oneflow as flow

from tensorgate.contract.samples import FREE_SIZES, sample_tensors
from tensorgate.errors import BadValue
from tensorgate.runner import Array, LoadError, Tensors, TensorSpec
from tensorgate_oneflow.network import Network
from tensorgate_oneflow.tensors import Tensor

Operator = Callable[..., Tensor]

_PRODUCTS = ("matmul", "__matmul__", "mm", "bmm", "linear", "fused_matmul_bias")
_CONVOLUTIONS = ("conv1d", "conv2d", "conv3d", "deconv2d", "conv_transpose2d")


class Guards:
    """Installs itself for the whole process, which holds one model."""

    def __init__(self) -> None:
        self._lookups: list[tuple[Array, int]] | None = None
        self._first_convolution: tuple[int, ...] = ()
        for owner in (flow._C, flow, flow.nn.functional, flow.Tensor):
            for name in (*_PRODUCTS, *_CONVOLUTIONS):
                if hasattr(owner, name):
                    setattr(owner, name, self._with_one_dtype(getattr(owner, name), name == "conv2d"))
        flow._C.gather = self._within_table(flow._C.gather)
        flow._C.embedding = self._within_table(flow._C.embedding)

    def _with_one_dtype(self, operator: Operator, is_conv2d: bool) -> Operator:
        """Given integers and float weights, OneFlow reads the weights' bytes as integers."""

        def guarded(*operands: Any, **options: Any) -> Tensor:
            if len(operands) > 1 and operands[0].dtype != operands[1].dtype:
                data, weights, *rest = operands
                dtype = weights.dtype if weights.is_floating_point() else data.dtype
                operands = (data.to(dtype), weights.to(dtype), *rest)
            if is_conv2d and operands and not self._first_convolution:
                self._first_convolution = tuple(operands[0].shape)
            return operator(*operands, **options)

        return guarded

    def _within_table(self, operator: Operator) -> Operator:
        """OneFlow answers zeros for an id that has no row."""

        def guarded(table: Tensor, indices: Tensor, *rest: Any, **options: Any) -> Tensor:
            if not indices.is_lazy and (ids := indices.numpy()).size:
                rows = table.shape[options.get("axis", 0)]
                if self._lookups is not None:
                    self._lookups.append((ids, rows))
                    indices = indices.clamp(0, rows - 1)  # a made-up id may not fit yet
                elif not 0 <= ids.min() <= ids.max() < rows:
                    raise BadValue(f"an index falls outside an embedding table of {rows} rows")
            return operator(table, indices, *rest, **options)

        return guarded

    def observe(self, network: Network) -> Network:
        """The network with what one trial shows: each input's layout, and the ids that it may hold."""
        for free in FREE_SIZES:
            # Wide ranges make the inputs differ, so that a lookup's ids tell which input they came from.
            wide = [replace(s, range=s.range or (0, 100)) if "int" in s.dtype else s for s in network.inputs]
            sample = sample_tensors(wide, 1, free)
            self._lookups, self._first_convolution = [], ()
            try:
                with suppress(RuntimeError, BadValue, ValueError, IndexError):
                    network.run(sample)
                    return replace(network, inputs=tuple(self._learn(s, sample) for s in network.inputs))
            except LoadError:
                if free == FREE_SIZES[-1]:
                    raise
            finally:
                self._lookups = None
        return network

    def _learn(self, spec: TensorSpec, sample: Tensors) -> TensorSpec:
        array = sample[spec.name]
        values = np.sort(array, axis=None)
        tables = [
            rows for ids, rows in self._lookups or () if np.array_equal(np.sort(ids, axis=None), values)
        ]
        twins = sum(np.array_equal(array, other) for other in sample.values())
        if tables and twins == 1:
            low, high = spec.range or (0, min(tables))
            spec = replace(spec, range=(max(low, 0), min(high, min(tables) - 1)))
        if array.ndim == 4 and spec.layout is None:
            seen = {"NCHW": array.shape, "NHWC": array.transpose(0, 3, 1, 2).shape}
            fitting = [layout for layout, shape in seen.items() if shape == self._first_convolution]
            spec = replace(spec, layout=fitting[0] if len(fitting) == 1 else None)
        return spec

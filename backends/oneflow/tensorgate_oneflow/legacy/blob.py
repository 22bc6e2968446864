"""The value that flows through a job, and how a function on tensors becomes an operator on it."""

from __future__ import annotations

import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from typing import Any

import oneflow as flow

from tensorgate_oneflow.tensors import Tensor

OPERATORS: dict[str, Any] = {}
"""Everything that a script can reach, by its dotted name below `flow`."""


@dataclass(eq=False)
class Blob:
    """The old API's tensor. It is always true, never changes in place, and keeps its dtype by a scalar."""

    tensor: Tensor
    sources: frozenset[str] = frozenset()
    """The inputs that it depends on."""
    buffer_axes: int = 0
    """For a tensor buffer, how many of the last axes make one instance."""
    as_sent: bool = False
    """It holds one input's values, at most cast or reshaped."""

    is_dynamic = False

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.tensor.shape)[: self.tensor.ndim - self.buffer_axes]

    static_shape = shape

    @property
    def dtype(self) -> Any:
        return flow.tensor_buffer if self.buffer_axes else self.tensor.dtype

    def with_distribute(self, distribute: Any) -> Blob:
        return self

    def __neg__(self) -> Blob:
        return Blob(-self.tensor, self.sources)

    def __getitem__(self, key: Any) -> Blob:
        return Blob(self.tensor[key], self.sources)


def lift(function: Callable[..., Any], keeps_values: bool = False) -> Callable[..., Any]:
    """Unwraps the blobs among the arguments, drops the operator's `name`, and wraps the results."""

    @wraps(function)
    def lifted(*arguments: Any, name: str | None = None, **options: Any) -> Any:
        blobs: list[Blob] = []
        result = function(*_unwrap(arguments, blobs), **{k: _unwrap(v, blobs) for k, v in options.items()})
        sources = frozenset().union(*(blob.sources for blob in blobs))
        if isinstance(result, tuple | list):
            return tuple(Blob(tensor, sources) for tensor in result)
        return Blob(result, sources, as_sent=keeps_values and blobs[0].as_sent)

    return lifted


def _unwrap(value: Any, blobs: list[Blob]) -> Any:
    if isinstance(value, Blob):
        blobs.append(value)
        return value.tensor
    return [_unwrap(item, blobs) for item in value] if isinstance(value, list | tuple) else value


def export(*names: str, on_blobs: bool = False, keeps_values: bool = False) -> Callable[[Any], Any]:
    """Registers a function on tensors under the old API's names, or with `on_blobs` registers it as it is."""

    def register(function: Any) -> Any:
        OPERATORS.update(dict.fromkeys(names, function if on_blobs else lift(function, keeps_values)))
        return function

    return register


def arithmetic(function: Callable[[Any, Any], Tensor]) -> Callable[[Any, Any], Tensor]:
    """Wraps an operator so that its result has the tensors' dtype, where 0.9 would turn it into floats."""

    def apply(x: Any, y: Any) -> Tensor:
        result = function(x, y)
        operands = [operand for operand in (x, y) if isinstance(operand, flow.Tensor)]
        return result if any(t.is_floating_point() for t in operands) else result.to(operands[0].dtype)

    return apply


for _name in ("add", "sub", "mul", "truediv", "pow", "mod"):
    _apply = lift(arithmetic(getattr(operator, _name)))
    setattr(Blob, f"__{_name}__", _apply)
    setattr(Blob, f"__r{_name}__", lambda self, other, apply=_apply: apply(other, self))

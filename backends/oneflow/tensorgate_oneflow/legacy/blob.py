"""The value that flows through a job, and how a function on tensors becomes an operator on it."""

from __future__ import annotations

import inspect
import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from numbers import Real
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
    __hash__ = object.__hash__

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
    most = len(inspect.signature(function).parameters)

    @wraps(function)
    def lifted(*arguments: Any, name: str | None = None, **options: Any) -> Any:
        blobs: list[Blob] = []
        if len(arguments) > most and isinstance(arguments[-1], str | None):  # the name, by its position
            arguments = arguments[:-1]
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
    """Wraps an operator so that it computes in the tensors' dtype, to which a scalar is cast first."""

    def apply(x: Any, y: Any) -> Tensor:
        tensors = [operand for operand in (x, y) if isinstance(operand, flow.Tensor)]
        if any(tensor.is_floating_point() for tensor in tensors):
            return function(x, y)
        return function(*(v if isinstance(v, flow.Tensor) else int(v) for v in (x, y))).to(tensors[0].dtype)

    return apply


def reciprocal_no_nan(x: Tensor) -> Tensor:
    return flow.where(x == 0, flow.zeros_like(x), (1 / x).to(x.dtype))


def _divide(x: Any, y: Any) -> Tensor:
    """Divides as the old release did. With a scalar that is a product, and the reciprocal of 0 is 0."""
    if not isinstance(x, flow.Tensor):
        return _multiply(reciprocal_no_nan(y), x)
    if not isinstance(y, flow.Tensor):
        return _multiply(x, 1 / y if y else 0)
    return arithmetic(operator.truediv)(x, y)


def _floor_mod(x: Any, y: Any) -> Tensor:
    rest = flow.fmod(x, y)
    return flow.where(
        flow.logical_and(rest != 0, flow.logical_xor(rest < 0, rest * 0 + y < 0)), rest + y, rest
    )


def _comparison(function: Callable[[Any, Any], Tensor]) -> Callable[[Any, Any], Tensor]:
    return lambda x, y: function(x, y).to(flow.int8)


def _method(function: Callable[[Any, Any], Blob], is_reflected: bool = False) -> Callable[[Blob, Any], Any]:
    def method(self: Blob, other: Any) -> Any:
        if not isinstance(other, Blob | Real):  # so that `blob != None` stays Python's own
            return NotImplemented
        return function(other, self) if is_reflected else function(self, other)

    return method


_multiply = arithmetic(operator.mul)
# Each of Python's operators on a blob, with its name in `flow.math`.
_ARITHMETIC = {
    ("add", "add"): arithmetic(operator.add),
    ("sub", "subtract"): arithmetic(operator.sub),
    ("mul", "multiply"): _multiply,
    ("truediv", "divide"): _divide,
    ("pow", "pow"): arithmetic(operator.pow),
    ("mod", "mod"): arithmetic(_floor_mod),
}
_COMPARISONS = {
    "eq": "equal",
    "ne": "not_equal",
    "lt": "less",
    "le": "less_equal",
    "gt": "greater",
    "ge": "greater_equal",
}
for (_sign, _name), _function in _ARITHMETIC.items():
    OPERATORS[f"math.{_name}"] = _lifted = lift(_function)
    setattr(Blob, f"__{_sign}__", _method(_lifted))
    setattr(Blob, f"__r{_sign}__", _method(_lifted, is_reflected=True))
for _sign, _name in _COMPARISONS.items():
    OPERATORS[f"math.{_name}"] = _lifted = lift(_comparison(getattr(operator, _sign)))
    setattr(Blob, f"__{_sign}__", _method(_lifted))

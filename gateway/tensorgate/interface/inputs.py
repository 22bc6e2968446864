"""An input as clients see it, and the plain tensor kind."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tensorgate.contract.normalize import check_values, normalize
from tensorgate.contract.notes import Note
from tensorgate.contract.request import Value
from tensorgate.errors import GatewayError, LoadError
from tensorgate.interface.chain import Chain
from tensorgate.interface.description import InputDescription
from tensorgate.steps.base import Context, Step
from tensorgate.tensors.dtypes import FLOATS, Tensors
from tensorgate.tensors.samples import filled, sample_tensors
from tensorgate.tensors.spec import TensorSpec, show_shape

_MAX_EXAMPLE_VALUES = 4096


class Input(ABC):
    name: str
    tensors: tuple[TensorSpec, ...]
    """The model's tensors that this input feeds."""
    heavy: bool
    """Whether it is too slow for the event loop, however small the request."""
    steps: Sequence[Step] = ()
    sides: tuple[str, ...] = ()
    """What else it can tell the outputs' steps about each row."""
    needed: Sequence[str] = ()
    """The sides that are used, so that it can skip a costly one."""

    def findings(self) -> list[str]:
        """Returns what the operator should know about this input."""
        return []

    def complete_raw(self, tensors: Tensors) -> Tensors:
        """Returns its sides and further tensors, where a client has sent the finished first one."""
        return {}

    @abstractmethod
    def prepare(self, value: Value, notes: list[Note], parameters: Mapping[str, Any] = {}) -> Tensors:
        """Returns the model's tensors, by their own names, and the sides."""

    @abstractmethod
    def try_out(self) -> None:
        """Raises `LoadError` if this input could never produce its tensors."""

    @abstractmethod
    def describe(self) -> InputDescription: ...

    @abstractmethod
    def example(self) -> Any:
        """Returns a JSON value that this input takes, or None if any would be too long to show."""


class TensorInput(Input):
    def __init__(self, name: str, tensor: TensorSpec, chain: Chain, sent: TensorSpec) -> None:
        """`sent` is what clients send, which differs from `tensor` only where there are steps."""
        self.name = name
        self.tensors = (tensor,)
        self.heavy = chain.heavy
        self.chain = chain
        self.steps = chain.steps
        self.sent = sent
        self._context = Context(channel_axis=(tensor.layout or "").find("C"))

    def prepare(self, value: Value, notes: list[Note], parameters: Mapping[str, Any] = {}) -> Tensors:
        (tensor,) = self.tensors
        if not self.chain:
            return {tensor.name: normalize(tensor, value, notes)}
        context = replace(self._context, parameters=parameters)
        result = self.chain.transform(normalize(self.sent, value, notes), context)
        notes += map(Note, self.chain.names)
        return {tensor.name: normalize(tensor, Value(result, by_row=True), [])}

    def try_out(self) -> None:
        if (tensor := self.tensors[0]).default is not None:
            try:
                check_values(tensor, filled(tensor, tensor.default))
            except (ValueError, TypeError, GatewayError) as error:
                cause = (
                    error
                    if isinstance(error, GatewayError)
                    else f"it does not fill {show_shape(tensor.shape)}"
                )
                raise LoadError(
                    f"the default does not fit: {cause}", ("inputs", self.name, "default")
                ) from None
        if not self.chain:
            return
        if self.sent.ragged:
            raise LoadError("a sequence input takes no steps", self.chain.key)
        sample = sample_tensors([replace(self.sent, optional=False)], rows=2)[self.sent.name]
        result = self.chain.try_out(sample, self._context)
        if not isinstance(result, np.ndarray) or result.shape != sample.shape:
            raise LoadError(f"the steps must keep the shape {show_shape(self.sent.shape)}", self.chain.key)

    def describe(self) -> InputDescription:
        return InputDescription("tensor", [self.sent.as_sent()], self.chain.names)

    def example(self) -> Any:
        if (spec := self.sent.as_sent()).is_json:
            return [{}]
        free = {spec.batch_axis or 0: 1}
        shape = [dim if isinstance(dim, int) else free.get(axis, 32) for axis, dim in enumerate(spec.shape)]
        if math.prod(shape) > _MAX_EXAMPLE_VALUES:
            return None
        if spec.choices:
            made = sample_tensors([spec])[spec.name].tolist()
            return [text.decode() for text in made] if spec.dtype == "bytes" else made
        low, high = spec.range or (0, 0)
        item = min(max(0, low), high)
        filler = {"bytes": "text", "bool": False}.get(
            spec.dtype, item if spec.dtype in FLOATS else math.ceil(item)
        )
        return np.full(shape, filler).tolist()


def sent_before_steps(tensor: TensorSpec, bounds: tuple[float, float] | None) -> TensorSpec:
    """Returns what clients may send to a tensor with steps: any number, since steps compute in floats."""
    keeps = tensor.dtype in ("float32", "float64", "bytes")
    return replace(tensor, dtype=tensor.dtype if keeps else "float64", range=bounds)

"""What every kind of OneFlow model is loaded as."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from tensorgate.runner import Tensors, TensorSpec


@dataclass(frozen=True)
class Network:
    inputs: tuple[TensorSpec, ...]
    run: Callable[[Tensors], Tensors]
    written_for: int | None = None
    """The batch size that its author fixed, if one did."""
    eager: bool = True
    """Other shapes may be tried. A compiled graph aborts on them."""
    notes: tuple[str, ...] = ()

"""Finding the operators of a graph that work across the rows of a batch."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Operation:
    """One operator through which values pass. Those that read only a shape are left out."""

    name: str
    inputs: Sequence[str]
    outputs: Sequence[str]
    crosses_rows: bool = False
    """It surely combines or reorders the rows of its first input, which holds floats.

    Integers do not count: sound models take the longest of a batch's lengths, and sort by them.
    """


def spans_batch(axes: Iterable[int], rank: int, batch_axes: Collection[int]) -> bool:
    """Whether `axes` include every axis that the batch may lie along."""
    return bool(batch_axes) and {axis % rank for axis in axes} >= {*batch_axes}


def find_mixing(operations: Iterable[Operation], inputs: Iterable[str]) -> dict[str, str]:
    """Maps each tensor that is computed across rows to the operator at fault. `operations` are in order."""
    from_inputs, mixed = set(inputs), dict[str, str]()
    for operation in operations:
        if from_inputs.isdisjoint(operation.inputs):
            continue
        cause = next((mixed[name] for name in operation.inputs if name in mixed), None)
        if cause is None and operation.crosses_rows and operation.inputs[0] in from_inputs:
            cause = operation.name
        from_inputs.update(operation.outputs)
        if cause is not None:
            mixed.update(dict.fromkeys(operation.outputs, cause))
    return mixed

"""What a graph shows about an input: the layout that it is convolved in, and the ids that it may hold.

Operators go by their ONNX or OpenVINO names.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from tensorgate.tensors.spec import TensorSpec

_CONVOLUTIONS = {"Conv", "Convolution", "GroupConvolution"}
_CASTS = {"Cast", "Convert", "Identity"}
_KEEP_AXES = {*_CASTS, "Add", "Sub", "Subtract", "Mul", "Multiply", "Div", "Divide", "Pad", "Clip", "Resize"}
_KEEP_VALUES = {*_CASTS, "Reshape", "Squeeze", "Unsqueeze", "Flatten", "Transpose"}


@dataclass(frozen=True)
class Node:
    kind: str
    inputs: Sequence[str]
    output: str
    order: Sequence[int] = ()
    """A transpose's axes."""
    rows: int = 0
    """For a lookup in a stored table, the table's size. Its first input is then the ids."""


def hints_for(spec: TensorSpec, nodes: Sequence[Node], counts_from_the_end: bool = False) -> dict[str, Any]:
    """Returns the `layout` and `range` of an input, where `nodes`, in running order, show them.

    With `counts_from_the_end`, a negative id is an index from the end of its table, as in ONNX.
    """
    hints: dict[str, Any] = {}
    rank, same_values = len(spec.shape), {spec.name}
    axes = {spec.name: list(range(rank))}
    for node in (node for node in nodes if node.inputs):
        source = node.inputs[0]
        if source in same_values and node.rows:
            rows = min(node.rows, hints.get("range", (0, node.rows))[1] + 1)
            hints["range"] = (-rows * counts_from_the_end, rows - 1)
        elif source in same_values and node.kind in _KEEP_VALUES:
            same_values.add(node.output)
        if source in axes and node.kind in _CONVOLUTIONS and rank == 4:
            hints.setdefault("layout", "".join("NCHW"[axes[source].index(axis)] for axis in range(rank)))
        elif source in axes and len(node.order) == rank:
            axes[node.output] = [axes[source][axis] for axis in node.order]
        elif source in axes and node.kind in _KEEP_AXES:
            axes[node.output] = axes[source]
    return hints

"""A model's graph, whichever format it came from, and the contract that follows from it."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from tensorgate.runner import Operation, TensorSpec, find_mixing, name_axes, spans_batch

_CONVOLUTIONS = {"conv2d", "depthwise_conv2d", "conv2d_transpose", "conv3d"}
_KEEP_AXES = {
    *("scale", "cast", "assign", "clip", "dropout", "batch_norm", "batch_norm_", "pad3d", "pad2d", "pool2d"),
    *("add", "subtract", "multiply", "divide", "bilinear_interp", "bilinear_interp_v2", "nearest_interp"),
    *("elementwise_add", "elementwise_sub", "elementwise_mul", "elementwise_div", "nearest_interp_v2"),
}
EMBEDDINGS = {"embedding", "lookup_table", "lookup_table_v2"}
_KEEP_VALUES = {
    *("reshape", "reshape2", "squeeze", "squeeze2", "unsqueeze", "unsqueeze2", "transpose", "transpose2"),
    *("flatten", "flatten2", "flatten_contiguous_range", "cast", "assign", "tile", "expand", "expand_v2"),
}
_SHAPE_ONLY = {
    *("shape", "shape64", "numel", "size", "full_like", "fill_any_like", "fill_zeros_like"),
    *("fill_constant_batch_size_like", "full_batch_size_like"),
}
_REDUCTIONS = {
    *(
        "sum",
        "mean",
        "max",
        "min",
        "prod",
        "amax",
        "amin",
        "logsumexp",
        "p_norm",
        "frobenius_norm",
        "nanmedian",
    ),
    *("reduce_sum", "reduce_mean", "reduce_max", "reduce_min", "reduce_prod", "argmax", "arg_max"),
}
_ALONG_AN_AXIS = {"softmax", "log_softmax", "argsort", "norm"}
# They take their scale from all that they are given.
_QUANTIZERS = {"fake_quantize_abs_max", "fake_quantize_dequantize_abs_max"}


@dataclass(frozen=True)
class Variable:
    dtype: str
    shape: tuple[int, ...]
    lod_level: int = 0


@dataclass(frozen=True)
class Operator:
    kind: str
    inputs: list[str]
    """The data comes first, and an embedding's table second."""
    outputs: list[str]
    attributes: Mapping[str, Any]


@dataclass
class Graph:
    feeds: dict[str, str] = field(default_factory=dict)
    """Variables by the names that the predictor gives them, as are `fetches` and `parameters`."""
    fetches: dict[str, str] = field(default_factory=dict)
    parameters: dict[str, Variable] = field(default_factory=dict)
    variables: dict[str, Variable] = field(default_factory=dict)
    operators: list[Operator] = field(default_factory=list)
    has_branches: bool = False

    def input_specs(self) -> tuple[TensorSpec, ...]:
        users, specs = self._users(), []
        for name, source in self.feeds.items():
            spec = _spec(name, self.variables[source])
            reached = _reach(source, users)
            needed_by = tuple(fetch for fetch, variable in self.fetches.items() if variable in reached)
            specs.append(
                replace(
                    spec,
                    layout=_layout(source, len(spec.shape), users),
                    range=self._id_range(source, users),
                    needed_by=None if self.has_branches else needed_by,
                )
            )
        return tuple(specs)

    def output_specs(self) -> tuple[TensorSpec, ...]:
        operations = [
            Operation(operator.kind, operator.inputs, operator.outputs, self._crosses_rows(operator))
            # Inside a loop over the rows, an operator may work across all that it is given.
            for operator in ([] if self.has_branches else self.operators)
            if operator.kind not in _SHAPE_ONLY
        ]
        mixing = find_mixing(operations, self.feeds.values())
        return tuple(
            replace(_spec(name, self.variables[source]), mixed_by=mixing.get(source))
            for name, source in self.fetches.items()
        )

    def _crosses_rows(self, operator: Operator) -> bool:
        data, result = (
            self.variables.get(names[0]) if names else None for names in (operator.inputs, operator.outputs)
        )
        if data is None or result is None or "float" not in data.dtype or data.lod_level:
            return False
        free = [axis for axis, size in enumerate(data.shape) if size < 0]
        if operator.kind in _REDUCTIONS:
            return bool(free) and min(result.shape, default=0) >= 0
        if operator.kind in _ALONG_AN_AXIS and isinstance(axis := operator.attributes.get("axis"), int):
            return spans_batch([axis], len(data.shape), free)
        return operator.kind in _QUANTIZERS

    def bytes_per_row(self) -> float:
        """Returns the size of all intermediate tensors, or infinity if it depends on the request."""
        results = [self.variables.get(name) for operator in self.operators for name in operator.outputs]
        if self.has_branches or any(
            found and (found.lod_level or -1 in found.shape[1:]) for found in results
        ):
            return math.inf
        return sum(abs(byte_size(found)) for found in results if found)

    def computed_lookups(self) -> Iterator[tuple[Operator, int]]:
        """Yields the embeddings whose ids no input's range covers, each with its table's number of rows."""
        users = self._users()
        covered = [found for feed in self.feeds.values() for found, _ in self._lookups(feed, 0, users, set())]
        for operator in self.operators:
            if (rows := self._table_rows(operator)) and operator not in covered:
                yield operator, rows

    def _users(self) -> Mapping[str, list[Operator]]:
        users = defaultdict(list)
        for operator in self.operators:
            for name in operator.inputs:
                users[name].append(operator)
        return users

    def _table_rows(self, operator: Operator) -> int:
        """Returns the rows of an embedding's table, or 0 for another operator or an unknown size."""
        table = self.variables.get(operator.inputs[1]) if operator.kind in EMBEDDINGS else None
        return max(table.shape[0], 0) if table else 0

    def _id_range(self, source: str, users: Mapping[str, list[Operator]]) -> tuple[int, int] | None:
        """Returns the ids that every embedding behind this input has a row for."""
        bounds = [
            (-offset, self._table_rows(operator) - 1 - offset)
            for operator, offset in self._lookups(source, 0, users, set())
        ]
        return (max(low for low, _ in bounds), min(high for _, high in bounds)) if bounds else None

    def _lookups(
        self, name: str, offset: int, users: Mapping[str, list[Operator]], seen: set[str]
    ) -> Iterator[tuple[Operator, int]]:
        """Yields the embeddings that look up this variable's own values, each with their offset."""
        seen.add(name)
        for operator in users.get(name, ()):
            attributes = operator.attributes
            if operator.inputs[0] != name or not operator.outputs or operator.outputs[0] in seen:
                continue
            if self._table_rows(operator):
                yield operator, offset
            elif operator.kind in _KEEP_VALUES:
                yield from self._lookups(operator.outputs[0], offset, users, seen)
            elif operator.kind == "scale" and attributes.get("scale") == 1 and attributes["bias"] % 1 == 0:
                yield from self._lookups(operator.outputs[0], offset + int(attributes["bias"]), users, seen)


def _spec(name: str, variable: Variable) -> TensorSpec:
    # A LoD tensor's first axis runs over the items of all its sequences; the contract shows the nesting.
    levels = variable.lod_level
    shape = [None] * (levels + 1) + list(variable.shape[1:]) if levels else list(variable.shape)
    return TensorSpec(name, variable.dtype, name_axes(name, shape), ragged=levels)


def _reach(source: str, users: Mapping[str, list[Operator]]) -> set[str]:
    reached, frontier = {source}, [source]
    while frontier:
        fresh = {name for operator in users.get(frontier.pop(), ()) for name in operator.outputs} - reached
        reached |= fresh
        frontier += fresh
    return reached


def _layout(source: str, rank: int, users: Mapping[str, list[Operator]]) -> str | None:
    """Returns the layout in which the first convolution reads the input."""
    frontier, seen = [(source, list(range(rank)))], {source}
    for name, axes in frontier:
        for operator in users.get(name, ()):
            if operator.kind in _CONVOLUTIONS and operator.inputs[0] == name and rank in (4, 5):
                space = "DHW"[5 - rank :]
                last = str(operator.attributes.get("data_format")).endswith("C")
                letters = f"N{space}C" if last else f"NC{space}"
                return "".join(letters[axes.index(axis)] for axis in range(rank))
            if not operator.outputs or operator.outputs[0] in seen:
                continue
            seen.add(operator.outputs[0])
            order = operator.attributes.get("perm") or operator.attributes.get("axis", ())
            if operator.kind in ("transpose", "transpose2") and len(order) == rank:
                frontier.append((operator.outputs[0], [axes[axis] for axis in order]))
            elif operator.kind in _KEEP_AXES:
                frontier.append((operator.outputs[0], axes))
    return None


def byte_size(variable: Variable) -> int:
    widths = {"bool": 8, "bfloat16": 16}
    bits = widths.get(variable.dtype) or int("".join(filter(str.isdigit, variable.dtype)) or 0)
    return math.prod(variable.shape) * bits // 8

"""A request's `parameters`: single values for optional inputs, and for the options of steps."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from tensorgate.contract.literals import from_lists
from tensorgate.contract.normalize import check_values
from tensorgate.contract.number_text import read_number
from tensorgate.errors import BadRequest, BadValue, GatewayError, quote, suggest
from tensorgate.steps.base import Step
from tensorgate.tensors.spec import TensorSpec


def input_parameter(name: str, tensor: TensorSpec) -> TensorSpec | None:
    """Describes an input as a parameter, if it is optional and has one value, or one for each row."""
    is_single = all(dim == 1 or axis == tensor.batch_axis for axis, dim in enumerate(tensor.shape))
    if not (tensor.optional and is_single) or tensor.is_json:
        return None
    default = tensor.default
    while isinstance(default, tuple) and default:
        default = default[0]
    return TensorSpec(name, tensor.dtype, (), range=tensor.range, optional=True, default=default)


def step_parameters(steps: Iterable[Step]) -> dict[str, TensorSpec]:
    """Describes the steps' parameters. One name sets that option of every step that has it."""
    found: dict[str, TensorSpec] = {}
    for step in steps:
        for name, (option, low, high, words) in step.parameters.items():
            default, dtype = getattr(step, option), "int64" if isinstance(low, int) else "float64"
            if words:
                found[name] = TensorSpec(name, "bytes", (), default=default, words=words)
                continue
            if default is not None:  # what the operator chose is always allowed
                low, high = min(low, default), max(high, default)
            spec = TensorSpec(
                name, dtype, (), range=(low, high) if math.isfinite(low) else None, default=default
            )
            found[name] = narrowest(found[name], spec) if name in found else spec
    return found


def narrowest(first: TensorSpec, other: TensorSpec) -> TensorSpec:
    ranges = [spec.range for spec in (first, other) if spec.range]
    return replace(first, range=(max(r[0] for r in ranges), min(r[1] for r in ranges)) if ranges else None)


def read_parameters(sent: Mapping[str, Any], known: Mapping[str, TensorSpec]) -> dict[str, Any]:
    values = {}
    for name, value in sent.items():
        if name not in known:
            hint = suggest(name, known) if known else "this model takes none"
            raise BadRequest(f"unknown parameter {quote(name)}; {hint}")
        try:
            values[name] = _read(known[name], value)
        except GatewayError as error:
            raise error.within(f"parameter '{name}'") from None
    return values


def _read(spec: TensorSpec, value: Any) -> Any:
    """Checks one value. A URL's query has only text, so text may stand for a number."""
    if spec.dtype == "bytes":
        if not isinstance(value, str):
            raise BadValue("expected text")
        if spec.words and value not in spec.words:
            raise BadValue(f"unknown value {quote(value)}; {suggest(value, spec.words)}")
        return value
    is_switch = spec.dtype == "bool"
    read = (
        {"true": True, "false": False}.get(value.lower(), read_number(value))
        if isinstance(value, str)
        else value
    )
    if not isinstance(read, int | float) or (isinstance(read, bool) and not is_switch) or read != read:
        shown = quote(value) if isinstance(value, str | bool | float) else "something else"
        raise BadValue(f"expected {'true or false' if is_switch else 'one number'}, got {shown}")
    return check_values(spec, from_lists(read, spec.dtype)).item()

"""Finding the one way in which an arriving shape fits a spec."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import combinations

from tensorgate.contract.notes import Note
from tensorgate.errors import BadShape, quote
from tensorgate.tensors.dtypes import Array
from tensorgate.tensors.spec import ANY_RANK, TensorSpec, show_shape

Shape = tuple[int, ...]

_MAX_EMPTY_ROWS = 4096
_MAX_EMPTY_VALUES = 1 << 24


@dataclass(frozen=True)
class Reading:
    """One way to read an array: reshape it to `seen`, then order its axes by `axes`."""

    seen: Shape
    axes: tuple[int, ...]
    notes: tuple[Note, ...] = field(default=(), compare=False)

    @property
    def shape(self) -> Shape:
        return tuple(self.seen[axis] for axis in self.axes)

    @property
    def moves_elements(self) -> bool:
        long_axes = [axis for axis in self.axes if self.seen[axis] != 1]
        return long_axes != sorted(long_axes)

    @property
    def how(self) -> str:
        return ", ".join(note.text for note in self.notes)

    def apply(self, array: Array) -> Array:
        return array.reshape(self.seen).transpose(self.axes)


@lru_cache(maxsize=4096)
def fit(spec: TensorSpec, shape: Shape, layout: str | None = None, by_row: bool = False) -> Reading:
    """Finds how an array of `shape` becomes what `spec` asks for. A stated `layout` is obeyed."""
    if 0 in shape:
        return _empty(spec, shape)
    if layout is not None:
        return _as_stated(spec, shape, layout.upper())
    if spec.admits(shape):
        return _reshape(shape)
    if by_row and spec.batched and spec.admits(column := shape + (1,) * (len(spec.shape) - len(shape))):
        return _reshape(column, *map(added_axis, range(len(shape), len(column))))
    readings: dict[tuple[Shape, bool], Reading] = {}
    for reading in _repairs(spec, shape):
        readings.setdefault((reading.shape, reading.moves_elements), reading)
    if len(readings) == 1:
        return next(iter(readings.values()))
    mismatch = f"expected shape {show_shape(spec.shape)}, got {show_shape(shape)}"
    if readings:
        listed = " or ".join(f"{show_shape(r.shape)} ({r.how})" for r in readings.values())
        raise BadShape(f"{mismatch}, which could mean {listed}; send every axis, or state the layout")
    if len(shape) == 1 and spec.batched and (size := _sample_size(spec)):
        if shape[0] == size:
            mismatch += "; a flat sample leaves the order of its axes open, so send it with its shape"
        elif shape[0] % size == 0:
            mismatch += "; a flat list is one sample, so send several samples as a list of rows"
    raise BadShape(mismatch)


def check_empty(shape: Sequence[int]) -> None:
    """Refuses too many empty rows. They take no bytes, so a tiny body could state billions."""
    if 0 in shape and (
        math.prod(shape[: list(shape).index(0)]) > _MAX_EMPTY_ROWS
        or math.prod(filter(None, shape)) > _MAX_EMPTY_VALUES
    ):
        raise BadShape(f"shape {show_shape(shape)} has more than {_MAX_EMPTY_ROWS} empty rows, the limit")


def _empty(spec: TensorSpec, shape: Shape) -> Reading:
    """Fits an array with no values. Nested lists end at their empty axis, so the spec supplies the rest."""
    check_empty(shape)
    rest = spec.shape[len(shape) :] if shape[-1] == 0 and spec.shape != ANY_RANK else ()
    full = (*shape, *(dim for dim in rest if isinstance(dim, int)))
    has_no_rows = spec.admits(full) and spec.batch_axis is not None and full[spec.batch_axis] == 0
    if (has_no_rows and not spec.empty_rows) or spec.layout or not spec.admits(full):
        raise BadShape(f"has no rows or no values: its shape is {show_shape(shape)}")
    return _reshape(full)


def _reshape(shape: Shape, *notes: Note) -> Reading:
    return Reading(shape, tuple(range(len(shape))), notes)


def _as_stated(spec: TensorSpec, shape: Shape, stated: str) -> Reading:
    if spec.layout is None:
        raise BadShape(f"has no known layout, so {quote(stated)} cannot be converted; set one in the config")
    if len(stated) == len(shape) + 1:
        stated = stated.removeprefix("N")
    if len(stated) != len(shape) or len(set(stated)) != len(stated) or set(stated) - {*spec.layout, *"NC"}:
        raise BadShape(f"layout {quote(stated)} does not describe shape {show_shape(shape)} as {spec.layout}")
    sizes = dict(zip(stated, shape, strict=True))
    kept = [axis for axis in stated if axis in spec.layout]
    order = kept + [axis for axis in spec.layout if axis not in stated]
    reading = Reading(
        tuple(sizes.get(axis, 1) for axis in order),
        tuple(map(order.index, spec.layout)),
        () if stated == spec.layout else (Note(f"converted {stated} to {spec.layout}", ["transpose"]),),
    )
    if math.prod(reading.seen) != math.prod(shape) or not spec.admits(reading.shape):
        raise BadShape(
            f"expected shape {show_shape(spec.shape)} in {spec.layout}, got {show_shape(shape)} in {stated}"
        )
    return reading


def _repairs(spec: TensorSpec, shape: Shape) -> Iterator[Reading]:
    yield from _with_missing_axes(spec, shape)
    yield from _unflattened(spec, shape)
    if spec.layout and (other := _other_layout(spec.layout)) and len(shape) > 1:
        turned = replace(spec, shape=tuple(spec.shape[spec.layout.index(axis)] for axis in other))
        axes = tuple(map(other.index, spec.layout))
        for reading in _with_missing_axes(turned, shape):
            note = Note(f"transposed {other} to {spec.layout}", ["transpose"])
            yield Reading(reading.seen, axes, (*reading.notes, note))


def _other_layout(layout: str) -> str | None:
    """Returns the layout with channels last for one with channels first, and the reverse."""
    if "C" not in layout:
        return None
    rows, space = "N" * layout.startswith("N"), layout.replace("N", "").replace("C", "")
    return f"{rows}C{space}" if layout.endswith("C") else f"{rows}{space}C"


def _with_missing_axes(spec: TensorSpec, shape: Shape) -> Iterator[Reading]:
    missing = len(spec.shape) - len(shape)
    optional = [axis for axis, dim in enumerate(spec.shape) if dim == 1 or axis == spec.batch_axis]
    for added in combinations(optional, missing) if missing >= 0 else ():
        sizes = iter(shape)
        full = tuple(1 if axis in added else next(sizes) for axis in range(len(spec.shape)))
        cuts_flat_list = len(shape) == 1 and spec.batch_axis is not None and full[spec.batch_axis] > 1
        if spec.admits(full) and not cuts_flat_list:
            yield _reshape(full, *(added_axis(axis, axis == (spec.batch_axis or 0)) for axis in added))


def added_axis(axis: int, is_batch: bool = False) -> Note:
    if is_batch:
        return Note("added the batch axis", ["batch_axis"])
    return Note(f"added axis {axis} of size 1", ["axis"])


def _unflattened(spec: TensorSpec, shape: Shape) -> Iterator[Reading]:
    rows = shape[:1] if len(shape) == 2 else (1,)
    if spec.fixed_rows > 1 and spec.batched and math.prod(shape) != _sample_size(spec):
        yield from _unflattened(replace(spec.with_axis(0, spec.fixed_rows), fixed_rows=0), shape)
    if len(shape) not in (1, 2) or shape[-1] != _sample_size(spec) or not (spec.batched or rows == (1,)):
        return
    sample = tuple(dim for dim in spec.shape if isinstance(dim, int))
    long_axes = [axis for axis, dim in enumerate(spec.shape) if isinstance(dim, int) and dim > 1]
    has_channels = spec.layout is not None and spec.layout.find("C") in long_axes
    # A matrix is written row by row everywhere, but channels may be interleaved or planar.
    if len(long_axes) <= (1 if has_channels else 2):
        full = rows + sample if spec.batched else sample
        yield _reshape(full, Note(f"reshaped flat samples to {show_shape(full)}", ["reshape"]))


def _sample_size(spec: TensorSpec) -> int | None:
    sample = spec.shape[spec.batched :]
    fixed = [dim for dim in sample if isinstance(dim, int)]
    return math.prod(fixed) if len(fixed) == len(sample) else None

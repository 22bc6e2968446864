"""The one function that turns what arrived into what the contract says."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

import numpy as np

from tensorgate.contract import npy, tiff
from tensorgate.contract.json_input import json_texts
from tensorgate.contract.literals import from_lists
from tensorgate.contract.notes import Note
from tensorgate.contract.number_text import split_numbers
from tensorgate.contract.request import Value
from tensorgate.contract.shapes import added_axis, check_empty, fit
from tensorgate.contract.tables import read_rows
from tensorgate.errors import BadShape, BadValue
from tensorgate.limits import MAX_ROWS, MAX_SEQUENCES, MAX_STRINGS, check_count
from tensorgate.tensors.batches import move_rows
from tensorgate.tensors.dtypes import Array, cast, dtype_name, is_ragged, numpy_dtype, objects
from tensorgate.tensors.spec import TensorSpec, show_shape


def normalize(spec: TensorSpec, value: Value, notes: list[Note]) -> Array:
    """Returns a native-endian, C-contiguous array that fits `spec`, and adds what was done to `notes`."""
    if spec.batch_from and not value.by_row:
        return move_rows(normalize(spec.as_sent(), value, notes), spec.batch_from, 0)
    if spec.is_json:
        value = Value(json_texts(value.data))
    if spec.ragged:
        return _sequences(spec, value, notes)
    if spec.dtype != "bytes" and _is_list_of_files(value.data):
        return _concatenate(spec, [normalize(spec, replace(value, data=x), notes) for x in value.data])
    if isinstance(value.data, bytes) and spec.dtype != "bytes" and not value.data.startswith(npy.MAGIC):
        value = _from_file(spec, value, notes)
    array = as_stated(value, spec.dtype, notes)
    reading = fit(spec, array.shape, value.layout, value.by_row)
    if spec.batched:
        check_count(reading.seen[reading.axes[0]], "rows", MAX_ROWS)
    notes += reading.notes
    if array.dtype.kind != "O" and dtype_name(array.dtype) != spec.dtype:
        notes.append(Note(f"cast {dtype_name(array.dtype)} to {spec.dtype}", ["cast"]))
    if not (array.dtype.isnative and array.flags.c_contiguous):
        notes.append(Note("made native-endian and contiguous", ["contiguous"]))
    return np.asarray(reading.apply(check_values(spec, array)), order="C")


def check_values(spec: TensorSpec, array: Array) -> Array:
    """Casts an array of any shape to the spec's dtype, and checks its range."""
    result = cast(array, spec.dtype)
    if spec.range is not None and result.size:
        # A float bound is rounded as the values were, or 0.1 would lie outside [0, 0.1].
        low, high = np.array(spec.range, result.dtype) if result.dtype.kind == "f" else spec.range
        for extreme in (result.min(), result.max()):
            if not low <= extreme <= high:
                raise BadValue(f"{extreme} is outside the range {spec.range[0]} to {spec.range[1]}")
    return result


def as_stated(value: Value, dtype: str, notes: list[Note]) -> Array:
    """Returns the data as an array of the shape and dtype that the client stated."""
    data = value.data
    if isinstance(data, bytes) and dtype != "bytes":
        data = npy.read_npy(data) if data.startswith(npy.MAGIC) else _text_of(data)
    if isinstance(data, str) and dtype != "bytes":
        data = split_numbers(data, value.dtype or dtype)
        notes.append(Note("read the text as numbers", ["text_to_numbers"]))
    if isinstance(data, np.ndarray) and is_ragged(data):
        data = list(data)
    array = data if isinstance(data, np.ndarray) else from_lists(data, value.dtype or dtype)
    if dtype == "bytes" or array.dtype.kind in "OSU":
        check_count(array.size, "strings", MAX_STRINGS)
    if value.shape is not None and value.shape != array.shape:
        stated = f"shape {show_shape(value.shape)}"
        if math.prod(value.shape) != array.size:
            raise BadShape(f"{stated} says {math.prod(value.shape)} values, and data holds {array.size}")
        if array.ndim > 1 and array.size and _long_axes(array.shape) != _long_axes(value.shape):
            raise BadShape(f"{stated} disagrees with data, which is nested as {show_shape(array.shape)}")
        check_empty(value.shape)
        array = array.reshape(value.shape)
    return array if value.dtype is None else cast(array, value.dtype)


def _from_file(spec: TensorSpec, value: Value, notes: list[Note]) -> Value:
    if not value.data.startswith(tiff.MAGIC):
        return replace(value, data=read_rows(value.data, spec, notes))
    if len(pages := tiff.list_pages(value.data)) != 1:
        raise BadShape(f"the TIFF file has {len(pages)} pages, and a tensor is read from a file of one")
    bands = tiff.read_bands(value.data, next(iter(pages)))
    notes.append(Note(f"decoded a TIFF file of shape {show_shape(bands.shape)}", ["decode"]))
    return replace(value, data=bands, layout=value.layout or (spec.layout and "HWC"[: bands.ndim]))


def _long_axes(shape: tuple[int, ...]) -> list[int]:
    return [size for size in shape if size != 1]


def _text_of(data: bytes) -> str:
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise BadValue("takes numbers, and this file is neither text nor .npy") from None


def _is_list_of_files(data: Any) -> bool:
    return isinstance(data, list) and bool(data) and all(isinstance(item, bytes) for item in data)


def _concatenate(spec: TensorSpec, parts: list[Array]) -> Array:
    if not spec.batched or len({part.shape[1:] for part in parts}) > 1:
        raise BadShape(f"these {len(parts)} files do not stack into one {show_shape(spec.shape)} tensor")
    return np.concatenate(parts)


def _sequences(spec: TensorSpec, value: Value, notes: list[Note]) -> Array:
    """Normalizes rows of any length, each as a tensor of its own."""
    rows = value.data
    if isinstance(rows, str):
        rows = split_numbers(rows, spec.dtype)
    elif value.shape is not None or not isinstance(rows, list | np.ndarray):
        rows = as_stated(value, spec.dtype, notes)
    item_axes = len(spec.shape) - 1 - spec.ragged
    single_numbers = all(dim == 1 for dim in spec.shape[1 + spec.ragged :])
    if _depth(rows) <= spec.ragged + (0 if single_numbers else item_axes):
        rows = [rows]
        notes.append(added_axis(0, is_batch=True))
    check_count(_count_sequences(rows, spec.ragged), "sequences", MAX_SEQUENCES)
    inner = replace(spec, shape=spec.shape[1:], ragged=spec.ragged - 1, layout=None)
    sequences = []
    for row in rows:
        if spec.empty_rows and _depth(row) and not len(row):
            sample = [dim if isinstance(dim, int) else 0 for dim in inner.shape[1:]]
            sequences.append(np.empty((0, *sample), numpy_dtype(spec.dtype)))
            continue
        if not inner.ragged and single_numbers and _depth(row) == 1:
            row = from_lists(row, spec.dtype).reshape(len(row), *[1] * item_axes)
        sequences.append(normalize(inner, Value(row, dtype=value.dtype), []))
    if not sequences:
        raise BadShape("has no rows")
    return objects(sequences)


def _count_sequences(rows: Any, levels: int) -> int:
    count = len(rows) if isinstance(rows, list) or np.ndim(rows) else 0
    if levels > 1 and 0 < count <= MAX_SEQUENCES:
        count += sum(_count_sequences(row, levels - 1) for row in rows)
    return count


def _depth(data: Any) -> int:
    if isinstance(data, np.ndarray) and (data.dtype.kind != "O" or not data.ndim):
        return data.ndim
    if not isinstance(data, list | np.ndarray):
        return 0
    filled = (item for item in data if not hasattr(item, "__len__") or len(item))
    return 1 + _depth(next(filled, data[0] if len(data) else None))

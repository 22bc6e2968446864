"""Serving any number of rows with a network that was written for a fixed batch size."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from tensorgate.runner import BATCH, Tensors, difference, rounding_allowance, sample_tensors
from tensorgate_oneflow.network import Network

Run = Callable[[Tensors], Tensors]

_FREE_SIZE = 256


def for_any_rows(network: Network) -> Network:
    """Frees the first axis if a row gets the same answer alone as in a full batch."""
    size = network.written_for
    if size is None or any(spec.shape[:1] != (size,) for spec in network.inputs):
        return network
    inputs = tuple(replace(spec, shape=(BATCH, *spec.shape[1:])) for spec in network.inputs)
    sample = sample_tensors(inputs, max(size, 3), _FREE_SIZE)
    in_chunks: Run = partial(_in_chunks, network.run, size)
    try:
        expected = in_chunks(sample)
    except ValueError:
        expected = {}
    if expected and (size == 1 or all(map(_varies, expected.values()))):
        for run in [network.run, in_chunks] if network.eager else [in_chunks]:
            if all(_agrees(run, sample, expected, rows) for rows in ([0], [2, 1])):
                return replace(network, inputs=inputs, run=run)
    note = f"it takes exactly {size} rows, as written, since they could not be shown to be independent"
    return replace(network, notes=(*network.notes, note))


def _in_chunks(run: Run, size: int, inputs: Tensors) -> Tensors:
    rows = len(next(iter(inputs.values())))
    chunks = []
    for start in range(0, rows, size):
        padded = np.minimum(np.arange(start, start + size), rows - 1)
        chunks.append(run({name: array[padded] for name, array in inputs.items()}))
        if any(array.shape[:1] != (size,) for array in chunks[-1].values()):
            raise ValueError("an output does not have one row per input row")
    return {name: np.concatenate([chunk[name] for chunk in chunks])[:rows] for name in chunks[0]}


def _varies(array: np.ndarray) -> bool:
    return bool((array != array[:1]).any())


def _agrees(run: Run, sample: Tensors, expected: Tensors, rows: list[int]) -> bool:
    try:
        found = run({name: array[rows] for name, array in sample.items()})
    except Exception:  # its body has the batch size written into it
        return False
    return all(
        difference(array[rows], found[name]) <= rounding_allowance(array) for name, array in expected.items()
    )

"""PaddleX's rules for tidying a page's regions. A table has a row for each: class, score and corners."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tensorgate.runner import Array
from tensorgate.steps import Frame

_FIGURES = {"image", "table", "seal", "chart"}


def _shared_areas(table: Array, extra: int = 0) -> Array:
    """Returns the area that each pair of boxes has in common. Their own are on the diagonal."""
    low, high = table[:, 2:4], table[:, 4:6]
    sides = np.minimum(high[:, None], high) - np.maximum(low[:, None], low) + extra
    return np.asarray(np.maximum(sides, 0).prod(2))


def suppress(table: Array) -> Array:
    """Keeps, best first, the boxes that no better one nearly equals."""
    table = table[np.argsort(table[:, 1])[::-1]]
    shared = _shared_areas(table, 1)
    overlap = shared / (shared.diagonal()[:, None] + shared.diagonal() - shared)
    covers = np.triu(overlap >= np.where(table[:, :1] == table[:, 0], 0.6, 0.98), 1)
    kept = np.ones(len(table), bool)
    for row in np.flatnonzero(covers.any(1)):
        kept &= ~(covers[row] & kept[row])
    return table[kept]


def drop_page_sized(table: Array, image_class: int, frame: Frame) -> Array:
    """Drops an `image` region that is the whole page, unless nothing else was found."""
    sides = np.minimum(table[:, 4:6], (frame.width, frame.height)) - np.maximum(table[:, 2:4], 0)
    most = (0.82 if frame.width > frame.height else 0.93) * frame.width * frame.height
    kept = (table[:, 0] != image_class) | (sides.prod(1) <= most)
    return table[kept] if kept.any() else table


def merge(table: Array, modes: Mapping[Any, str], formula_class: int) -> Array:
    """Of nested boxes, keeps the `large` or the `small` ones. A mode's key is a class, or None for all."""
    shared, classes = _shared_areas(table), table[:, 0]
    inside = shared / shared.diagonal()[:, None] >= 0.9
    inside &= ~((classes[:, None] == formula_class) & (classes != formula_class))
    np.fill_diagonal(inside, False)
    kept = np.ones(len(table), bool)
    for own, mode in modes.items():
        chosen = (classes == own) | (own is None)
        if mode == "large":
            kept &= ~(inside & chosen).any(1)
        elif mode == "small":
            pairs = inside & chosen[:, None]
            kept &= ~pairs.any(0) | pairs.any(1)
    return table[kept]


def grow(table: Array, ratios: Mapping[Any, Sequence[float]]) -> Array:
    """Scales boxes about their centres. A key is a class, or None for all."""
    table = table.copy()
    for own, ratio in ratios.items():
        chosen = (table[:, 0] == own) | (own is None)
        low, high = table[chosen, 2:4], table[chosen, 4:6]
        centre, half = low + (high - low) / 2, (high - low) * np.array(ratio, table.dtype) / 2
        table[chosen, 2:6] = np.hstack([centre - half, centre + half])
    return table


def drop_overlapping(table: Array, labels: Sequence[str]) -> Array:
    """PP-DocLayoutV2's last pass: drops slivers, `reference` regions, and the smaller of two that overlap."""
    table = table[[label != "reference" for label in labels]]
    labels = [label for label in labels if label != "reference"]
    shared = _shared_areas(table.astype(np.float64))
    areas = shared.diagonal()
    overlap = np.triu(shared / np.minimum(areas[:, None], areas), 1)
    kept = np.ones(len(table), bool)
    for first, is_sliver in enumerate((table[:, 4:6] - table[:, 2:4]).min(1) < 6):
        kept[first] &= not is_sliver
        for second in np.flatnonzero(overlap[first] > 0.5).tolist():
            if not (kept[first] and kept[second]):
                continue
            pair = {labels[first], labels[second]}
            may_nest = len(pair) > 1 and pair & _FIGURES and ("table" not in pair or pair <= _FIGURES)
            if "inline_formula" in pair:
                kept[first], kept[second] = (labels[row] != "inline_formula" for row in (first, second))
            elif overlap[first, second] > 0.7 and not may_nest:
                kept[second if areas[first] >= areas[second] else first] = False
    return table[kept]

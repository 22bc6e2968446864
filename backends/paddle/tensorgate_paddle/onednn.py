"""Deciding whether a model runs on oneDNN.

It is several times faster on convolutions and slower on tiny models. On some graphs it raises, and on
others, such as an NHWC convolution in a PIR program, it answers wrongly.
"""

from __future__ import annotations

import re
import time
from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from itertools import product

import numpy as np

from tensorgate.runner import FREE_SIZES, Tensors, difference, sample_tensors, with_signs
from tensorgate_paddle.predictor import Predictor, Scope, Setup

_ALLOWED_DIFFERENCE = 2e-3
_TIMING_SECONDS = 0.01
_MAY_GIVE_NOTHING = re.compile("nms|proposals|nonzero|where_index|masked_select")


def scopes_for(operators: Collection[str]) -> tuple[Scope, ...]:
    """Lists what oneDNN may be tried for. Its slices and joins raise, or crash, on an empty tensor."""
    may_find_nothing = any(map(_MAY_GIVE_NOTHING.search, operators))
    return ("convolutions",) if may_find_nothing else ("everything", "convolutions")


def choose(
    plain: Predictor, build: Callable[[Setup], Predictor], scopes: Iterable[Scope], forced: bool
) -> tuple[Predictor, str | None]:
    """Returns the better of `plain` and its first sound oneDNN twin, or else what is wrong with the twins."""
    specs, rng = plain.setup.signature.inputs, np.random.default_rng(0)
    for free, rows in product(FREE_SIZES, (2, 1)):  # many detectors state a free batch, and take one picture
        sample = sample_tensors(specs, rows, free)
        try:
            expected, plain_seconds = _time(plain, sample)
            break
        except Exception:
            continue
    else:
        return plain, "oneDNN cannot be checked, since no made-up input runs"
    signed = {spec.name: with_signs(spec, sample[spec.name], rng) for spec in specs}
    try:
        expected_signed = plain.run(signed)
    except Exception:
        signed, expected_signed = sample, expected
    for scope in scopes:
        try:
            twin = build(replace(plain.setup, onednn=scope))
            found_signed = twin.run(signed)  # the first run at a shape compiles its kernels
            found, seconds = _time(twin, sample)
        except Exception:
            fault = "oneDNN fails on this graph"
            continue
        pairs = ((expected, found), (expected_signed, found_signed))
        if not any(
            difference(left[name], right[name]) > _ALLOWED_DIFFERENCE
            for left, right in pairs
            for name in left
        ):
            return twin if forced or seconds < plain_seconds else plain, None
        fault = "oneDNN changes this graph's answers"
    return plain, fault


def _time(predictor: Predictor, sample: Tensors) -> tuple[Tensors, float]:
    times: list[float] = []
    while (
        not times or (len(times) < 12 and sum(times) < _TIMING_SECONDS) or (len(times) < 2 and times[0] < 0.2)
    ):
        started = time.perf_counter()
        outputs = predictor.run(sample)
        times.append(time.perf_counter() - started)
    return outputs, min(times)

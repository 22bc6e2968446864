"""Deciding whether a model runs on oneDNN.

It is several times faster on convolutions and slower on tiny models. On some graphs it raises, and on
others, such as an NHWC convolution in a PIR program, it answers wrongly.
"""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from tensorgate.runner import FREE_SIZES, Tensors, difference, sample_tensors, with_signs
from tensorgate_paddle.predictor import Predictor, Setup

_ALLOWED_DIFFERENCE = 2e-3
_TIMING_SECONDS = 0.01


def choose(
    plain: Predictor, build: Callable[[Setup], Predictor], forced: bool
) -> tuple[Predictor, str | None]:
    """Returns the better of `plain` and its oneDNN twin, and what is wrong with the twin, if anything is."""
    specs, rng = plain.setup.signature.inputs, np.random.default_rng(0)
    for free in FREE_SIZES:
        sample = sample_tensors(specs, 2, free)
        try:
            expected, plain_seconds = _time(plain, sample)
        except Exception:
            continue
        signed = {spec.name: with_signs(spec, sample[spec.name], rng) for spec in specs}
        try:
            expected_signed = plain.run(signed)
        except Exception:
            signed, expected_signed = sample, expected
        try:
            twin = build(replace(plain.setup, onednn=True))
            found_signed = twin.run(signed)  # the first run at a shape compiles its kernels
            found, seconds = _time(twin, sample)
        except Exception:
            return plain, "oneDNN fails on this graph"
        pairs = ((expected, found), (expected_signed, found_signed))
        if any(
            difference(left[name], right[name]) > _ALLOWED_DIFFERENCE
            for left, right in pairs
            for name in left
        ):
            return plain, "oneDNN changes this graph's answers"
        return twin if forced or seconds < plain_seconds else plain, None
    return plain, "oneDNN cannot be checked, since no made-up input runs"


def _time(predictor: Predictor, sample: Tensors) -> tuple[Tensors, float]:
    times: list[float] = []
    while (
        not times or (len(times) < 12 and sum(times) < _TIMING_SECONDS) or (len(times) < 2 and times[0] < 0.2)
    ):
        started = time.perf_counter()
        outputs = predictor.run(sample)
        times.append(time.perf_counter() - started)
    return outputs, min(times)

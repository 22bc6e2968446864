"""Each backend test of ONNX that ONNX Runtime passes is served with its answer. `make soak` runs them all."""

import random
from collections import Counter
from itertools import batched, islice

import onnx
import pytest

from support.onnx_cases import all_cases, onnx_runtime_passes, verdicts
from support.soak import LONG, report

SAMPLE = 16
# Their files give no rank for a sequence's items, and the items differ in length.
RAGGED = {"test_sequence_insert_at_back", "test_sequence_insert_at_front"}


@pytest.mark.timeout(0 if LONG else 600)
def test_onnxs_backend_tests(tmp_path):
    cases = sorted(all_cases(), key=lambda case: case.name)
    random.Random(0).shuffle(cases)
    found = {}
    for group in batched(
        islice(filter(onnx_runtime_passes, cases), None if LONG else SAMPLE), 8, strict=False
    ):
        for case in group:
            onnx.save(case.model, tmp_path / f"{case.name}.onnx")
        found |= verdicts(tmp_path, group)
    report(
        "ONNX's backend tests",
        cases=len(cases),
        passed_by_onnx_runtime=len(found),
        served=Counter(found.values()),
    )
    assert len(found) >= SAMPLE
    assert {
        name: verdict for name, verdict in found.items() if verdict != "right" and name not in RAGGED
    } == {}
    assert all("rows are ragged" in found[name] for name in RAGGED & found.keys())

"""Reading a body takes at most about four times its size, plus its tensors."""

import json
import subprocess
import sys

import pytest

from support import ROOT
from support.large_bodies import BODIES
from support.soak import LONG, report

# One piece's parse, and the least allowance for strings and uneven lists.
CONSTANT = 48 << 20


@pytest.mark.timeout(1800)
@pytest.mark.parametrize("size", [25 << 20, 250 << 20] if LONG else [12 << 20])
@pytest.mark.soak
def test_each_format_under_a_memory_cap(size):
    command = [sys.executable, "-m", "support.large_bodies", str(size)]
    results = list(map(json.loads, subprocess.check_output(command, cwd=ROOT / "tests").splitlines()))
    for found in results:
        times = round((found["peak"] - found["tensors"]) / size, 1)
        report(
            f"{found['name']} of {size >> 20} MiB", times_its_size=times, seconds=round(found["seconds"], 1)
        )
    assert [found["name"] for found in results] == list(BODIES)
    for found in results:
        is_read = expected(size) if callable(expected := BODIES[found["name"]][-1]) else expected
        assert (found["outcome"] == "read") == is_read, found
        assert "too little memory" not in found["outcome"], found
        assert found["peak"] < 4 * size + found["tensors"] + CONSTANT, found

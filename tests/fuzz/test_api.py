"""Schemathesis makes requests, fitting and not, from a real gateway's own OpenAPI description."""

import re
import subprocess
from pathlib import Path

import pytest

from support.contracts import API_TOOLS, every_contract
from support.soak import LONG, SEED, report

CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"


@pytest.mark.timeout(1800)
def test_no_request_gets_a_500_or_a_reply_outside_the_description(serve, python_with, tmp_path):
    config = every_contract(tmp_path)
    del config["models"]["large"]  # more values than hypothesis will make
    gateway = serve(config)
    phases = "examples,coverage,fuzzing" if LONG else "examples,fuzzing"
    result = subprocess.run(
        [
            *(Path(python_with(*API_TOOLS)).with_name("schemathesis"), "run", f"{gateway.url}/openapi.json"),
            *("--checks", CHECKS, "--phases", phases, "--max-examples", "50" if LONG else "8"),
            *("--seed", str(SEED), "--generation-database", "none", "--suppress-health-check", "all"),
            *("--request-timeout", "60", "--no-color"),
        ],
        capture_output=True,
        text=True,
        cwd=tmp_path,
    )
    assert result.returncode == 0, result.stdout[-8000:] + result.stderr
    assert "Traceback" not in gateway.log
    assert not any(gateway.describe(name)["restarts"] for name in config["models"])
    report("schemathesis", requests=re.search(r"(\d+) generated", result.stdout)[1])

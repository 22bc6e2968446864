"""The tutorial's commands, run in order in one shell, as a reader would."""

import json
import os
import re
import shutil
import signal
import socket
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest

from support.gateway import COMMAND
from support.pages import blocks

PAGE = "docs/tutorial.md"


@pytest.mark.skipif(not (shutil.which("curl") and shutil.which("openssl")), reason="needs curl and openssl")
def test_the_tutorial(demo, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    (config,) = blocks(PAGE, "yaml")
    (tmp_path / "config.yaml").write_text(config.replace("8000", port))
    script = "".join(blocks(PAGE, "sh")).replace("8000", port).replace("~/.cache/tensorgate/demo", str(demo))
    environ = {**os.environ, "PATH": f"{Path(COMMAND).parent}:{os.environ['PATH']}", "no_proxy": "*"}
    with subprocess.Popen(
        ["bash", "-ec", script], cwd=tmp_path, env=environ, stdout=subprocess.PIPE, text=True, process_group=0
    ) as shell:
        try:
            printed = shell.communicate(timeout=300)[0]
        finally:
            with suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGKILL)
    assert shell.returncode == 0, printed
    assert "float32 [batch, 3, 224, 224]" in " ".join(printed.split())
    assert "No faults." in printed
    labels = json.loads(re.search(r'"label":(\[\[.*?\]\])', printed)[1])[0]
    assert [("cat" in label) for label in labels] == [True] * 3
    assert '"code":"bad_image"' in printed

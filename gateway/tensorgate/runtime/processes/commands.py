"""Running a program to its end: an installer, a download or an export."""

import asyncio
import os
from functools import partial
from subprocess import CompletedProcess
from typing import Any

from tensorgate.worker.parent_death import end_with_parent


async def run_child(*command: str, **options: Any) -> CompletedProcess[bytes]:
    """Runs a program. It ends with a cancelled caller or a killed gateway, so it spoils no later build."""
    tether = partial(end_with_parent, os.getpid())
    process = await asyncio.create_subprocess_exec(*command, preexec_fn=tether, **options)
    try:
        output, errors = await process.communicate()
    finally:
        if process.returncode is None:
            process.kill()
        status = await process.wait()
    return CompletedProcess(command, status, output, errors)


def last_line(output: bytes) -> str:
    return output.decode(errors="replace").strip().rpartition("\n")[2]

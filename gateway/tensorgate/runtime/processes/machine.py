"""What this process may really use of the machine."""

import subprocess
from contextlib import suppress
from functools import cache
from pathlib import Path

import psutil


@cache
def usable_cores() -> int:
    """Returns the number of cores that the CPU affinity and a cgroup's quota allow."""
    import loky

    return int(loky.cpu_count())


def gpu_count() -> int:
    try:
        listing = subprocess.run(["nvidia-smi", "-L"], capture_output=True, text=True, timeout=30).stdout
    except OSError, subprocess.TimeoutExpired:
        return 0
    return sum(line.startswith("GPU ") for line in listing.splitlines())


def spare_memory() -> int:
    spare: int = psutil.virtual_memory().available
    with suppress(OSError, ValueError):  # no cgroup, or one without a limit
        limit, used = (
            int(Path("/sys/fs/cgroup", name).read_text()) for name in ("memory.max", "memory.current")
        )
        return min(spare, limit - used)
    return spare


def resident_memory(pid: int) -> int:
    try:
        return int(psutil.Process(pid).memory_info().rss)
    except psutil.Error:
        return 0


def is_stopped(pid: int) -> bool:
    try:
        return psutil.Process(pid).status() in (psutil.STATUS_STOPPED, psutil.STATUS_TRACING_STOP)
    except psutil.Error:
        return False

"""Choosing among Paddle's GPU builds, which PyPI does not have."""

import subprocess
from functools import cache

_INDEX = "https://www.paddlepaddle.org.cn/packages/stable/{}/"


@cache
def index_for(gpu: int) -> str:
    """Returns the package index whose build suits a card and its driver."""
    command = ["nvidia-smi", f"--id={gpu}", "--query-gpu=driver_version,compute_cap", "--format=csv,noheader"]
    try:
        driver, capability = subprocess.run(command, capture_output=True, text=True, timeout=20).stdout.split(
            ","
        )
        return _INDEX.format(_build_for(int(driver.partition(".")[0]), float(capability)))
    except OSError, ValueError, subprocess.TimeoutExpired:  # the load then fails, and names the device
        return _INDEX.format("cu126")


def _build_for(driver: int, capability: float) -> str:
    if capability >= 7.5 and driver >= 580:  # CUDA 13 has dropped the cards before Turing
        return "cu130"
    if capability >= 10 or (capability >= 7.5 and driver >= 575):  # Blackwell needs at least CUDA 12.8
        return "cu129"
    return "cu126" if driver >= 525 else "cu118"

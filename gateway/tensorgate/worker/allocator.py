"""The C allocator's settings, for the gateway and its workers alike."""

import ctypes
import platform

HUGE_PAGES = {"GLIBC_TUNABLES": "glibc.malloc.hugetlb=1"}
"""An engine sweeps through its weights and buffers, and on 2 MB pages does so 5 to 15% faster."""

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def keep_freed_memory(most: int = 64 << 20) -> None:
    """Otherwise glibc hands each large buffer back to the kernel, and the next request faults it in."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        mallopt(_M_TRIM_THRESHOLD, most)


def return_freed_memory() -> None:
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)

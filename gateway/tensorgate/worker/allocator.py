"""The C allocator's settings, for the gateway and its workers alike."""

import ctypes
import platform

HUGE_PAGES = {"GLIBC_TUNABLES": "glibc.malloc.hugetlb=1"}
"""An engine sweeps through its weights and buffers, and on 2 MB pages does so 5 to 15% faster."""


def return_freed_memory() -> None:
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)

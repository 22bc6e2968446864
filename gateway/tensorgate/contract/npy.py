"""Reading `.npy` files without trusting their headers."""

from __future__ import annotations

import io
import math
import sys
from functools import lru_cache
from typing import Any

import numpy as np

from tensorgate.contract.shapes import check_empty
from tensorgate.errors import BadValue
from tensorgate.tensors.dtypes import Array

MAGIC = b"\x93NUMPY"

_MAX_HEADER = 4096


def read_npy(data: bytes) -> Array:
    """Returns a view of the file's values. `np.load` would first allocate whatever the header claims."""
    width = 2 if data[6:7] == b"\x01" else 4
    start = 8 + width + int.from_bytes(data[8 : 8 + width], "little")
    shape, fortran, dtype = _read_header(data[: min(start, _MAX_HEADER)])
    expected, found = math.prod(shape) * dtype.itemsize, len(data) - start
    if found != expected:
        raise BadValue(f"the .npy file's header promises {expected} bytes of data, and it holds {found}")
    values = np.frombuffer(data, dtype, offset=start)
    if dtype.kind == "U" and values.view(f"{dtype.byteorder}u4").max(initial=0) > sys.maxunicode:
        raise BadValue("the .npy file's strings are not Unicode")
    return values.reshape(shape, order="F" if fortran else "C")


@lru_cache(maxsize=256)
def _read_header(header: bytes) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    file = io.BytesIO(header)
    try:
        first = np.lib.format.read_magic(file) == (1, 0)
        read = np.lib.format.read_array_header_1_0 if first else np.lib.format.read_array_header_2_0
        shape, fortran, dtype = read(file)
        if not dtype.hasobject:
            np.broadcast_to(np.empty((), np.uint8), shape)  # refuses a shape that no array can have
    except Exception:  # numpy parses the header as Python, which fails in many ways
        raise BadValue("the .npy file's header is broken") from None
    if dtype.kind == "c":
        raise BadValue("the .npy file holds complex numbers; send their real and imaginary parts as floats")
    if dtype.kind not in "biufSU" or not dtype.itemsize:
        raise BadValue("the .npy file must hold numbers or strings; objects, records and dates are not read")
    check_empty(shape)
    return shape, fortran, dtype

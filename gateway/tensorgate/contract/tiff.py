"""TIFF files as the numbers that they hold, in any dtype and with any number of bands."""

from __future__ import annotations

import io

import numpy as np

from tensorgate.errors import BadImage, GatewayError, TooLarge
from tensorgate.limits import MAX_TENSOR_BYTES, TooManyPixels, check_pixels
from tensorgate.tensors.dtypes import Array

MAGIC = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")

_CORRUPT = "the TIFF file is truncated or corrupt"


def read_bands(data: bytes) -> Array:
    """Returns the first page as HW, or as HWC if it has several bands."""
    try:
        import tifffile
    except ImportError:  # in a model's own environment, which leaves the file to a codec worker
        raise TooManyPixels("this worker reads no TIFF bands") from None
    try:
        with tifffile.TiffFile(io.BytesIO(data)) as file:
            page = file.pages.first
            check_pixels("the TIFF file", page.imagelength, page.imagewidth)
            if not page.size:
                raise BadImage(_CORRUPT)
            if page.nbytes > MAX_TENSOR_BYTES:
                raise TooLarge(f"the TIFF file holds more than {MAX_TENSOR_BYTES >> 30} GiB, the limit")
            if any(map(len(data).__lt__, map(sum, zip(page.dataoffsets, page.databytecounts, strict=True)))):
                raise BadImage(_CORRUPT)
            if page.compression not in tifffile.TIFF.DECOMPRESSORS or page.predictor not in (1, 2):
                return _through_opencv(
                    data, page.samplesperpixel, getattr(page.compression, "name", "unknown")
                )
            bands: Array = page.asarray(maxworkers=1)
            return np.moveaxis(bands, 0, -1) if page.axes == "SYX" else bands
    except (GatewayError, MemoryError):
        raise
    except Exception:  # the library fails in many ways
        raise BadImage(_CORRUPT) from None


def _through_opencv(data: bytes, count: int, compression: str) -> Array:
    """Reads the compressions that tifffile has no code for, such as LZW."""
    import cv2

    bands = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED) if count in (1, 3) else None
    if bands is None:
        raise BadImage(
            f"a TIFF file of {count} bands is not read with this {compression} compression; use Deflate"
        )
    return bands[..., ::-1] if count == 3 else bands

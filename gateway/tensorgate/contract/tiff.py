"""TIFF files as the numbers that they hold, in any dtype and with any number of bands."""

from __future__ import annotations

import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO

import numpy as np

from tensorgate.errors import BadImage, GatewayError, TooLarge
from tensorgate.limits import MAX_PAGES, MAX_TENSOR_BYTES, check_count, check_pixels, leave_to_a_codec_worker
from tensorgate.tensors.dtypes import Array

MAGIC = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")

_CORRUPT = "the TIFF file is truncated or corrupt"
# Reduced copies and masks are stored as pages too.
_NO_PAGE = 0b101


def open_file(file: bytes | str) -> BinaryIO:
    return io.BytesIO(file) if isinstance(file, bytes) else open(file, "rb")


@contextmanager
def _opened(file: bytes | str) -> Iterator[Any]:
    leave_to_a_codec_worker("reads TIFF files")
    import tifffile

    try:
        with open_file(file) as stream, tifffile.TiffFile(stream) as opened:
            yield opened
    except (GatewayError, MemoryError):
        raise
    except Exception:  # the library fails in many ways
        raise BadImage(_CORRUPT) from None


def list_pages(data: bytes) -> dict[int, int]:
    """Returns the number of pixels in each page, by the page's place in the file."""
    with _opened(data) as file:
        check_count(len(file.pages) // 2, "pages", MAX_PAGES)  # each may have a thumbnail
        sizes = {at: page.imagelength * page.imagewidth for at, page in enumerate(file.pages)}
        return {at: size for at, size in sizes.items() if not file.pages[at].subfiletype & _NO_PAGE} or sizes


def read_bands(source: bytes | str, index: int = 0) -> Array:
    """Returns a page of a file, or of the one at a path, as HW, or as HWC if it has several bands."""
    with _opened(source) as file:
        import tifffile

        page = file.pages[index]
        check_pixels("the TIFF file", page.imagelength, page.imagewidth)
        if page.nbytes > MAX_TENSOR_BYTES:
            raise TooLarge(f"the TIFF file holds more than {MAX_TENSOR_BYTES >> 30} GiB, the limit")
        ends = map(sum, zip(page.dataoffsets, page.databytecounts, strict=True))
        if not page.size or max(ends) > file.filehandle.size:
            raise BadImage(_CORRUPT)
        if page.compression not in tifffile.TIFF.DECOMPRESSORS or page.predictor not in (1, 2):
            name = getattr(page.compression, "name", "unknown")
            return _through_opencv(source, index, page.samplesperpixel, name)
        bands: Array = page.asarray(maxworkers=1)
        return np.moveaxis(bands, 0, -1) if page.axes == "SYX" else bands


def _through_opencv(source: bytes | str, index: int, count: int, compression: str) -> Array:
    """Reads the compressions that tifffile has no code for, such as LZW."""
    import cv2

    data = np.frombuffer(source, np.uint8) if isinstance(source, bytes) else np.memmap(source, mode="r")
    pages = (
        cv2.imdecodemulti(data, cv2.IMREAD_UNCHANGED, None, (index, index + 1))[1] if count in (1, 3) else ()
    )
    if not pages:
        raise BadImage(
            f"a TIFF file of {count} bands is not read with this {compression} compression; use Deflate"
        )
    return pages[0][..., ::-1] if count == 3 else pages[0]

"""Files with pages: PDF and TIFF."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

import numpy as np

from tensorgate.contract import tiff
from tensorgate.contract.notes import Note
from tensorgate.contract.request import Page
from tensorgate.errors import BadImage, TooLarge
from tensorgate.limits import (
    MAX_DOCUMENT_PIXELS,
    MAX_PAGES,
    check_count,
    check_pixels,
    leave_to_a_codec_worker,
)
from tensorgate.pictures.files import decode_tiff
from tensorgate.tensors.dtypes import Array

# PaddleX renders at this scale too.
_PIXELS_A_POINT = 2


def pages_of(data: bytes) -> list[Page]:
    """Lists a document's pages without decoding them. Any other file has none."""
    if is_pdf := data[:1024].lstrip(b"\xef\xbb\xbf\0\t\n\r ").startswith(b"%PDF-"):
        with _pdf(data) as document:
            check_count(len(document), "pages", MAX_PAGES)
            sizes = {at: math.prod(_sides(document, at)) for at in range(len(document))}
    elif data.startswith(tiff.MAGIC):
        sizes = tiff.list_pages(data)
    else:
        return []
    if not sizes:
        raise BadImage("the document has no pages" if is_pdf else "the TIFF file is truncated or corrupt")
    check_count(len(sizes), "pages", MAX_PAGES)
    if len(sizes) > 1 and sum(sizes.values()) > MAX_DOCUMENT_PIXELS:
        raise TooLarge(
            f"the document's pages have more than {MAX_DOCUMENT_PIXELS // 10**9} gigapixels, the limit"
        )
    return [Page(data, at, is_pdf) for at in sizes]


def decode_page(page: Page, notes: list[Note]) -> Array:
    """Returns a page as HW, or as HWC in RGB or RGBA."""
    if not page.is_pdf:
        return decode_tiff(page.file, page.index, notes)
    with _pdf(page.file) as document:
        height, width = _sides(document, page.index)
        check_pixels("the page", height, width)
        document.init_forms()
        with closing(document[page.index]) as opened:
            pixels = np.array(opened.render(scale=_PIXELS_A_POINT, rev_byteorder=True).to_numpy())
    notes.append(Note(f"rendered a {width}x{height} page of a PDF file", ["decode"]))
    return pixels[..., :3]


def _sides(document: Any, index: int) -> tuple[int, int]:
    width, height = (math.ceil(side * _PIXELS_A_POINT) for side in document.get_page_size(index))
    return height, width


@contextmanager
def _pdf(file: bytes | str) -> Iterator[Any]:
    leave_to_a_codec_worker("renders PDF files")
    import pypdfium2

    try:
        with tiff.open_file(file) as stream, closing(pypdfium2.PdfDocument(stream)) as document:
            yield document
    except pypdfium2.PdfiumError as error:
        is_locked = "password" in str(error).lower()
        raise BadImage(
            f"the PDF file {'needs a password' if is_locked else 'is truncated or corrupt'}"
        ) from None

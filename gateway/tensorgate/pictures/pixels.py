"""Reading an image input's value, whichever form its pictures take."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import cv2
import numpy as np
from PIL import Image

from tensorgate.contract import npy
from tensorgate.contract.base64text import decode_base64
from tensorgate.contract.normalize import as_stated
from tensorgate.contract.notes import Note
from tensorgate.contract.request import Page, Value
from tensorgate.contract.shapes import fit
from tensorgate.errors import BadImage, BadShape, BadValue, SeveralPages
from tensorgate.limits import MAX_PAGES, MAX_PICTURES, check_count
from tensorgate.pictures.documents import decode_page, pages_of
from tensorgate.pictures.files import decode_picture
from tensorgate.tensors.dtypes import Array, cast
from tensorgate.tensors.spec import TensorSpec, show_shape

_ANY_PICTURES = TensorSpec("pictures", "uint8", ("n", "h", "w", "c"), layout="NHWC")
_BASE64 = re.compile(rb"data:|[A-Za-z0-9+/_-]{32}")
_CHANNELS = (1, 3, 4)


class ScaledPixels(BadValue):
    """The values look like a model's finished tensor rather than a picture."""


def list_pages(value: Value) -> list[Page | bytes]:
    """Lists the pages of a value's documents, and the picture files among them, in order."""
    files = list(map(_unwrapped, _items(value)))
    if not all(isinstance(file, bytes) and not file.startswith(npy.MAGIC) for file in files):
        raise BadImage("beside a document of several pages, pictures must be files, and not pixels")
    pages: list[Page | bytes] = []
    for file in files:
        pages += pages_of(file) or [file]
        check_count(len(pages), "pages", MAX_PAGES)
    return pages


def first_page(file: bytes) -> Value:
    return Value(next(iter(pages_of(file)), file))


def read_pictures(
    value: Value, color: str, notes: list[Note], least_side: int
) -> Iterator[tuple[Array, float]]:
    """Yields each picture as uint8 HWC in `color`, with its scale, so that few are held in full."""
    if not (items := _items(value)):
        raise BadShape("has no pictures")
    check_count(len(items), "pictures", MAX_PICTURES)
    for data in map(_unwrapped, items):
        if pages := [data] if isinstance(data, Page) else isinstance(data, bytes) and pages_of(data):
            if len(pages) > 1:
                raise SeveralPages(
                    f"the document has {len(pages)} pages, and only one input may have several"
                )
            yield _in_color(decode_page(pages[0], notes), "rgb", color, notes), 1
        elif isinstance(data, bytes) and not data.startswith(npy.MAGIC):
            pixels, scale = decode_picture(data, notes, least_side)
            yield _in_color(pixels, "rgb", color, notes), scale
        else:
            for picture in _pixel_block(replace(value, data=data), notes):
                yield _in_color(picture, value.color or "rgb", color, notes), 1


def _unwrapped(item: Any) -> Any:
    if isinstance(item, bytes) and _BASE64.match(item):  # as clients of binary protocols often send it
        item = item.decode("latin-1")
    return decode_base64(item) if isinstance(item, str) else item


def _items(value: Value) -> list[Any]:
    data = value.data
    if isinstance(data, np.ndarray) and data.dtype.kind in "OSU":
        check_count(data.size, "pictures", MAX_PICTURES)
        return list(data.ravel())
    if isinstance(data, list) and any(isinstance(item, str | bytes) for item in data):
        return data
    if (
        isinstance(data, list)
        and data
        and all(isinstance(x, list) and len(x) == 1 and isinstance(x[0], str | bytes) for x in data)
    ):
        return [item for (item,) in data]
    if not isinstance(data, list) or value.shape is not None:
        return [data]
    # Lists of pixels are several pictures, perhaps of different sizes, if they nest as deep as NHWC.
    depth, first = 0, data
    while isinstance(first, list | np.ndarray) and len(first):
        depth, first = depth + 1, first[0]
    return data if depth == 4 or ((value.layout or "").upper() == "NHW" and depth == 3) else [data]


def _pixel_block(value: Value, notes: list[Note]) -> Array:
    array = as_stated(value, "float64", notes)
    block = fit(_ANY_PICTURES, array.shape, value.layout or _layout_of(array.shape)).apply(array)
    check_count(len(block), "pictures", MAX_PICTURES)
    if block.shape[-1] not in _CHANNELS:
        raise BadShape(f"a picture has 1, 3 or 4 channels, and these pixels have {block.shape[-1]}")
    if block.dtype == np.uint8:
        return block
    if block.dtype.kind not in "biuf" and block.dtype.name != "bfloat16":
        raise BadImage("pixels must be numbers")
    try:
        pixels = cast(block, "uint8")
    except BadValue as error:
        raise ScaledPixels(f"pixels must be whole numbers from 0 to 255 ({error})") from None
    if (pixels.max(axis=(1, 2, 3)) == 1).any():
        raise ScaledPixels(
            "the brightest pixel is 1, so they look scaled; send 0 to 255, or state dtype uint8"
        )
    notes.append(Note(f"cast {block.dtype.name} pixels to uint8", ["cast"]))
    return pixels


def _layout_of(shape: tuple[int, ...]) -> str:
    if len(shape) == 2:
        return "HW"
    if len(shape) in (3, 4) and shape[-1] in _CHANNELS:
        return "NHWC"
    # These have no reading with the channels last, and only one with them first.
    if (len(shape) == 4 and shape[1] in _CHANNELS) or (len(shape) == 3 and shape[0] == 1):
        return "NCHW"
    raise BadShape(f"expected pixels in HW, HWC or NHWC, got {show_shape(shape)}; state any other layout")


def _in_color(pixels: Array, order: str, color: str, notes: list[Note]) -> Array:
    if pixels.ndim == 2:
        pixels = pixels[..., np.newaxis]
    if pixels.shape[2] == 4:
        layer = Image.fromarray(np.ascontiguousarray(pixels))
        white = Image.new("RGB", layer.size, "white")
        white.paste(layer, mask=layer)
        pixels = np.asarray(white)
        notes.append(Note("laid on white", ["transparency"]))
    found = "gray" if pixels.shape[2] == 1 else "bgr" if order == "bgr" else "rgb"
    if found == color:
        return pixels
    notes.append(Note(f"converted {found} to {color}", ["color"]))
    pixels = np.ascontiguousarray(pixels)
    if color != "gray":
        return cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB if found == "gray" else cv2.COLOR_RGB2BGR)
    rgb = pixels if found == "rgb" else cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB)
    return np.asarray(Image.fromarray(rgb).convert("L"))[..., np.newaxis]

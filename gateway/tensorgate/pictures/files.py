"""Decoding a picture file to what a viewer shows."""

from __future__ import annotations

import io
from collections.abc import Callable

import cv2
import numpy as np
import simplejpeg
from PIL import ExifTags, Image, ImageCms, UnidentifiedImageError

from tensorgate.contract.notes import Note
from tensorgate.errors import BadImage, GatewayError
from tensorgate.limits import check_pixels
from tensorgate.tensors.dtypes import Array

# Named one by one because Pillow would also hand PostScript to Ghostscript.
_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF", "PPM", "AVIF")
_JPEG, _START_OF_SCAN = b"\xff\xd8", b"\xff\xda"
_JPEG_COLORS = {"YCbCr": "RGB", "RGB": "RGB", "Gray": "GRAY"}
# Frames, tables, the restart interval, JFIF, a colour profile and comments.
_SEGMENTS_WITHOUT_METADATA = b"\xc0\xc1\xc2\xc4\xdb\xdd\xe0\xe2\xfe"
_MAGIC = (_JPEG, b"\x89PNG", b"RIFF", b"BM", b"GIF8", b"II*\0", b"MM\0*")

_Decoded = tuple[Array, float, int | None]
"""Pixels, their scale, and the EXIF orientation."""

_UPRIGHT: dict[int | None, Callable[[Array], Array]] = {
    2: lambda pixels: cv2.flip(pixels, 1),
    3: lambda pixels: cv2.flip(pixels, -1),
    4: lambda pixels: cv2.flip(pixels, 0),
    5: cv2.transpose,
    6: lambda pixels: cv2.rotate(pixels, cv2.ROTATE_90_CLOCKWISE),
    7: lambda pixels: cv2.flip(cv2.transpose(pixels), -1),
    8: lambda pixels: cv2.rotate(pixels, cv2.ROTATE_90_COUNTERCLOCKWISE),
}

Image.MAX_IMAGE_PIXELS = None  # MAX_PIXELS applies instead
cv2.setNumThreads(1)  # the gateway runs a decoding process per core


def decode_picture(data: bytes, notes: list[Note], least_side: int = 0) -> tuple[Array, float]:
    """Returns a file's first frame, upright, as HW or as HWC in RGB or RGBA, and its scale.

    That is 1 unless `least_side` allows a JPEG to be decoded smaller, with both sides at least that long.
    """
    if not data:
        raise BadImage("the file is empty")
    try:
        pixels, scale, orientation = _plain_jpeg(data, notes, least_side) or _any_picture(data, notes)
    except GatewayError:
        raise
    except Exception as error:  # each of Pillow's decoders fails in its own way
        looks_like_one = data.startswith(_MAGIC) or data[4:8] == b"ftyp"
        if isinstance(error, UnidentifiedImageError) and not looks_like_one:
            raise BadImage(f"not a picture; these are read: {', '.join(_FORMATS)}, HEIC") from None
        raise BadImage("the picture file is truncated or corrupt") from None
    if orientation in _UPRIGHT:
        notes.append(Note("turned upright as its EXIF data says", ["upright"]))
        return _UPRIGHT[orientation](pixels), scale
    return pixels, scale


def _open(data: bytes) -> Image.Image:
    if data[4:8] != b"ftyp":
        return Image.open(io.BytesIO(data), formats=_FORMATS)
    import pillow_heif  # 8 MB that most gateways never need

    pillow_heif.register_heif_opener()
    return Image.open(io.BytesIO(data), formats=("AVIF", "HEIF"))


def _any_picture(data: bytes, notes: list[Note]) -> _Decoded:
    image = _open(data)
    check_pixels("the picture", image.height, image.width)
    notes.append(Note(f"decoded a {image.width}x{image.height} {image.format} file", ["decode"]))
    return _eight_bit(image), 1, _orientation(image)


def _plain_jpeg(data: bytes, notes: list[Note], least_side: int) -> _Decoded | None:
    """Decodes to Pillow's pixels without its two copies. A file that draws a warning is left to Pillow."""
    if not data.startswith(_JPEG):
        return None
    try:
        height, width, stored, _ = simplejpeg.decode_jpeg_header(data)
        if stored not in _JPEG_COLORS:
            return None
        check_pixels("the picture", height, width)
        pixels: Array = simplejpeg.decode_jpeg(
            data, _JPEG_COLORS[stored], min_height=least_side, min_width=least_side, strict=True
        )
    except (ValueError, KeyError) as error:  # the latter for an unusual subsampling
        if "premature end" in str(error).lower():
            raise  # Pillow would fill the rest with grey if the file still has its end marker
        return None
    notes.append(Note(f"decoded a {width}x{height} JPEG file", ["decode"]))
    orientation = _orientation(_open(data)) if _may_have_metadata(data) else None
    scale = max(pixels.shape[:2]) / max(height, width)
    return pixels[..., 0] if stored == "Gray" else pixels, scale, orientation


def _may_have_metadata(jpeg: bytes) -> bool:
    """Whether it has an APP1 segment, where EXIF and XMP lie. Pillow takes 0.1 ms to find none."""
    at = 2
    while jpeg[at] == 0xFF and jpeg[at + 1] in _SEGMENTS_WITHOUT_METADATA:
        at += 2 + int.from_bytes(jpeg[at + 2 : at + 4], "big")
    return not jpeg.startswith(_START_OF_SCAN, at)


def _orientation(image: Image.Image) -> int | None:
    return image.getexif().get(ExifTags.Base.Orientation)


def _eight_bit(image: Image.Image) -> Array:
    if image.mode.startswith("I") or image.mode == "F":
        values = np.asarray(image)
        white = 1 if image.mode == "F" else 65535
        if not 0 <= values.min() <= values.max() <= white:
            raise BadImage(f"the picture's values lie outside 0 to {white}, so their brightness is unknown")
        return np.asarray(np.rint(values * np.float32(255 / white)), np.uint8)
    if image.mode == "CMYK" and (profile := image.info.get("icc_profile")):
        srgb = ImageCms.createProfile("sRGB")
        image = ImageCms.profileToProfile(image, io.BytesIO(profile), srgb, outputMode="RGB") or image
    mode = "RGBA" if image.has_transparency_data else "L" if image.mode in ("1", "L") else "RGB"
    return np.asarray(image if image.mode == mode else image.convert(mode))

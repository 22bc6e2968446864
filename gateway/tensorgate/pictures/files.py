"""Decoding a picture file to what a viewer shows."""

from __future__ import annotations

import io
from collections.abc import Callable

import cv2
import numpy as np
import simplejpeg
from PIL import ExifTags, Image, ImageCms, UnidentifiedImageError

from tensorgate.contract.dtypes import Array
from tensorgate.errors import BadImage, GatewayError
from tensorgate.limits import check_pixels

# Named one by one because Pillow would also hand PostScript to Ghostscript.
_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF", "PPM", "AVIF")
_MAGIC = (b"\xff\xd8", b"\x89PNG", b"RIFF", b"BM", b"GIF8", b"II*\0", b"MM\0*")

_UPRIGHT: dict[int, Callable[[Array], Array]] = {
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


def decode_picture(data: bytes, notes: list[str], least_side: int = 0) -> tuple[Array, float]:
    """The file's first frame, upright: HW if it is grey, else HWC in RGB or RGBA. Then its scale.

    That is 1 unless `least_side` allows a JPEG to be decoded smaller, with both sides at least that long.
    """
    if not data:
        raise BadImage("the file is empty")
    try:
        image = _open(data)
        check_pixels("the picture", image.height, image.width)
        notes.append(f"decoded a {image.width}x{image.height} {image.format} file")
        pixels = _plain_jpeg(image, data, least_side)
        if pixels is None:
            pixels = _eight_bit(image)
        scale = max(pixels.shape[:2]) / max(image.size)
        orientation = image.getexif().get(ExifTags.Base.Orientation)
    except GatewayError:
        raise
    except Exception as error:  # each of Pillow's decoders fails in its own way
        looks_like_one = data.startswith(_MAGIC) or data[4:8] == b"ftyp"
        if isinstance(error, UnidentifiedImageError) and not looks_like_one:
            raise BadImage(f"not a picture; these are read: {', '.join(_FORMATS)}, HEIC") from None
        raise BadImage("the picture file is truncated or corrupt") from None
    if orientation in _UPRIGHT:
        notes.append("turned upright as its EXIF data says")
        return _UPRIGHT[orientation](pixels), scale
    return pixels, scale


def _open(data: bytes) -> Image.Image:
    if data[4:8] != b"ftyp":
        return Image.open(io.BytesIO(data), formats=_FORMATS)
    import pillow_heif  # 8 MB that most gateways never need

    pillow_heif.register_heif_opener()
    return Image.open(io.BytesIO(data), formats=("AVIF", "HEIF"))


def _plain_jpeg(image: Image.Image, data: bytes, least_side: int) -> Array | None:
    """The same pixels as Pillow's, without its two copies. Pillow judges any file that draws a warning."""
    if image.format not in ("JPEG", "MPO") or image.mode not in ("RGB", "L"):
        return None
    try:
        pixels: Array = simplejpeg.decode_jpeg(
            data,
            "RGB" if image.mode == "RGB" else "GRAY",
            min_height=least_side,
            min_width=least_side,
            strict=True,
        )
    except ValueError as error:
        if "premature end" in str(error).lower():
            raise  # Pillow would fill the rest with grey if the file still has its end marker
        return None
    return pixels if image.mode == "RGB" else pixels[..., 0]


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

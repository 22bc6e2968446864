"""Decoding a picture file to what a viewer shows."""

from __future__ import annotations

import io
import warnings
from collections.abc import Callable
from contextlib import suppress

import cv2
import numpy as np
import simplejpeg
from PIL import ExifTags, Image, ImageCms, UnidentifiedImageError

from tensorgate.contract import tiff
from tensorgate.contract.notes import Note
from tensorgate.errors import BadImage, GatewayError
from tensorgate.limits import check_pixels
from tensorgate.tensors.dtypes import Array

# Named one by one because Pillow would also hand PostScript to Ghostscript.
_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF", "PPM", "AVIF")
_JPEG, _START_OF_SCAN, _END_OF_IMAGE = b"\xff\xd8", b"\xff\xda", b"\xff\xd9"
_SAMPLE_FORMAT = 339
_AS_TENSOR = 'if it is the model\'s tensor, send it with "raw": true'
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
        pixels, scale, orientation = _plain_jpeg(data, notes, least_side) or _any_picture(_open(data), notes)
    except (GatewayError, MemoryError):
        raise
    except Exception as error:  # each of Pillow's decoders fails in its own way
        # Some cameras and streams leave out the end marker. With it, a decoder still notices lost rows.
        if data.startswith(_JPEG) and not data.endswith(_END_OF_IMAGE):
            return decode_picture(data.removesuffix(b"\xff") + _END_OF_IMAGE, notes, least_side)
        looks_like_one = data.startswith(_MAGIC) or data[4:8] == b"ftyp"
        if isinstance(error, UnidentifiedImageError) and not looks_like_one:
            raise BadImage(f"not a picture; these are read: {', '.join(_FORMATS)}, HEIC, PDF") from None
        raise BadImage("the picture file is truncated or corrupt") from None
    return _upright(pixels, orientation, notes), scale


def decode_tiff(file: bytes | str, index: int, notes: list[Note]) -> Array:
    """Returns one page of a TIFF file, or of the one at a path, as `decode_picture` would."""
    try:
        with tiff.open_file(file) as stream, warnings.catch_warnings(action="ignore"):
            image = Image.open(stream, formats=["TIFF"])
            image.seek(index)
            pixels, _, orientation = _any_picture(image, notes)
    except (GatewayError, MemoryError):
        raise
    except Exception:
        return _from_bands(tiff.read_bands(file, index), notes)
    return _upright(pixels, orientation, notes)


def _upright(pixels: Array, orientation: int | None, notes: list[Note]) -> Array:
    if orientation not in _UPRIGHT:
        return pixels
    notes.append(Note("turned upright as its EXIF data says", ["upright"]))
    return _UPRIGHT[orientation](pixels)


def _open(data: bytes) -> Image.Image:
    if is_heif := data[4:8] == b"ftyp":
        import pillow_heif  # 8 MB that most gateways never need

        pillow_heif.register_heif_opener()
    with warnings.catch_warnings(action="ignore"):  # of a client's broken metadata
        return Image.open(io.BytesIO(data), formats=("AVIF", "HEIF") if is_heif else _FORMATS)


def _any_picture(image: Image.Image, notes: list[Note]) -> _Decoded:
    check_pixels("the picture", image.height, image.width)
    notes.append(Note(f"decoded a {image.width}x{image.height} {image.format} file", ["decode"]))
    decoded = _eight_bit(image), 1, _orientation(image)
    with suppress(Exception):  # a later frame may be broken
        if image.format != "TIFF" and getattr(image, "is_animated", False):
            notes.append(Note("took the first of its frames", ["first_frame"]))
    return decoded


def _plain_jpeg(data: bytes, notes: list[Note], least_side: int) -> _Decoded | None:
    """Decodes to Pillow's pixels without its two copies. A file that draws a warning is left to Pillow."""
    if not data.startswith(_JPEG):
        return None
    try:
        height, width, stored, _ = simplejpeg.decode_jpeg_header(data)
        check_pixels("the picture", height, width)
        if stored not in _JPEG_COLORS:
            simplejpeg.decode_jpeg(data, "CMYK", min_factor=8, strict=True)  # only to find lost rows
            return None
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
    """Returns the EXIF orientation. Viewers show a picture whose EXIF data is broken as it is stored."""
    with suppress(Exception), warnings.catch_warnings(action="ignore"):
        found = image.getexif().get(ExifTags.Base.Orientation)
        return found if isinstance(found, int) else None
    return None


def _eight_bit(image: Image.Image) -> Array:
    if image.mode.startswith("I") or image.mode == "F":
        tags = getattr(image, "tag_v2", {})
        bits = max(tags.get(ExifTags.Base.BitsPerSample, (16,))) - (tags.get(_SAMPLE_FORMAT) == (2,))
        pixels = _scaled(np.asarray(image), bits)
        return 255 - pixels if tags.get(ExifTags.Base.PhotometricInterpretation) == 0 else pixels
    if image.mode == "CMYK" and (profile := image.info.get("icc_profile")):
        image.load()
        with suppress(ImageCms.PyCMSError):  # a profile that is broken, or is not for CMYK
            srgb = ImageCms.createProfile("sRGB")
            image = ImageCms.profileToProfile(image, io.BytesIO(profile), srgb, outputMode="RGB") or image
    mode = "RGBA" if image.has_transparency_data else "L" if image.mode in ("1", "L") else "RGB"
    return np.asarray(image if image.mode == mode else image.convert(mode))


def _scaled(values: Array, bits: int) -> Array:
    """Scales to 8 bits. Floats and 32-bit integers state no white, so it is the usual one above them."""
    whites = (255, 65535) if bits > 16 else (2**bits - 1,)
    if values.dtype.kind == "f":
        whites = (1,) if (values != np.rint(values)).any() else (1, 255)
    if (white := next((top for top in whites if 0 <= values.min() <= values.max() <= top), None)) is None:
        outside = f"the picture's values lie outside 0 to {whites[-1]}"
        raise BadImage(f"{outside}, so their brightness is unknown; {_AS_TENSOR}")
    return np.asarray(np.rint(values * np.float32(255 / white)), np.uint8)


def _from_bands(bands: Array, notes: list[Note]) -> Array:
    """Makes a picture of a TIFF file that Pillow does not read, such as one of floats in RGB."""
    if bands.dtype.kind not in "iuf" or bands.shape[2:] not in ((), (3,), (4,)):
        raise BadImage(
            f"the TIFF file holds {bands.dtype} {list(bands.shape)}, which is no picture; {_AS_TENSOR}"
        )
    notes.append(Note(f"decoded a {bands.shape[1]}x{len(bands)} TIFF file", ["decode"]))
    return _scaled(bands, 8 * bands.itemsize - (bands.dtype.kind == "i"))

"""Files that viewers show, though they are damaged or unusual, and TIFF files that hold tensors."""

import io
import struct

import cv2
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageCms

from support.gateway import plain
from support.interfaces import interface, prepared
from support.pictures import encoded
from tensorgate.errors import BadImage
from tensorgate.pictures.documents import decode_page, pages_of
from tensorgate.pictures.files import decode_picture

PHOTO = Image.fromarray(cv2.resize(np.random.default_rng(0).integers(0, 256, (6, 8, 3), "uint8"), (64, 48)))
RAMP = np.linspace(0, 1, 12).reshape(3, 4)


def decoded(data):
    pages = pages_of(data)
    return decode_page(pages[0], []) if pages else decode_picture(data, [])[0]


def tiff(array, **options):
    tifffile.imwrite(file := io.BytesIO(), array, **options)
    return file.getvalue()


@pytest.mark.parametrize("kind", ["PNG", "WEBP", "JPEG"])
@pytest.mark.parametrize("exif", [b"Exif\0\0garbage!", b"Exif\0\0II*\0\xff\xff\xff\x7f", b"Exif\0\0MM"])
def test_broken_exif_data_is_ignored(kind, exif):
    assert (decoded(encoded(PHOTO, kind, exif=exif)) == decoded(encoded(PHOTO, kind))).all()


def test_a_cmyk_jpeg_with_an_rgb_profile():
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    file = encoded(PHOTO.convert("CMYK"), "JPEG", icc_profile=profile)
    assert (decoded(file) == Image.open(io.BytesIO(file)).convert("RGB")).all()


@pytest.mark.parametrize("mode", ["RGB", "L", "CMYK"])
@pytest.mark.parametrize("progressive", [False, True])
def test_a_jpeg_may_lack_its_end_marker_but_not_its_rows(mode, progressive):
    whole = encoded(PHOTO.convert(mode), "JPEG", progressive=progressive, quality=95)
    for lost in (1, 2):
        assert (decoded(whole[:-lost]) == decoded(whole)).all()
    for cut in (whole[:-60], whole[:-60] + whole[-2:], whole[: len(whole) // 2], whole[:30]):
        with pytest.raises(BadImage, match="truncated or corrupt"):
            decoded(cut)


def twelve_bit(values):
    """No library here writes one."""
    pairs = values.reshape(-1, 2)
    packed = b"".join((int(a) << 12 | int(b)).to_bytes(3, "big") for a, b in pairs)
    tags = {
        256: values.shape[1],
        257: len(values),
        258: 12,
        259: 1,
        262: 1,
        273: 8,
        278: len(values),
        279: len(packed),
    }
    entries = b"".join(struct.pack("<HHIHH", tag, 3, 1, value, 0) for tag, value in tags.items())
    return (
        b"II*\0"
        + struct.pack("<I", 8 + len(packed))
        + packed
        + struct.pack("<H", len(tags))
        + entries
        + bytes(4)
    )


@pytest.mark.parametrize(
    "file",
    [
        twelve_bit(np.rint(RAMP * 4095)),
        tiff(np.uint16(np.rint((1 - RAMP) * 65535)), photometric="miniswhite"),
        tiff(
            np.uint16(np.rint((1 - RAMP) * 65535)),
            photometric="miniswhite",
            compression="zlib",
            byteorder=">",
        ),
        tiff(np.uint8(np.rint((1 - RAMP) * 255)), photometric="miniswhite"),
        tiff(np.int32(np.rint(RAMP * 255))),
        tiff(np.int16(np.rint(RAMP * 32767))),
        tiff(RAMP),
        tiff(np.float32(np.rint(RAMP * 255))),
        tiff(np.float32([RAMP] * 3).transpose(1, 2, 0), photometric="rgb"),
        cv2.imencode(".tiff", np.float32([RAMP] * 3).transpose(1, 2, 0), [cv2.IMWRITE_TIFF_COMPRESSION, 5])[
            1
        ].tobytes(),
    ],
    ids=[
        "12 bits",
        "white is 0",
        "and packed",
        "and 8 bits",
        "int32",
        "int16",
        "float64",
        "whole floats",
        "rgb",
        "lzw",
    ],
)
def test_a_tiff_keeps_its_brightness(file):
    assert np.abs(np.atleast_3d(decoded(file))[..., 0] - RAMP * 255).max() <= 1


BANDS = np.random.default_rng(0).normal(0, 500, (8, 5, 6)).astype("f")


@pytest.mark.parametrize("planar", ["separate", "contig"])
def test_a_tiff_of_many_bands_is_a_tensor(planar):
    file = tiff(
        BANDS if planar == "separate" else BANDS.transpose(1, 2, 0),
        photometric="minisblack",
        planarconfig=planar,
    )
    assert (prepared(interface([("x", "float32", ("batch", 8, 5, 6), "NCHW")]), x=file)["x"] == BANDS).all()
    with pytest.raises(BadImage, match=r'float32 \[5, 6, 8\], which is no picture; .* "raw": true'):
        decoded(file)
    with pytest.raises(BadImage, match="truncated or corrupt"):
        decoded(file[:-100])


def test_a_small_tiff_is_served_as_a_tensor(serve):
    gateway = serve({"models": {"m": plain("echo", ["batch", 5, 6])}})
    assert (np.float32(gateway.only("m", content=tiff(BANDS[0], compression="zlib"))) == BANDS[0]).all()

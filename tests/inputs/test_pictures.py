"""Pictures as people send them, through every body form, to a real gateway."""

import base64
import io
import struct
import zlib

import numpy as np
import pillow_heif
import pytest
from PIL import ExifTags, Image, ImageOps

from support.gateway import npy, plain
from support.pictures import encoded

pillow_heif.register_heif_opener()

COLOURS = np.uint8([[[200, 30, 30], [30, 180, 60]], [[20, 40, 210], [240, 230, 90]]])
PIXELS = COLOURS.repeat(16, 0).repeat(24, 1)
IMAGE = Image.fromarray(PIXELS)


def echo(color, channels, **entry):
    tensor = {
        "dtype": "uint8",
        "shape": ["batch", "h", "w", channels],
        "layout": "NHWC",
        "image": color,
        **entry,
    }
    return plain("echo", inputs={"picture": {"tensor": "x", **tensor}}, outputs=None)


@pytest.fixture(scope="module")
def gateway(serve_for_module):
    scaled = echo("rgb", 3, dtype="float32", steps=[{"scale": "1/255"}])
    return serve_for_module({"models": {"rgb": echo("rgb", 3), "gray": echo("gray", 1), "scaled": scaled}})


def b64(file):
    return base64.b64encode(file).decode()


FORMS = {
    "body": lambda file: {"content": file},
    "multipart": lambda file: {"files": {"picture": ("photo", file)}},
    "string": lambda file: {"inputs": b64(file)},
    "b64": lambda file: {"inputs": {"picture": [{"b64": b64(file)}]}},
}


@pytest.fixture(params=FORMS)
def send(request):
    return FORMS[request.param]


@pytest.mark.parametrize(
    ("mode", "kind"),
    [("CMYK", "JPEG"), ("P", "PNG"), *(("RGB", k) for k in ("JPEG", "WEBP", "BMP", "TIFF", "HEIF", "AVIF"))],
)
def test_every_format_gives_the_colours_that_a_viewer_shows(gateway, send, mode, kind):
    image = IMAGE.quantize(4) if mode == "P" else IMAGE.convert(mode)
    (pixels,) = gateway.only(
        "rgb", **send(encoded(image, kind, quality=95) if kind != "TIFF" else encoded(image, kind))
    )
    np.testing.assert_allclose(pixels[8::16, 12::24], COLOURS, atol=6)


def test_a_gif_gives_its_first_frame(gateway, send):
    file = encoded(IMAGE, "GIF", save_all=True, append_images=[ImageOps.invert(IMAGE)])
    assert (gateway.only("rgb", **send(file)) == PIXELS).all()


def test_grey_and_colour_convert(gateway, send):
    grey = np.asarray(IMAGE.convert("L"))[..., None]
    assert (gateway.only("gray", **send(encoded(IMAGE))) == grey).all()
    assert (gateway.only("rgb", **send(encoded(IMAGE.convert("L")))) == grey.repeat(3, 2)).all()


@pytest.mark.parametrize("mode", ["RGBA", "LA"])
def test_transparency_is_laid_on_white(gateway, send, mode):
    clear = Image.fromarray(np.uint8([[[0, 0, 0, 0], [0, 0, 0, 255], [0, 0, 0, 51]]])).convert(mode)
    assert gateway.only("gray", **send(encoded(clear))).ravel().tolist() == [255, 0, 204]


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("kind", ["JPEG", "TIFF", "WEBP", "HEIF", "AVIF"])
def test_exif_rotation(gateway, orientation, kind):
    image = IMAGE.copy()
    image.getexif()[ExifTags.Base.Orientation] = orientation
    (found,) = gateway.only("rgb", content=encoded(IMAGE, kind, exif=image.getexif().tobytes()))
    upright = np.asarray(ImageOps.exif_transpose(image))
    assert found.shape == upright.shape
    np.testing.assert_allclose(found[4::23, 4::23], upright[4::23, 4::23], atol=25)


@pytest.mark.parametrize(
    "before", [b"", b"\xff", b"\xff\xfe\0\4\xff\xda"], ids=["nothing", "fill", "comment"]
)
def test_a_jpeg_is_turned_by_xmp_too_whatever_precedes_that(gateway, before):
    file = encoded(IMAGE, "JPEG", xmp=b'<x tiff:Orientation="6"/>')
    file = file[:2] + before + file[2:]
    (found,) = gateway.only("rgb", content=file)
    np.testing.assert_array_equal(found, ImageOps.exif_transpose(Image.open(io.BytesIO(file))))
    assert found.shape[:2] == IMAGE.size


@pytest.mark.parametrize("kind", ["PNG", "TIFF"])
def test_16_bits_are_scaled(gateway, send, kind):
    file = encoded(Image.fromarray(np.uint16([[0, 257 * 100, 65535]])), kind)
    assert gateway.only("gray", **send(file)).ravel().tolist() == [0, 100, 255]


def test_base64_as_clients_write_it(gateway):
    noise = np.random.default_rng(0).integers(0, 256, (9, 9, 3), "uint8")
    file = encoded(Image.fromarray(noise)) + b"\0"
    urlsafe = base64.urlsafe_b64encode(file).decode().rstrip("=")
    texts = [
        f"data:image/png;base64,{b64(file)}",
        base64.encodebytes(file).decode().replace("\n", "\r\n"),
        urlsafe,
    ]
    assert (gateway.only("rgb", texts) == noise).all()
    assert "URLs are never fetched" in gateway.refusal("rgb", "http://127.0.0.1:1/cat.jpg")


def test_bad_files_say_what_is_wrong(gateway, send):
    assert "not a picture" in gateway.refusal("rgb", **send(b"%!PS-Adobe and so on"))
    assert "PDF file is truncated" in gateway.refusal("rgb", **send(b"%PDF-1.4 and so on"))
    assert "empty" in gateway.refusal("rgb", **send(b""))
    for kind in ("JPEG", "PNG", "WEBP", "BMP"):
        file = encoded(IMAGE, kind)
        assert "truncated" in gateway.refusal("rgb", **send(file[: len(file) * 3 // 4 - 20]))


def test_a_picture_past_the_pixel_limit_is_refused_unread(gateway):
    file = bytearray(encoded(IMAGE))
    file[16:24] = struct.pack(">II", 20000, 20000)
    file[29:33] = struct.pack(">I", zlib.crc32(file[12:29]))
    assert "200 megapixels" in gateway.refusal("rgb", content=bytes(file), status=413)


def test_decoded_pixels_give_the_same_as_the_file(gateway):
    for request in (
        {"content": npy(PIXELS)},
        {"content": npy(PIXELS[None].astype(">f8"))},
        {"content": npy(PIXELS[..., ::-1].transpose(2, 0, 1)), "params": {"color": "bgr", "layout": "CHW"}},
        {"inputs": PIXELS},
    ):
        assert (gateway.only("rgb", **request) == PIXELS).all()


def test_scaled_pixels_are_refused_and_the_refusal_names_the_way(gateway):
    tensor = (PIXELS[None] / 256).astype("float32")
    for scaled in (tensor, np.ceil(tensor)):
        assert """"raw": true or the name 'x'""" in gateway.refusal("scaled", scaled)
    for inputs in ({"x": tensor}, {"data": tensor, "raw": True}):
        np.testing.assert_allclose(gateway.only("scaled", inputs), tensor)


def test_pictures_of_different_sizes_in_one_request(gateway):
    pictures = [PIXELS, PIXELS[:5, :7], PIXELS[20:]]
    files = [encoded(Image.fromarray(pixels)) for pixels in pictures]
    for request in (
        {"inputs": list(map(b64, files))},
        {"files": [("picture", f) for f in files]},
        {"inputs": pictures},
    ):
        assert gateway.predict("rgb", **request) == {"y": [pixels.tolist() for pixels in pictures]}


def test_reduced_decoding_is_opt_in_and_reports_its_difference(serve):
    resize = [{"resize": {"shorter": 32}}]
    models = {
        "exact": echo("rgb", 3, steps=resize),
        "reduced": echo({"reduced_decoding": True}, 3, steps=resize),
    }
    gateway, photo = serve({"models": models}), encoded(IMAGE.resize((960, 640), Image.BICUBIC), "JPEG")
    exact, reduced = (gateway.only(name, content=photo) for name in models)
    assert (exact == np.asarray(Image.open(io.BytesIO(photo)).resize((48, 32), Image.BILINEAR))).all()
    assert 0 < np.abs(exact - reduced).mean() < 3
    assert "reduced decoding changes" in gateway.describe("reduced")["notes"][0]

"""A document's pages are rows."""

import io

import numpy as np
import pytest
import tifffile
from PIL import Image

from support.gateway import peak_memory, plain
from support.pictures import encoded
from tensorgate.limits import MAX_PAGES

PICTURE = {"dtype": "float32", "shape": ["batch", 3, 2, 2], "image": "rgb", "steps": [{"resize": 2}]}


@pytest.fixture(scope="module")
def gateway(serve_for_module):
    return serve_for_module({"models": {"pages": plain("echo", inputs={"x": PICTURE}, outputs=None)}})


def document(kind, greys, size=(40, 30), mode="RGB", **options):
    first, *others = (Image.new("L", size, grey).convert(mode) for grey in greys)
    return encoded(first, kind, save_all=True, append_images=others, **options)


def greys(gateway, **request):
    return gateway.only("pages", **request).mean((1, 2, 3))


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("PDF", {}),
        ("TIFF", {}),
        ("TIFF", {"compression": "tiff_lzw"}),
        ("TIFF", {"mode": "L", "big_tiff": True}),
    ],
)
def test_each_page_is_a_row_in_order(gateway, kind, options):
    shades = list(range(0, 250, 10))
    np.testing.assert_allclose(greys(gateway, content=document(kind, shades, **options)), shades, atol=2)


def test_documents_and_pictures_may_come_together(gateway):
    files = [
        document("PDF", [10, 20]),
        encoded(Image.new("L", (9, 9), 30)),
        document("TIFF", [40]),
        document("PDF", [50]),
    ]
    np.testing.assert_allclose(
        greys(gateway, files=[("x", file) for file in files]), [10, 20, 30, 40, 50], atol=2
    )


def test_a_thumbnail_is_no_page(gateway, tmp_path):
    with tifffile.TiffWriter(tmp_path / "scan.tif") as file:
        file.write(np.full((8, 8), 1, np.uint8), subfiletype=1)
        file.write(np.full((64, 64), 200, np.uint8))
    assert greys(gateway, content=(tmp_path / "scan.tif").read_bytes()).tolist() == [200]


@pytest.mark.parametrize("kind", ["GIF", "WEBP", "PNG"])
def test_an_animation_gives_its_first_frame_and_says_so(gateway, kind):
    reply = gateway.post(
        "pages", content=document(kind, [10, 200], lossless=True), params={"explain": "true"}
    )
    assert np.mean(*reply.json()["outputs"].values()) == 10
    assert "took the first of its frames" in reply.text


def test_refusals_name_their_cause(gateway):
    tifffile.imwrite(long := io.BytesIO(), np.zeros((MAX_PAGES + 1, 8, 8), np.uint8))
    whole = document("PDF", [1, 2])
    assert "the PDF file is truncated or corrupt" in gateway.refusal("pages", content=whole[:200])
    assert str(MAX_PAGES) in gateway.refusal("pages", status=413, content=long.getvalue())
    assert "megapixels" in gateway.refusal(
        "pages", status=413, content=document("PDF", [1, 2], resolution=0.2)
    )
    np.testing.assert_allclose(greys(gateway, content=whole), [1, 2], atol=2)


def test_memory_does_not_grow_with_the_number_of_pages(serve):
    gateway = serve({"models": {"pages": plain("echo", inputs={"x": PICTURE}, outputs=None)}})

    def peak_after(count):
        assert (
            len(greys(gateway, content=document("PDF", [99] * count, resolution=4))) == count
        )  # of 4.7 MB each
        return max(peak_memory(process.pid) for process in (gateway.process, *gateway.children()))

    few = peak_after(8)
    assert peak_after(80) - few < 30 << 20

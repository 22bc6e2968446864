"""Masks, polygons and keypoints, drawn over the picture in a real browser."""

import base64
import io

import numpy as np
import pytest
from PIL import Image, ImageDraw
from playwright.sync_api import expect

from support import MODELS

PICTURE = {"dtype": "float32", "shape": ["batch", 3, 32, 32], "image": "rgb", "steps": [{"resize": [32, 32]}]}
RED = (80, 40, 239, 119)


@pytest.fixture(scope="module", autouse=True)
def gateway(serve_for_module):
    def model(step, tensor, *others):
        outputs = {tensor: {"steps": [step]}} | {name: {} for name in others}
        path, options = f"{MODELS}/for_the_console.py:shapes", {"only": list(outputs)}
        return {"path": path, "options": options, "inputs": {"image": PICTURE}, "outputs": outputs}

    models = {
        "instances": model(
            {"detections_with_masks": {"masks": "red", "coordinates": "tensor"}}, "found", "red"
        ),
        "segments": model("class_map", "classes"),
        "seal": model({"text_boxes": {"polygons": True, "unclip": 0.5}}, "heat"),
        "pose": model("keypoints", "joints"),
    }
    return serve_for_module({"models": models})


@pytest.fixture
def tried(visit, gateway, tmp_path):
    picture = Image.new("RGB", (320, 160), "white")
    ImageDraw.Draw(picture).ellipse(RED, "red")
    picture.save(tmp_path / "red.png")

    def on(name):
        console = visit(gateway.url, f"models/{name}")
        console.upload(tmp_path / "red.png")
        return console

    return on


def test_an_instances_mask_is_painted_where_it_is(tried):
    layer = tried("instances").page.get_by_role("img", name="Masks", exact=True)
    painted = Image.open(io.BytesIO(base64.b64decode(layer.evaluate("c => c.toDataURL()").partition(",")[2])))
    np.testing.assert_allclose(painted.getchannel("A").getbbox(), RED, atol=12)
    assert painted.getpixel((160, 80))[3] == 255
    assert painted.getpixel((92, 46))[3] == 0  # inside its box, and outside the ellipse


def test_a_class_map_lies_over_the_picture(tried):
    console = tried("segments")
    shown = console.pixels("mask")
    assert (shown[80, 160].tolist(), shown[5, 5].tolist()) == ([128, 0, 0], [0, 0, 0])
    under, over = (canvas.bounding_box() for canvas in console.result.locator(".boxed canvas").all())
    assert under == over


def test_a_polygon_keeps_all_its_points(tried):
    points = tried("seal").result.locator("polygon").get_attribute("points").split()
    assert len(points) > 8
    np.testing.assert_allclose(np.float32([point.split(",") for point in points]).mean(0), (160, 80), atol=15)


def test_keypoints_are_joined_and_unseen_ones_left_out(tried):
    person = tried("pose").result.locator(".skeleton")
    expect(person.locator("circle")).to_have_count(16)
    expect(person.locator("line")).to_have_count(15)

"""Trying real models in a real browser."""

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont
from playwright.sync_api import expect
from ruamel.yaml import YAML

from support import ROOT

MEAN, STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]


@pytest.fixture(scope="module", autouse=True)
def gateway(serve_for_module, demo, ocr_files):
    def example(name):
        text = (ROOT / "examples" / name / "config.yaml").read_text().replace("../models", str(demo))
        return YAML(typ="safe").load(text)

    config = example("ocr") | {"models": {}}
    for name in ("digits", "imagenet", "text"):
        config["models"] |= example(name)["models"]
    embed = config["models"]["embed"]  # the published ONNX file, which needs no export
    embed["path"] = "hf://Xenova/all-MiniLM-L6-v2/onnx/model.onnx"
    return serve_for_module(config, env=ocr_files)


def test_a_photo_gets_label_bars_and_is_shown_as_the_model_saw_it(visit, gateway, demo):
    console = visit(gateway.url, "models/imagenet")
    console.upload(demo / "coffee.png")
    bars = console.result.locator(".bars li")
    expect(bars).to_have_count(5)
    reply = gateway.predict("imagenet", content=(demo / "coffee.png").read_bytes())
    assert bars.locator(".name").all_inner_texts() == reply["label"][0]
    assert reply["label"][0][0] == "espresso"
    assert float(bars.locator(".score").first.inner_text()[:-1]) == round(reply["prob"][0][0] * 100, 1)
    steps = ["decoded a 600x400 PNG file", "resize", "center_crop", "scale", "normalize"]
    expect(console.result.locator(".steps li")).to_have_text(steps)
    expect(console.result.locator(".legend li")).to_contain_text(["parse", "steps", "model", "encode"])

    crop = np.asarray(Image.open(demo / "coffee.png").resize((384, 256), Image.BILINEAR))[16:240, 80:304]
    tensor = (crop / 255 - MEAN) / STD
    expected = (tensor - tensor.min()) / np.ptp(tensor) * 255
    assert np.abs(console.pixels("As imagenet saw it") - expected).mean() < 3  # the filters differ a little
    expect(console.result).to_contain_text("float32 [1, 3, 224, 224]")


def test_a_digit_drawn_with_the_mouse_is_read(visit, gateway):
    console = visit(gateway.url, "models/digits")
    pad, mouse = console.page.get_by_role("application").bounding_box(), console.page.mouse
    mouse.move(pad["x"] + 60, pad["y"] + 60)
    mouse.down()
    mouse.move(pad["x"] + 185, pad["y"] + 60, steps=3)
    mouse.move(pad["x"] + 110, pad["y"] + 210, steps=3)
    mouse.up()
    expect(console.result.locator(".bars .name")).to_have_text("7")
    seen = console.pixels("As digits saw it")
    assert seen.shape == (28, 28, 3)
    assert seen[0, 0, 0] == 0 < 200 < seen[6, 14, 0]  # inverted: white ink on black


def test_a_digit_can_be_drawn_by_keyboard_alone(visit, gateway):
    console = visit(gateway.url, "models/digits")
    pad, keyboard = console.page.get_by_role("application"), console.page.keyboard
    pad.wait_for()
    for key in ["Tab", "Enter"]:  # the skip button
        keyboard.press(key)
    for _ in range(10):
        keyboard.press("Tab")
        if pad.evaluate("pad => pad === document.activeElement"):
            break
    for _ in range(7):
        keyboard.press("ArrowUp")
    keyboard.down("Shift")
    for _ in range(14):
        keyboard.press("ArrowDown")
    keyboard.up("Shift")
    expect(console.result.locator(".bars .name")).to_have_text("1")


def test_a_file_that_browsers_cannot_decode_is_shown_all_the_same(visit, gateway, demo):
    console = visit(gateway.url, "models/digits")
    console.upload(demo / "seven.pgm")
    expect(console.result.locator(".bars .name")).to_have_text("7")
    np.testing.assert_array_equal(console.pixels("seven.pgm"), Image.open(demo / "seven.pgm").convert("RGB"))


def test_texts_get_their_embeddings(visit, gateway):
    texts = ["A man is eating.", "今天天气很好"]
    console = visit(gateway.url, "models/embed")
    console.page.get_by_label("A text on each line").check()
    console.run(text="\n".join(texts))
    shown = np.float32(console.rows("embedding"))[:, 1:]
    np.testing.assert_allclose(
        shown, np.array(gateway.predict("embed", texts)["embedding"])[:, :16], atol=1e-4
    )
    expect(console.result.locator(".caption")).to_have_text(texts)
    expect(console.result).to_contain_text("tokenized, and padded to 128")


def test_a_pipelines_lines_are_boxed_on_the_page_and_its_stages_drawn(visit, gateway, tmp_path):
    page = Image.new("RGB", (900, 400), "white")
    for top, line in ((60, "Tensor"), (230, "gateway")):
        ImageDraw.Draw(page).text((200, top), line, "black", ImageFont.load_default(80))
    page.save(tmp_path / "page.png")
    console = visit(gateway.url, "models/ocr")
    console.upload(tmp_path / "page.png")
    assert [row[1] for row in console.rows("Boxes")] == ["Tensor", "gateway"]
    expect(console.result.locator("polygon")).to_have_count(2)
    expect(console.result.get_by_role("img", name="As ocr-det saw it")).to_be_visible()
    stages = console.card("Graph").locator(".node .title")
    expect(stages).to_have_text(["det", "crop", "cls", "turn", "rec", "keep"])
    lefts = [stage.bounding_box()["x"] for stage in stages.all()]
    assert lefts == sorted(lefts)

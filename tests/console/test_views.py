"""Each view of the console, in a real browser."""

import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image, ImageDraw
from playwright.sync_api import expect

from support import MODELS
from support.gateway import plain, wait_until

OURS = f"{MODELS}/for_the_console.py"
MARKUP = "<img src=x onerror=alert(1)>"
TEXTS = {"dtype": "bytes", "shape": ["batch"]}
PICTURE = {"dtype": "float32", "shape": ["batch", 3, 32, 32], "image": {"color": "rgb"}}
PICTURE["steps"] = [{"resize": [32, 32]}]


@pytest.fixture(scope="module", autouse=True)
def gateway(serve_for_module):
    def giving(*steps):
        return {"y": {"steps": list(steps)}}

    weights = {"dtype": "float32", "shape": ["batch", 2]}
    models = {
        "double": plain("double"),
        "triple": plain("triple"),
        "obey": plain("obey"),
        "integers": plain("echo", ["batch", 2], "int64"),
        "labels": plain(
            "echo", outputs=giving("softmax", {"classify": {"labels": [MARKUP, *"bcd"], "top": 2}})
        ),
        "shares": plain("echo", outputs=giving("softmax")),
        "mirror": plain("echo", inputs={"x": PICTURE}, outputs=giving({"picture": {"range": [0, 255]}})),
        "detector": {
            "path": f"{OURS}:find_red",
            "inputs": {"image": PICTURE},
            "outputs": {"found": {"steps": [{"boxes": {"labels": ["red"]}}]}},
        },
        "repeat": {"path": f"{OURS}:repeat", "inputs": {"words": TEXTS}, "outputs": {"said": TEXTS}},
        "weigh": {"path": f"{OURS}:weigh", "inputs": {"image": PICTURE, "weights": weights, "note": TEXTS}},
        "greet": {"path": f"{MODELS}/flexible.py:greet", "inputs": {"person": {"dtype": "json"}}},
        "scale": {
            "path": f"{MODELS}/flexible.py:scale",
            "inputs": {"x": weights, "factor": {}, "shift": weights},
        },
        "resting": plain("double", load="on_demand"),
        "broken": plain("no_such_function"),
    }
    routes = {
        "trial": {"split": {"double": 3, "obey": 1}, "fallback": "double"},
        "shadowed": {"split": {"double": 1}, "shadow": "triple"},
    }
    stages = {
        "a": {"model": "double", "inputs": {"x": "x"}},
        "b": {"model": "triple", "inputs": {"x": "a.y"}},
    }
    pipelines = {"sixfold": {"inputs": ["x"], "stages": stages, "outputs": {"y": "b.y"}}}
    return serve_for_module({"models": models, "routes": routes, "pipelines": pipelines})


def red_patch(path, box, **options):
    picture = Image.new("RGB", (320, 160), "white")
    ImageDraw.Draw(picture).rectangle(box, "red")
    picture.save(path, **options)
    return path


def test_the_overview_has_states_contracts_graphs_and_why_one_failed(visit, gateway):
    console = visit(gateway.url)
    expect(console.card("double")).to_contain_text("readypythonversion 1inxfloat32 [batch, 4]")
    expect(console.card("broken")).to_contain_text(
        f"failedversion 1Why it failed{gateway.describe('broken')['error']}"
    )
    expect(console.card("trial").locator(".edge-label text")).to_have_text(["75% · fallback", "25%"])
    expect(console.card("sixfold").locator(".node .detail")).to_have_text(["double", "triple"])
    console.page.get_by_label("Filter").fill("failed")
    expect(console.page.locator(".entry h3")).to_have_text(["broken"])


def test_numbers_may_be_json_rows_or_a_spreadsheets_cells(visit, gateway):
    console = visit(gateway.url, "models/double")
    for pasted, last in [
        ("[[1, 2, 3, 4], [5, 6, 7, 8.5]]", "17"),
        ("1 2 3 4\n5, 6, 7, 9.5\n", "19"),
        ("a\tb\tc\td\n1\t2\t3\t4\n5\t6\t7\t10,5", "21"),
    ]:
        console.run(x=pasted)
        assert console.rows("y") == [["0", "2", "4", "6", "8"], ["1", "10", "12", "14", last]]


def test_large_integers_stay_exact_and_normalization_is_shown(visit, gateway):
    console = visit(gateway.url, "models/integers")
    console.run(x="9007199254740993, -9223372036854775807")
    assert console.rows("y") == [["0", "9007199254740993", "-9223372036854775807"]]
    expect(console.result.locator(".steps")).to_contain_text("added the batch axis")


def test_json_rows_go_in_and_come_out_as_objects(visit, gateway):
    console = visit(gateway.url, "models/greet")
    console.run(person='{"name": "Ada",\n "id": 9007199254740993}')
    shown = json.loads(console.page.get_by_role("group", name="output", exact=True).text_content())
    assert (shown["greeting"], shown["echo"]["id"]) == ("Hello, Ada", 9007199254740993)


def test_optional_inputs_and_parameters_may_be_left_empty(visit, gateway):
    console = visit(gateway.url, "models/scale")
    console.run(x="1 2")
    assert console.rows("y") == [["0", "2", "4"]]
    console.page.get_by_label("factor").fill("3")
    console.run(shift="1 0")
    assert console.rows("y") == [["0", "4", "6"]]
    assert "factor" in console.code("curl")


def test_probabilities_without_labels_are_bars_too(visit, gateway):
    console = visit(gateway.url, "models/shares")
    console.run(x=json.dumps(np.log([0.1, 0.6, 0.25, 0.05]).tolist()))
    bars = console.result.locator(".bars li")
    expect(bars).to_have_text(["class 160%", "class 225%", "class 010%", "class 35%"])


def test_errors_show_their_causes_at_once_and_among_the_recent_ones(visit, gateway):
    console = visit(gateway.url, "models/obey")
    console.refusals = {400, 500}
    console.run(x="1 2 3")
    cause = gateway.refusal("obey", [1, 2, 3])
    expect(console.result.get_by_role("alert")).to_have_text(f"400 · bad_shape{cause}")
    console.run(x="-1 0 0 0")
    expect(console.result.get_by_role("alert")).to_contain_text("500 · model_failed")
    console.page.get_by_role("link", name="Live traffic").click()
    expect(console.card("Recent errors").locator(".badge")).to_have_text(
        ["500 model_failed", *["400 bad_shape"] * 2]
    )
    expect(console.card("Recent errors")).to_contain_text(cause)


def test_markup_in_labels_replies_errors_and_urls_stays_text(visit, gateway):
    console = visit(gateway.url, "models/labels")
    console.refusals = {400}
    page, images = console.page, console.page.locator("main img")
    console.run(x="9 1 0 0")
    expect(console.result.locator(".bars .name")).to_have_text([MARKUP, "b"])
    page.get_by_role("link", name="repeat").click()
    console.run(words=MARKUP)
    expect(console.result.locator(".answers strong")).to_have_text(MARKUP)
    console.run(words=f"refuse {MARKUP}")
    expect(console.result.get_by_role("alert")).to_contain_text(MARKUP)
    for fragment in ("live", f"models/{MARKUP}"):
        page.goto(f"{gateway.url}/ui/#/{fragment}")
        expect(page.locator("main")).to_contain_text(MARKUP)
        expect(images).to_have_count(0)


def test_boxes_lie_where_the_objects_are_in_each_picture(visit, gateway, tmp_path):
    boxes = [(40, 20, 159, 99), (200, 80, 299, 139)]
    console = visit(gateway.url, "models/detector")
    console.upload(*(red_patch(tmp_path / f"{index}.png", box) for index, box in enumerate(boxes)))
    frames = console.result.locator(".boxed")
    expect(frames).to_have_count(2)
    for frame, box in zip(frames.all(), boxes, strict=True):
        picture, drawn = (frame.locator(part).bounding_box() for part in ("canvas", "polygon"))
        left, top = drawn["x"] - picture["x"], drawn["y"] - picture["y"]
        found = np.array([left, top, left + drawn["width"], top + drawn["height"]]) * 320 / picture["width"]
        np.testing.assert_allclose(found, box, atol=13)  # one of the model's pixels is ten wide
    assert console.rows("Boxes")[0][:3] == ["1", "red", "0.9"]


def test_a_picture_may_be_dropped_or_pasted_and_one_comes_back(visit, gateway, tmp_path):
    path = red_patch(tmp_path / "patch.png", (0, 0, 159, 159))
    console = visit(gateway.url, "models/mirror")
    make = """bytes => {
        const data = new DataTransfer();
        data.items.add(new File([new Uint8Array(bytes)], "patch.png", {type: "image/png"}));
        return data;
    }"""
    dropped = console.page.evaluate_handle(make, list(path.read_bytes()))
    console.page.locator(".dropzone").dispatch_event("drop", {"dataTransfer": dropped})
    np.testing.assert_array_equal(console.pixels("y"), Image.open(path).resize((32, 32), Image.BILINEAR))

    console.page.context.grant_permissions(["clipboard-write"])
    copy = "data => navigator.clipboard.write([new ClipboardItem({'image/png': data.files[0]})])"
    console.page.evaluate(copy, dropped)
    console.page.keyboard.press("Control+V")
    expect(console.page.get_by_role("group", name="Code")).to_contain_text("x=@image.png")


def test_the_curl_and_python_calls_work_as_pasted(visit, gateway, tmp_path):
    if not shutil.which("curl"):
        pytest.skip("needs curl")
    note = 'it\'s "true" $HOME `id`;\n@é'
    console = visit(gateway.url, "models/weigh")
    console.upload(red_patch(tmp_path / "my photo's, one.png", (0, 0, 320, 160)))
    console.run(weights="a,b\n1,2", note=note)
    calls = [(console.code("curl"), console.code("Python"), {"total": [255], "note": [note]})]
    console.page.get_by_role("link", name="repeat").click()
    console.run(words=note)
    calls.append((console.code("curl"), console.code("Python"), {"said": [note]}))
    options = {"cwd": tmp_path, "env": {**os.environ, "no_proxy": "*"}, "text": True}
    for curl, python, outputs in calls:
        assert json.loads(subprocess.check_output(f"{curl} -s", shell=True, **options))["outputs"] == outputs
        printed = subprocess.check_output([sys.executable, "-c", python], **options)
        assert repr(note.encode()) in printed
        assert ("255." in printed) == ("total" in outputs)


def test_two_models_side_by_side_and_a_shadows_agreement(visit, gateway):
    console = visit(gateway.url, "compare/double")
    expect(console.page.get_by_label("Second model")).to_have_value("triple")
    console.run(x="1 2 3 4")
    expect(console.result.locator("tbody")).to_have_text(["02468", "036912"])
    assert console.card("Agreement").locator("td").all_inner_texts() == ["y", "100%", "4"]
    console.page.get_by_label("Second model").select_option("sixfold")
    expect(console.card("Agreement").locator("td")).to_have_text(["y", "100%", "16"])

    for sent in range(1, 4):
        gateway.predict("shadowed", [1, 2, 3, 10])
        wait_until(lambda sent=sent: gateway.describe("shadowed")["shadow"]["compared"] == sent)
    shadow = console.card("its shadow triple")
    expect(shadow.locator(".figure strong").first).to_have_text("3")
    expect(shadow.locator("td")).to_have_text(["y", "100%", "10"])


def test_live_charts_follow_the_traffic_of_a_model_loaded_from_the_page(visit, gateway):
    console = visit(gateway.url, "models/resting")
    console.refusals = {400}
    console.page.get_by_role("button", name="Load it").click()
    console.page.get_by_role("button", name="Run").wait_for()
    console.page.get_by_role("link", name="Live traffic").click()
    expect(console.page.locator(".tiles")).to_contain_text("since the start")
    for _ in range(20):
        gateway.predict("resting", [[1, 2, 3, 4]] * 3)
    expect(console.card("By name").locator("td").nth(1)).to_have_text("21")
    assert console.rows("By name")[0][6] == "3"
    for title in ("Requests a second", "Latency", "Rows in a batch"):
        line = console.page.get_by_role("img", name=title).locator(".line").last
        assert line.evaluate("line => line.getBBox().y") < 60  # of 100, from the top
    expect(console.card("Where the time goes").locator(".legend")).to_contain_text("model")


def test_polling_leaves_what_was_typed_and_the_focus(visit, gateway):
    console = visit(gateway.url, "models/double")
    field = console.page.get_by_role("textbox")
    field.fill("1 2 3 5")
    gateway.predict("double", [1, 2, 3, 4])
    for _ in range(2):
        console.page.wait_for_event("response", lambda response: response.url.endswith("/metrics"))
    console.page.keyboard.press("Control+Enter")
    assert console.rows("y") == [["0", "2", "4", "6", "10"]]


def test_no_view_is_wider_than_a_phone_and_the_theme_follows_the_system(visit, gateway, tmp_path):
    console = visit(
        gateway.url, "models/detector", viewport={"width": 360, "height": 740}, color_scheme="dark"
    )
    page = console.page
    console.upload(red_patch(tmp_path / "patch.png", (40, 20, 159, 99)))
    console.rows("Boxes")
    for fragment, title in [(None, "detector"), ("", "Models"), ("compare", "Compare"), ("live", "Live")]:
        if fragment is not None:
            page.goto(f"{gateway.url}/ui/#/{fragment}")
        expect(page.locator("h1")).to_have_text(title)
        assert page.evaluate("document.documentElement.scrollWidth") == 360
    expect(page.locator("body")).to_have_css("background-color", "rgb(13, 15, 21)")
    page.get_by_role("button", name="Switch the theme").click()
    page.reload()
    expect(page.locator("body")).to_have_css("background-color", "rgb(246, 247, 250)")

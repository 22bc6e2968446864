"""The OCR template, as examples/ocr uses it, on pictures and documents and behind PaddleX's `/ocr`."""

import base64
import io
import json
import subprocess
from difflib import SequenceMatcher

import numpy as np
import pytest
from PIL import Image

from support import ROOT, SHARED_DATA
from support.gateway import run, write_config
from support.ocr_pages import drawn_page, page_of
from support.pictures import encoded
from support.zoo import REFERENCE, assert_fit_paddlex_schemas

PAGES = [page_of("Platform", "Exit2027"), page_of(), page_of("Tickets", size=(500, 300))]


@pytest.fixture(scope="module")
def gateway(serve_for_module, ocr_files):
    return serve_for_module(ROOT / "examples/ocr/config.yaml", env=ocr_files)


@pytest.fixture(scope="module")
def photos(package_files):
    return package_files("scikit-image==0.25.2") / "skimage/data"


def document(kind, **options):
    first, *others = (page.copy() for page in PAGES)  # Pillow keeps its options on them
    return encoded(first, kind, save_all=True, append_images=others, **options)


def test_lines_come_in_order_and_are_placed_on_the_original(gateway):
    reply = gateway.predict(
        "ocr", content=encoded(page_of("Tensor", "gateway2027", size=(2400, 700), letters=110))
    )
    assert reply["text"] == ["Tensor", "gateway2027"]
    np.testing.assert_allclose(np.array(reply["boxes"])[:, 0], [[60, 70], [60, 290]], atol=40)


def test_a_blank_page_is_empty(gateway):
    assert gateway.predict("ocr", content=encoded(PAGES[1])) == {"text": [], "score": [], "boxes": []}


def test_upside_down_lines_are_turned_and_doubtful_ones_dropped(gateway):
    file = encoded(page_of("Platform number four").rotate(180))
    assert "".join(gateway.predict("ocr", content=file)["text"]).replace(" ", "") == "Platformnumberfour"
    assert (
        gateway.predict("ocr", content=file, params={"orientation": "false", "min_score": 0.95})["text"] == []
    )


def test_no_line_of_a_photographed_page_is_lost(gateway, photos):
    lines = gateway.predict("ocr", content=(photos / "page.png").read_bytes())["text"]
    by_rapidocr = ["Region-based", "Let us first", "background.", "unambiguously", "histogram"]
    assert all(line.startswith(start) for line, start in zip(lines, by_rapidocr, strict=True))


def test_paddle_servings_photos(gateway, shared_data):
    sign, line = ((shared_data / name).read_bytes() for name in ("sign.jpg", "text_line.jpg"))
    assert "土地整治与土壤修复研究中心" in gateway.predict("ocr", content=sign)["text"]
    # Enlarged to 736, as rapidocr does too, this one line is found as two.
    assert gateway.predict("ocr", content=line, params={"side": 64})["text"] == ["4年工作报告》中指出"]


@pytest.mark.soak
def test_it_reads_what_rapidocr_reads(gateway, photos, python_with, tmp_path):
    names = ("page.png", "text.png", "astronaut.png", "motorcycle_left.png", "coins.png")
    files = [*(photos / name for name in names), *SHARED_DATA.glob("*.jpg")]
    for seed in range(24):
        drawn_page(seed).save(file := tmp_path / f"{seed}.png")
        files.append(file)
    packages = ("rapidocr-paddle==1.4.5", "paddlepaddle", "setuptools")
    command = [python_with("rapidocr", *packages, python="==3.12.*"), REFERENCE / "by_rapidocr.py"]
    theirs, alone = (
        json.loads(subprocess.check_output([*command, size, *files]).splitlines()[-1]) for size in "61"
    )
    ours = [gateway.predict("ocr", content=file.read_bytes())["text"] for file in files]

    def agreement(pages):
        """Counts the lines that are the same but for their spaces, which depend on a line's padding."""
        pairs = (
            [[line.replace(" ", "") for line in page] for page in pair]
            for pair in zip(theirs, pages, strict=True)
        )
        return sum(
            block.size for pair in pairs for block in SequenceMatcher(None, *pair).get_matching_blocks()
        )

    lines = sum(map(len, theirs))
    print(f"{len(files)} pages, {lines} lines: {agreement(ours)} agree; unbatched, {agreement(alone)}")
    assert agreement(ours) >= agreement(alone) - 2 > 0.95 * lines
    assert abs(sum(map(len, ours)) - lines) <= 1


@pytest.mark.parametrize("form", ["pictures", "TIFF", "PDF"])
def test_each_line_says_which_picture_or_page_it_is_from(gateway, form):
    request = (
        {"files": [("image", encoded(page)) for page in PAGES]}
        if form == "pictures"
        else {"content": document(form)}
    )
    reply = gateway.predict("ocr", **request)
    assert (reply["text"], reply["input_index"]) == (["Platform", "Exit2027", "Tickets"], [0, 0, 2])


def b64(file):
    return base64.b64encode(file).decode()


def test_paddlexs_clients_get_its_replies(gateway, paddlex_python):
    picture = {"file": b64(encoded(PAGES[0])), "fileType": 1}
    requests = [
        picture | {"logId": "mine", "useDocUnwarping": False},
        {"file": b64(document("PDF", resolution=144)), "fileType": 0, "visualize": False},
        picture
        | {
            "textRecScoreThresh": 1,
            "textDetLimitSideLen": 320,
            "textDetLimitType": "max",
            "useTextlineOrientation": False,
        },
        picture | {"textDetBoxThresh": 0.999, "visualize": False},
        {"file": "http://localhost/page.jpg"},
        picture | {"useDocOrientationClassify": True},
        picture | {"textDetThresh": 7},
        {"file": b64(b"no picture")},
    ]
    replies = [gateway.http.post("/ocr", json=request) for request in requests]
    assert [reply.status_code for reply in replies] == [200] * 4 + [422] * 4
    assert_fit_paddlex_schemas(
        paddlex_python, [("ocr", *pair) for pair in zip(requests, replies, strict=True)]
    )
    one, pages, strict, unfound, url, rotated, _, _ = (reply.json() for reply in replies)
    (page,) = one["result"]["ocrResults"]
    assert (one["logId"], one["result"]["dataInfo"]) == (
        "mine",
        {"width": 640, "height": 400, "type": "image"},
    )
    assert page["prunedResult"]["rec_texts"] == ["Platform", "Exit2027"]
    np.testing.assert_allclose(page["prunedResult"]["rec_boxes"][0], [60, 55, 230, 100], atol=15)
    assert Image.open(io.BytesIO(base64.b64decode(page["ocrImage"]))).size == (640, 400)
    texts = [page["prunedResult"]["rec_texts"] for page in pages["result"]["ocrResults"]]
    assert texts == [["Platform", "Exit2027"], [], ["Tickets"]]
    assert pages["result"]["dataInfo"]["pages"][2] == {"width": 500, "height": 300}
    found = strict["result"]["ocrResults"][0]["prunedResult"]
    assert (len(found["dt_polys"]), found["rec_texts"], found["textline_orientation_angles"]) == (
        2,
        [],
        [-1, -1],
    )
    assert found["text_det_params"]["limit_side_len"] == 320
    assert unfound["result"]["ocrResults"][0]["prunedResult"]["dt_polys"] == []
    assert "URLs are never fetched" in url["errorMsg"]
    assert "useDocOrientationClassify" in rotated["errorMsg"]
    assert (
        "textDetTresh"
        in gateway.http.post("/models/ocr/ocr", json=picture | {"textDetTresh": 1}).json()["errorMsg"]
    )


@pytest.mark.parametrize(
    ("keys", "fault"),
    [
        ({"template": "orc"}, "pipelines.ocr.template: unknown template 'orc'"),
        ({"min_scor": 0.5}, "did you mean 'min_score'"),
        ({"min_score": 5}, "pipelines.ocr.min_score"),
        ({}, "no list of its characters"),
    ],
)
def test_a_templates_faults_are_named(keys, fault, ocr_files, tmp_path):
    folders = {
        key: f"{ocr_files['OCR_MODELS']}/ch_PP-OCRv4_{key[:3]}_infer" for key in ("detection", "recognition")
    }
    result = run(
        "check", write_config(tmp_path, {"pipelines": {"ocr": {"template": "ocr", **folders} | keys}})
    )
    assert fault in result.stderr

"""An export of each kind, against PaddleX's own steps, and the settings that are refused."""

from itertools import permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from ruamel.yaml import YAML

from support.exports import DETECTOR, EXPORTS, LAYOUT, clas, detector, text_detector
from support.interfaces import STEPS, interface, prepared
from support.zoo import assert_same, pictures_for, reference, served
from tensorgate.runner import LoadError, Signature, TensorSpec
from tensorgate.steps import Context
from tensorgate_paddle.cuda import index_for
from tensorgate_paddle.exports.reader import read_export
from tensorgate_paddle.steps.assignment import cheapest_assignment

IMAGE = ("image", "float32", ("batch", 3, "height", "width"))


@pytest.fixture(scope="module")
def ask(paddlex_python):
    with reference(paddlex_python) as asking:
        yield asking


@pytest.mark.parametrize("name", EXPORTS)
def test_an_export_for_paddlex_is_read_as_paddlex_reads_it(name, ask, tmp_path):
    YAML().dump(EXPORTS[name], file := tmp_path / "export.yml")
    model = None
    for pixels in pictures_for(file):
        asked = ask(file, pixels)
        assert "error" not in asked, asked["error"]
        model = model or served(file, tmp_path, asked)
        assert_same(model, pixels, asked, by_paddlex=True)


def entry_for(document, folder, outputs=(("out", "float32", ("found", 6)),), file="infer_cfg.yml"):
    YAML().dump(document, folder / file)
    return read_export(folder, Signature([TensorSpec(*IMAGE)], [TensorSpec(*spec) for spec in outputs]))


def unnamed(document):
    return {key: value for key, value in document.items() if key != "Global"}


@pytest.mark.parametrize(
    ("document", "named"),
    [
        (DETECTOR | {"nms_top_k": 5}, "`nms_top_k: 5`"),
        (DETECTOR | {"mask": True}, "`mask: true` for a model that gives no masks"),
        (DETECTOR | {"arch": "FairMOT"}, "the architecture FairMOT"),
        (LAYOUT | {"Global": {"model_name": "PP-DocLayoutV3"}}, "PP-DocLayoutV3"),
        (detector("x", {"type": "Mosaic"}), "the operator Mosaic"),
        (
            detector("x", {"type": "Resize", "target_size": 9, "antialias": True}),
            "`antialias: true` in Resize",
        ),
        (detector("x", {"type": "Resize", "target_size": 9, "keep_ratio": "maybe"}), "`keep_ratio: maybe`"),
        (detector("x", {"type": "Pad", "size": "large"}), "`size: large` in Pad"),
        (clas("x", {"Topk": {"topk": 1, "temperature": 2}}), "`temperature: 2` in Topk"),
        (
            clas("x", {"Topk": {}}, {"ResizeImage": {"size": 9, "interpolation": "random"}}),
            "`interpolation: random`",
        ),
        (clas("x", {"Topk": {"class_id_map_file": "../labels.txt"}}), "not beside the model, labels.txt"),
        (text_detector("x", {}, box_type="oval"), "`box_type: oval` in PostProcess"),
        (text_detector("x", {}, name="EASTPostProcess"), "the post-processing EASTPostProcess"),
    ],
)
def test_what_is_not_understood_is_refused_by_name(document, named, tmp_path):
    with pytest.raises(LoadError) as refusal:
        entry_for(document, tmp_path)
    assert named in str(refusal.value)


# The sizes are what PaddleOCR 3.0 and PaddleDetection 2.8 make of a picture 375 high and 500 wide.
@pytest.mark.parametrize(
    ("document", "size"),
    [
        (text_detector("x", {"limit_side_len": 640}), (640, 864)),
        (text_detector("x", {"limit_side_len": 320, "limit_type": "max"}), (256, 320)),
        (text_detector("x", {"resize_long": 736}), (640, 768)),
        (text_detector("x", {"image_shape": [736, 1280], "keep_ratio": True}), (736, 992)),
        (text_detector("x", None), (736, 992)),
        (
            detector("x", {"type": "Resize", "target_size": [640, 640]}, {"type": "Pad", "size": 640}),
            (640, 640),
        ),
        (detector("x", {"type": "LetterBoxResize", "target_size": [320, 576]}), (320, 576)),
        (detector("x", {"type": "WarpAffine", "keep_res": True}), (384, 512)),
    ],
)
def test_an_export_without_a_name_is_sized_as_its_toolkit_would(document, size, tmp_path):
    entry = entry_for(unnamed(document), tmp_path)
    assert (
        prepared(interface([IMAGE], entry["inputs"]), image=np.zeros((375, 500, 3), np.uint8))["image"].shape[
            2:
        ]
        == size
    )


def test_three_classes_load_with_the_stock_top_five(tmp_path):
    scores = [("out", "float32", ("batch", 3))]
    entry = entry_for(
        unnamed(clas("x", {"Topk": {"topk": 5, "label_list": ["no", "007", "c"]}})), tmp_path, scores
    )
    model = interface([IMAGE], entry["inputs"], scores, entry["outputs"])
    assert model.finish({"out": np.float32([[0.2, 0.7, 0.1]])}, {})["label"].tolist() == [
        [b"007", b"no", b"c"]
    ]


def test_paddleocr_reverses_arabic_but_not_its_numbers():
    step = STEPS["line_text"].model_validate({"characters": list("مالس12"), "reorder": "reverse"})
    seen = np.eye(8, dtype=np.float32)[None, [5, 6, 7, 1, 2, 3, 4]]
    assert step.apply(seen, Context())["text"][0].decode() == "سلام12 "


@given(st.integers(1, 5), st.integers(0, 2), st.randoms())
def test_an_assignment_is_the_cheapest_of_all(rows, spare, random):
    costs = [[random.randint(0, 4) for _ in range(rows + spare)] for _ in range(rows)]
    totals = {
        chosen: sum(map(list.__getitem__, costs, chosen, strict=True))
        for chosen in permutations(range(rows + spare), rows)
    }
    assert totals[tuple(cheapest_assignment(costs))] == min(totals.values())


@pytest.mark.parametrize(
    ("card", "build"),
    [
        ("580.95.05, 9.0", "cu130"),
        ("580.95.05, 7.0", "cu126"),
        ("570.86.10, 12.0", "cu129"),
        ("550.54.14, 8.6", "cu126"),
        ("470.82.01, 7.5", "cu118"),
        ("No devices were found", "cu126"),
    ],
)
def test_the_gpu_build_suits_the_card_and_its_driver(card, build, tmp_path, monkeypatch):
    (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\necho '{card}'")
    (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert index_for.__wrapped__(0).endswith(f"/{build}/")

"""PaddleX's URLs for one picture, on models whose answers are known."""

import base64
import io

import numpy as np
import pytest
from PIL import Image
from pycocotools import mask as coco

from support import MODELS
from support.pictures import encoded
from support.zoo import assert_fit_paddlex_schemas

PICTURE = {"dtype": "float32", "shape": ["batch", 3, "height", "width"], "image": "rgb"}
LABELS = ["red", "green", "blue"]
CANVAS = Image.new("RGB", (64, 32), (0, 0, 0))
CANVAS.paste((255, 0, 0), (8, 4, 40, 20))
IMAGE = {"image": base64.b64encode(encoded(CANVAS)).decode()}


@pytest.fixture(scope="module")
def gateway(serve_for_module):
    def model(function, step, *others, before=()):
        outputs = {"result": {"steps": [step]}} | {name: {} for name in others}
        inputs = {"image": PICTURE | {"steps": list(before)}}
        return {"path": f"{MODELS}/for_paddlex.py:{function}", "inputs": inputs, "outputs": outputs}

    models = {
        "classes": model("scores", {"classify": {"labels": LABELS, "ids": True}}),
        "labels": model("scores", {"multi_label": {"labels": LABELS}}),
        "boxes": model("boxes", {"detections": {"labels": LABELS}}),
        "rotated": model("rotated", {"detections": {"labels": LABELS, "rotated": True}}),
        "instances": model("instances", {"detections_with_masks": {"labels": LABELS, "masks": "red"}}, "red"),
        "segments": model("classes", "class_map", before=[{"segmenter_resize": {"rule": "stretch"}}]),
    }
    return serve_for_module({"models": models})


def test_each_url_answers_in_paddlexs_schema(gateway, paddlex_python):
    exchanges = []

    def ask(module, path, **fields):
        exchanges.append((module, IMAGE | fields, reply := gateway.http.post(path, json=IMAGE | fields)))
        assert reply.status_code == 200, reply.text
        return reply.json()["result"]

    def names(result):
        return [found.get("name") or found["categoryName"] for found in next(iter(result.values()))]

    best = ask("image_classification", "/image-classification", topk=2)
    assert best["categories"] == [
        {"id": 1, "name": "green", "score": 0.6},
        {"id": 2, "name": "blue", "score": 0.3},
    ]
    assert Image.open(io.BytesIO(base64.b64decode(best["image"]))).size == (64, 32)
    for threshold, expected in (
        (None, ["green"]),
        (0.2, ["green", "blue"]),
        ({"default": 0.9, "0": 0.05}, ["red"]),
        ([0.5, 0.7, 0.2], ["blue"]),
    ):
        assert (
            names(
                ask(
                    "image_multilabel_classification", "/multilabel-image-classification", threshold=threshold
                )
            )
            == expected
        )

    (found,) = ask("object_detection", "/models/boxes/object-detection", visualize=False)["detectedObjects"]
    assert found == {"bbox": [8, 4, 40, 20], "categoryId": 0, "categoryName": "red", "score": 0.75}
    assert names(
        ask("small_object_detection", "/models/boxes/small-object-detection", threshold={"0": 0.8, "2": 0.1})
    ) == ["blue"]
    assert names(ask("object_detection", "/models/boxes/object-detection", threshold=0.99)) == []
    (found,) = ask("rotated_object_detection", "/rotated-object-detection")["detectedObjects"]
    assert found["bbox"] == [8, 4, 40, 4, 40, 20, 8, 20]

    (found,) = ask("instance_segmentation", "/instance-segmentation")["instances"]
    assert (
        coco.decode({"counts": found["mask"]["rleResult"], "size": found["mask"]["size"]}).tolist()
        == [[1] * 32] * 16
    )
    segments = ask("semantic_segmentation", "/semantic-segmentation")
    np.testing.assert_array_equal(
        np.reshape(segments["labelMap"], segments["size"]), np.asarray(CANVAS)[..., 0] // 255
    )
    coarse = ask("semantic_segmentation", "/semantic-segmentation", targetSize=[1, 1])
    assert (coarse["size"], len(set(coarse["labelMap"]))) == ([32, 64], 1)
    assert_fit_paddlex_schemas(paddlex_python, exchanges)


@pytest.mark.parametrize(
    ("path", "body", "status", "cause"),
    [
        ("/object-detection", IMAGE, 404, "several models"),
        ("/ocr", IMAGE, 404, "no loaded model"),
        ("/models/classes/object-detection", IMAGE, 422, "does not have the outputs"),
        ("/image-classification", {}, 422, "image: Field required"),
        ("/image-classification", [], 422, "the body"),
        ("/image-classification", IMAGE | {"topk": 0}, 422, "topk"),
        ("/image-classification", {"image": "HTTPS://localhost/cat.jpg"}, 422, "never fetched"),
        ("/image-classification", {"image": "/etc/passwd"}, 422, ""),
        ("/semantic-segmentation", IMAGE | {"targetSize": 10**6}, 422, "target_"),
    ],
)
def test_refusals(gateway, path, body, status, cause):
    reply = gateway.http.post(path, json=body)
    assert reply.status_code == status, reply.text
    assert cause in reply.text

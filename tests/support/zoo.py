"""Comparing the gateway's steps for an export with those of the tool that wrote it."""

import io
import json
import os
import pickle
import shutil
import subprocess
from contextlib import contextmanager

import cv2
import numpy as np
from PIL import Image
from pycocotools import mask as coco

from support import ROOT
from support.interfaces import interface, prepared
from tensorgate.runner import Signature, TensorSpec
from tensorgate_paddle.exports.reader import read_export

REFERENCE = ROOT / "tests/zoo/reference"
# With our OpenCV, since its releases differ in the last bit of a warp.
PADDLEX = (
    "paddlex==3.8.0",
    f"opencv-contrib-python=={cv2.__version__}.*",
    "pyclipper",
    "python-bidi",
    "scikit-image",
    "pypdfium2",
)
_ENVIRON = os.environ | {"PADDLE_PDX_DISABLE_MODEL_SOURCE_CHECK": "1", "PYTHONDONTWRITEBYTECODE": "1"}


@contextmanager
def reference(python):
    """Yields a function that asks an export's own tool about a picture."""
    with subprocess.Popen(
        [python, REFERENCE / "serve.py"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=_ENVIRON
    ) as process:

        def ask(file, pixels):
            pickle.dump((str(file), pixels), process.stdin, 4)
            process.stdin.flush()
            return pickle.load(process.stdout)

        yield ask


def assert_fit_paddlex_schemas(python, exchanges):
    """Each exchange is the name of a module of schemas, a request's JSON, and its reply."""
    sent = json.dumps([(module, request, reply.json()) for module, request, reply in exchanges])
    command = [python, REFERENCE / "check_schemas.py"]
    paths = subprocess.check_output(command, input=sent, text=True, env=_ENVIRON).split()
    assert all(reply.url.path.endswith(path) for (*_, reply), path in zip(exchanges, paths, strict=True))


def picture(height, width):
    rng = np.random.default_rng([height, width])
    smooth = cv2.resize(
        rng.integers(0, 216, (12, 16, 3), np.uint8), (width, height), interpolation=cv2.INTER_CUBIC
    )
    return cv2.add(smooth, rng.integers(0, 40, smooth.shape, np.uint8))


def pictures_for(file):
    text = file.read_text()
    if "ResizeImg" in text:
        return [picture(*size) for size in ((37, 311), (60, 45), (31, 1013), (20, 2400))]
    # PaddleSeg refuses a picture that is larger than its padding.
    sizes = ((375, 500), (427, 301)) if "Padding\n" in text else ((375, 500), (1203, 801), (193, 701))
    return [picture(*size) for size in (*sizes, *[(19, 25)] * ("DetResizeForTest" in text))]


def served(file, folder, asked):
    """Returns the interface for an export, whose model has the tensors that the tool was seen to use."""
    shutil.copy(file, folder / "inference.yml")
    inputs = [
        (name, "float32", ("batch", 3, "height", "width") if name == "image" else ("batch", 2))
        for name in asked["inputs"]
    ]
    outputs = [
        (f"out{at}", a.dtype.name, ("batch" if len(a) == 1 else "found", *a.shape[1:]))
        for at, a in enumerate(asked["outputs"])
    ]
    signature = Signature(*([TensorSpec(*spec) for spec in side] for side in (inputs, outputs)))
    entry = read_export(folder, signature)
    run = (
        1,
        asked["inputs"],
        {name: array for (name, *_), array in zip(outputs, asked["outputs"], strict=True)},
    )
    return interface(inputs, entry["inputs"], outputs, entry["outputs"], [run])


def answer(model, pixels, asked):
    """Returns the tensors that the model gets, and the reply for the outputs that the tool was given."""
    tensors = prepared(model, image=pixels)
    return tensors, model.finish({f"out{at}": array for at, array in enumerate(asked["outputs"])}, tensors)


def assert_same(model, pixels, asked, by_paddlex):
    tensors, reply = answer(model, pixels, asked)
    for name, expected in asked["inputs"].items():
        assert tensors[name].shape == expected.shape, name
        is_off = ~np.isclose(tensors[name], expected, rtol=1e-5, atol=2e-5)
        # A warp's matrix is computed in another way, which moves a few pixels by one level.
        is_warped = "warp" in model.inputs["image"].chain.names
        assert is_off.mean() <= 0.002 * is_warped, f"{name}: {is_off.mean():.2%} of the values differ"
        assert np.abs(tensors[name] - expected).max() < 0.02, name
    ours = {name: rows[0] if name == "mask" else plain(rows[0]) for name, rows in reply.items()}
    ours |= {name: json.loads(ours[name]) for name in ours.keys() & {"masks", "polygons"}}
    assert_same_result(ours, pixels, asked, by_paddlex)


def assert_same_result(ours, pixels, asked, by_paddlex):
    theirs = {name: plain(value) for name, value in asked["result"].items()}
    if "outlines" in theirs:
        return assert_same_outlines(ours, theirs, 0 if by_paddlex else 1)
    if "attributes" in ours:
        ours["words"] = ", ".join(ours["attributes"])
    if "mask" in ours:
        ours["mask"] = np.asarray(Image.open(io.BytesIO(ours["mask"])))
        # PaddleX leaves an anomaly map at the model's size.
        theirs["mask"] = cv2.resize(
            asked["result"]["mask"], pixels.shape[1::-1], interpolation=cv2.INTER_NEAREST
        )
        if not by_paddlex:  # Paddle and OpenCV give a pixel that is exactly between two to different sides
            return np.testing.assert_array_less((ours["mask"] != theirs["mask"]).mean(), 0.001)
    if "masks" in ours:
        ours["masks"] = list(map(coco.decode, ours["masks"]))
        assert {mask.shape for mask in ours["masks"]} == {pixels.shape[:2]}
        boxes = np.rint(ours["boxes"]).astype(int)
        ours["masks_in_boxes"] = [
            m[y1:y2, x1:x2] for m, (x1, y1, x2, y2) in zip(ours["masks"], boxes, strict=True)
        ]
    if "label" in theirs and asked["outputs"][0].shape[-1] not in (7, 8):  # those have a reading order
        scores = "score" if "score" in theirs else "prob"
        assert (np.diff(ours[scores]) <= 0).all(), "we give the best first"
        ours, theirs = (
            in_one_order({name: side[name] for name in theirs}, scores) for side in (ours, theirs)
        )
    for name, expected in theirs.items():
        if name.startswith("masks"):
            assert all(np.array_equal(*pair) for pair in zip(ours[name], expected, strict=True)), name
        elif np.array(expected).dtype.kind == "f":
            slack = 5e-3 if name in ("boxes", "keypoints") else 1e-5
            np.testing.assert_allclose(np.ravel(ours[name]), np.ravel(expected), atol=slack, err_msg=name)
        else:
            np.testing.assert_array_equal(np.ravel(ours[name]), np.ravel(expected), name)
    return None


def in_one_order(findings, scores):
    """Scores may nearly tie, so boxes are sorted by where they are."""
    keys = [np.sum(box, dtype=np.float64) for box in findings.get("boxes", findings[scores])]
    order = np.lexsort((findings[scores], np.round(keys, 1) if "boxes" in findings else keys))
    return {name: [values[at] for at in order] for name, values in findings.items()}


def assert_same_outlines(ours, theirs, slack):
    """We put them in reading order. PaddleOCR scales in float32, so it rounds some halves the other way."""
    found = ours["polygons"] if "polygons" in ours else ours["boxes"]
    assert len(found) == len(theirs["outlines"])
    for index, outline in enumerate(theirs["outlines"]):
        alike = [
            at
            for at, own in enumerate(found)
            if len(own) == len(outline) and np.abs(np.subtract(own, outline)).max() <= slack
        ]
        assert alike, f"no outline like {outline}"
        assert (
            "score" not in theirs
            or min(abs(ours["score"][at] - theirs["score"][index]) for at in alike) < 1e-6
        )


def plain(value):
    if isinstance(value, np.ndarray) and value.dtype.kind != "O":
        return value
    if isinstance(value, np.ndarray | list):
        return list(map(plain, value))
    return value.decode("utf-8", "replace") if isinstance(value, bytes) else value

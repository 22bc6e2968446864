"""Each folder of examples/, served as it is. tests/zoo has the one for OCR."""

import base64
import io
import shutil
import subprocess
import sys

import cv2
import numpy as np
import onnxruntime
import pytest
from huggingface_hub import hf_hub_download
from PIL import Image, ImageDraw
from ruamel.yaml import YAML
from tokenizers import Tokenizer

from support import ROOT
from support.gateway import plain
from support.pictures import encoded


@pytest.fixture(scope="module")
def examples(demo, tmp_path_factory):
    folder = tmp_path_factory.mktemp("copy") / "examples"
    shutil.copytree(ROOT / "examples", folder, ignore=shutil.ignore_patterns("models"))
    (folder / "models").symlink_to(demo)
    subprocess.run([sys.executable, folder / "prepare.py"], check=True)
    return folder


@pytest.fixture(scope="module")
def imagenet(serve_for_module, examples):
    return serve_for_module(examples / "imagenet/config.yaml")


def test_imagenet(imagenet, demo):
    assert (
        imagenet.predict("imagenet", content=(demo / "coffee.png").read_bytes())["label"][0][0] == "espresso"
    )


def test_imagenet_on_paddle_servings_daisy(imagenet, shared_data):
    assert (
        imagenet.predict("imagenet", content=(shared_data / "daisy.jpg").read_bytes())["label"][0][0]
        == "daisy"
    )


def test_imagenets_tensor_equals_opencv_and_numpy(serve, examples, demo, tmp_path):
    entry = YAML(typ="safe").load(examples / "imagenet/config.yaml")["models"]["imagenet"]["inputs"]["image"]
    inputs = {"x": {**entry, "dtype": "float32", "shape": ["batch", 3, 224, 224]}}
    gateway = serve({"models": {"tensor": plain("echo", inputs=inputs, outputs=None)}})
    Image.open(demo / "coffee.png").save(tmp_path / "photo.jpg")
    pixels = cv2.resize(cv2.imread(str(tmp_path / "photo.jpg")), (384, 256))[16:240, 80:304, ::-1]
    expected = ((pixels / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]).transpose(2, 0, 1)[None]
    found = gateway.only("tensor", content=(tmp_path / "photo.jpg").read_bytes())
    np.testing.assert_allclose(found, expected, atol=1e-5, rtol=0)


def test_digits_from_a_drawing_and_a_photo(serve, examples):
    drawing = Image.new("RGBA", (280, 280))
    ImageDraw.Draw(drawing).line([(70, 70), (205, 70), (125, 235)], "black", 26, "curve")
    photo = Image.new("RGB", (900, 900), (250, 246, 238))
    ImageDraw.Draw(photo).ellipse((260, 150, 640, 750), outline=(20, 20, 70), width=80)
    files = [("image", encoded(drawing)), ("image", encoded(photo, "JPEG"))]
    assert serve(examples / "digits/config.yaml").predict("digits", files=files)["digit"] == [[7], [0]]


def test_text_embeddings_equal_the_published_models(serve, examples):
    texts = ["A man is eating a piece of bread.", "今天天气很好，我们去公园吧。", "Déjà vu! " * 100]
    tokenizer = Tokenizer.from_file(hf_hub_download("Xenova/all-MiniLM-L6-v2", "tokenizer.json"))
    encodings = tokenizer.compile().encode_batch(texts)  # the file pads and cuts to 128
    ids, mask = (np.array([getattr(e, field) for e in encodings]) for field in ("ids", "attention_mask"))
    session = onnxruntime.InferenceSession(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))
    (states,) = session.run(None, {"input_ids": ids, "attention_mask": mask, "token_type_ids": ids * 0})
    sums = (states * mask[..., None]).sum(1)
    reply = serve(examples / "text/config.yaml").predict("embed", texts)
    np.testing.assert_allclose(
        reply["embedding"], sums / np.linalg.norm(sums, axis=1, keepdims=True), atol=1e-4
    )
    assert reply["truncated"] == [False, False, True]


@pytest.mark.soak
def test_ensemble(serve, examples, demo):
    gateway = serve(examples / "ensemble/config.yaml")
    files = [("image", (demo / name).read_bytes()) for name in ("coffee.png", "chelsea.png")]
    reply = gateway.post("ensemble", files=files, params={"explain": "true"}).json()
    both = [gateway.only(name, files=files) for name in ("resnet-paddle", "resnet-oneflow")]
    assert reply["outputs"]["label"] == [["espresso"], ["Egyptian cat"]]
    np.testing.assert_allclose(reply["outputs"]["prob"], np.mean(both, 0).max(1, keepdims=True), atol=1e-5)
    assert reply["normalized"] == {"image": ["decoded a 600x400 PNG file", "decoded a 451x300 PNG file"]}


def test_sketch_returns_a_picture_as_a_file_or_as_base64(serve, examples, demo):
    gateway, photo = serve(examples / "sketch/config.yaml"), (demo / "chelsea.png").read_bytes()
    reply = gateway.post("sketch", content=photo, headers={"accept": "image/png"})
    assert reply.headers["content-type"] == "image/png"
    assert base64.b64decode(gateway.predict("sketch", content=photo)["sketch"][0]["b64"]) == reply.content
    grey = np.asarray(Image.open(demo / "chelsea.png").convert("L")) / 255
    expected = (1 - 6 * np.hypot(*np.gradient(grey))).clip(0, 1) * 255
    np.testing.assert_allclose(np.asarray(Image.open(io.BytesIO(reply.content))), expected, atol=0.51)

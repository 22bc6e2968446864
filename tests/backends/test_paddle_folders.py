"""Paddle models as they are downloaded: archives, and the YAML file beside them."""

import io
import shutil
import subprocess
import tarfile
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont
from ruamel.yaml import YAML

from support import MODELS
from support.gateway import load_faults
from support.pictures import encoded
from tensorgate.locations import cache_folder

NORMALIZE = {"mean": [0.485, 0.456, 0.406], "std": [0.229, 0.224, 0.225]}
DECODE = {"DecodeImage": {"channel_first": False, "img_mode": "BGR"}}


def with_sidecar(source, folder, document, name="inference.yml"):
    shutil.copytree(source, folder)
    YAML().dump(document, folder / name)
    return folder


def operators(*entries):
    return {"transform_ops": list(entries)}


@pytest.mark.parametrize("kind", ["gztar", "tar", "zip"])
def test_an_archive_serves_under_its_name(serve, paddle_zoo, tmp_path, kind):
    archive = shutil.make_archive(tmp_path / "download", kind, paddle_zoo / "pdmodel", "linear")
    (tmp_path / "environments").symlink_to(cache_folder() / "environments")
    gateway = serve(Path(archive), env={"TENSORGATE_CACHE": str(tmp_path)})
    with np.load(paddle_zoo / "pdmodel/linear.npz") as recorded:
        np.testing.assert_allclose(gateway.only("download", recorded["x"]), recorded["out0"], rtol=1e-4)


def test_an_archive_cannot_write_outside_its_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("TENSORGATE_CACHE", str(tmp_path))
    with tarfile.open(tmp_path / "model.tar", "w") as archive:
        archive.addfile(tarfile.TarInfo("../../escaped"), io.BytesIO())
    assert "cannot unpack" in load_faults(tmp_path, {"model": tmp_path / "model.tar"})["model"]
    assert not list(tmp_path.rglob("escaped"))


def test_a_paddleclas_folder_takes_a_photo_and_gives_labels(serve, demo, tmp_path):
    steps = [{"ResizeImage": {"resize_short": 256}}, {"CropImage": {"size": 224}}]
    steps += [{"NormalizeImage": {**NORMALIZE, "scale": "1.0/255.0", "order": ""}}, {"ToCHWImage": None}]
    labels = (demo / "imagenet.txt").read_text().splitlines()
    document = {"PreProcess": operators(*steps), "PostProcess": {"Topk": {"topk": 2, "label_list": labels}}}
    gateway = serve(with_sidecar(demo / "resnet-paddle", tmp_path / "clas", document))
    assert gateway.predict("clas", content=(demo / "coffee.png").read_bytes())["label"][0][0] == "espresso"


def test_paddleocr_folders_give_boxes_and_text(serve, ocr_files, tmp_path):
    models, characters = Path(ocr_files["OCR_MODELS"]), Path(ocr_files["OCR_KEYS"]).read_text().splitlines()
    detect = {
        "PreProcess": operators(
            DECODE, {"DetResizeForTest": None}, {"NormalizeImage": {**NORMALIZE, "scale": "1./255."}}
        ),
        "PostProcess": {"name": "DBPostProcess", "thresh": 0.3, "box_thresh": 0.6, "unclip_ratio": 1.5},
    }
    read = {
        "PreProcess": operators(DECODE, {"RecResizeImg": {"image_shape": [3, 48, 320]}}, {"KeepKeys": {}}),
        "PostProcess": {"name": "CTCLabelDecode", "character_dict": characters},
    }
    det = with_sidecar(models / "ch_PP-OCRv4_det_infer", tmp_path / "det", detect)
    rec = with_sidecar(models / "ch_PP-OCRv4_rec_infer", tmp_path / "rec", read)
    gateway, page = serve({"models": {"det": det, "rec": rec}}), Image.new("RGB", (600, 300), "white")
    ImageDraw.Draw(page).text((200, 100), "No1", "black", ImageFont.load_default(48))
    ((box,),) = gateway.predict("det", content=encoded(page))["boxes"]
    assert gateway.predict("rec", content=encoded(page.crop((*box[0], *box[2]))))["text"] == ["No1"]


def test_a_paddledetection_folder_gives_boxes_on_the_original(serve, paddle_python, tmp_path):
    subprocess.run([paddle_python, MODELS / "export_detector.py", tmp_path / "export"], check=True)
    steps = [{"type": "Resize", "target_size": [64, 96], "keep_ratio": True, "interp": 1}]
    steps += [
        {"type": "NormalizeImage", "is_scale": True, "norm_type": "none"},
        {"type": "PadStride", "stride": 32},
    ]
    document = {"arch": "YOLO", "Preprocess": [*steps, {"type": "Permute"}], "label_list": ["no", "lamp"]}
    gateway = serve(with_sidecar(tmp_path / "export", tmp_path / "det", document, "infer_cfg.yml"))
    dark, lit = Image.new("RGB", (400, 200)), Image.new("RGB", (400, 200))
    lit.paste("white", (100, 50, 300, 150))
    reply = gateway.predict("det", files=[("image", encoded(dark)), ("image", encoded(lit))])
    assert reply["label"] == [[], ["lamp"]]
    np.testing.assert_allclose(reply["boxes"][1], [[100, 50, 300, 150]], atol=5)


def test_a_picture_with_no_detections_is_answered_where_onednn_fails(serve, paddle_python, tmp_path):
    subprocess.run([paddle_python, MODELS / "export_sliced_detector.py", tmp_path / "export"], check=True)
    steps = [{"type": "Resize", "target_size": [32, 32], "keep_ratio": False}]
    steps += [{"type": "NormalizeImage", "norm_type": "none"}]
    document = {"arch": "GFL", "Preprocess": steps, "label_list": ["lamp"]}
    folder = with_sidecar(tmp_path / "export", tmp_path / "det", document, "infer_cfg.yml")
    gateway = serve({"models": {"det": {"path": folder, "options": {"onednn": True}}}})
    files = [("image", encoded(Image.new("RGB", (64, 64), colour))) for colour in ("black", "white", "black")]
    assert gateway.predict("det", files=files)["boxes"] == [[], [[8, 8, 56, 56]], []]


def test_onednn_is_kept_from_the_operators_that_it_answers_wrongly(serve, paddle_zoo):
    gateway = serve({"models": {"nhwc": {"path": paddle_zoo / "pir/cnn_nhwc", "options": {"onednn": True}}}})
    with np.load(paddle_zoo / "pir/cnn_nhwc.npz") as recorded:
        np.testing.assert_allclose(gateway.only("nhwc", recorded["x"]), recorded["out0"], atol=1e-4)


def test_a_run_that_fails_inside_a_loop_leaves_nothing_for_the_next(serve, paddle_python, tmp_path):
    subprocess.run([paddle_python, MODELS / "export_loop.py", tmp_path / "loop"], check=True)
    gateway = serve(tmp_path / "loop")
    assert gateway.post("loop", [[3, 123456]]).status_code >= 400
    assert gateway.only("loop", [[1, 5]]).tolist() == [[1]]


def test_refusals_name_the_operator_the_option_or_the_device(paddle_zoo, tmp_path):
    cnn = paddle_zoo / "pir/cnn"
    models = {
        "operator": with_sidecar(cnn, tmp_path / "warp", {"Preprocess": [{"type": "Mosaic"}]}),
        "option": {"path": cnn, "options": {"switch_ir_optimm": False}},
        "value": {"path": cnn, "options": {"set_optimization_level": "high"}},
        "stale": {"path": cnn, "options": {"enable_openvino_engine": True}},
        "gpu": {"path": cnn, "device": ["gpu:98", "gpu:99"]},
        "several": paddle_zoo / "pir",
        "fine": {
            "path": cnn,
            "options": {"onednn": False, "switch_ir_optim": False, "delete_pass": ["a", "b"]},
        },
    }
    faults = load_faults(tmp_path, models)
    assert "uses the operator Mosaic" in faults.pop("operator")
    assert "did you mean 'switch_ir_optim'" in faults.pop("option")
    assert "set_optimization_level(" in faults.pop("value")
    assert "an earlier request's outputs" in faults.pop("stale")
    assert "there is no gpu:99" in faults.pop("gpu")
    assert "holds several models" in faults.pop("several")
    assert not faults

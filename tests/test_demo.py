"""The main job: one gateway, one config, and one photo through a real ResNet-18 in both frameworks."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import psutil
import pytest
from PIL import Image

from support import MODELS
from support.gateway import run

MEAN, STD = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])


@pytest.fixture(scope="module")
def gateway(serve_for_module, demo):
    return serve_for_module(None, command="demo")


def test_the_printed_requests_work_as_pasted(gateway):
    if not shutil.which("curl"):
        pytest.skip("needs curl")
    lines = re.findall(r"(?m)^  (curl .*)", gateway.log)
    house, seven, cat, same_cat, coffee = (
        json.loads(subprocess.check_output(f"{line} -s --noproxy '*'", shell=True))["outputs"]
        for line in lines
    )
    assert 20 < house["price"][0][0] < 35
    assert seven["label"] == [[7]]
    assert cat["label"][0][0] == same_cat["label"][0][0] == "Egyptian cat"
    assert coffee["label"][0][0] == "espresso"


@pytest.mark.parametrize("photo", ["chelsea.png", "coffee.png"])
def test_each_resnet_equals_its_framework_and_the_other(
    gateway, demo, paddle_python, oneflow_python, tmp_path, photo
):
    image = Image.open(demo / photo)
    width = round(image.width * 256 / image.height)
    left = (width - 224) // 2
    crop = image.resize((width, 256), Image.BILINEAR).crop((left, 16, left + 224, 240))
    np.save(tmp_path / "x.npy", ((np.float32(crop) / 255 - MEAN) / STD).transpose(2, 0, 1)[None].copy())
    replies = []
    for name, python in (("resnet-paddle", paddle_python), ("resnet-oneflow", oneflow_python)):
        subprocess.run([python, MODELS / "run_directly.py", demo, name], check=True, cwd=tmp_path)
        powers = np.exp(np.load(tmp_path / "y.npy")[0])
        replies.append(gateway.predict(name, content=(demo / photo).read_bytes()))
        np.testing.assert_allclose(replies[-1]["prob"][0], np.sort(powers / powers.sum())[:-4:-1], atol=1e-5)
    assert replies[0]["label"] == replies[1]["label"]
    np.testing.assert_allclose(replies[0]["prob"], replies[1]["prob"], atol=1e-3)


def test_the_gateway_holds_no_framework_and_under_100_mb(gateway):
    process = psutil.Process(gateway.process.pid)
    assert not re.search("libpaddle|liboneflow|cv2", Path(f"/proc/{process.pid}/maps").read_text())
    assert process.memory_info().rss < 100e6


def test_without_the_hub_the_demo_serves_the_rest_and_says_why(serve, demo, tmp_path):
    folder = shutil.copytree(
        demo, tmp_path / "demo", ignore=shutil.ignore_patterns("resnet*", "imagenet.txt")
    )
    offline = {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path / "hub")}
    gateway = serve(None, "--dir", folder, command="demo", env=offline)
    assert [facts["name"] for facts in gateway.http.get("/models").json()["models"]] == ["housing", "digits"]
    assert "resnet-paddle is left out: cannot download hf://timm" in gateway.log


def test_backends_lists_ours(paddle_python, oneflow_python):
    listed = run("backends").stdout
    for name in ("paddle", "oneflow", "python"):
        assert re.search(rf"{name} +tensorgate +yes", listed)

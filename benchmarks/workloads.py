"""The models, request bodies and right answers."""

import asyncio
import io
import json
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from tensorgate.demo.build import build_demo
from tensorgate.locations import cache_folder

FOLDER = cache_folder() / "benchmarks"
NAMES = ("housing", "digits", "photo", "tensor-json", "tensor-binary", "oneflow")

IMAGENET = {
    "image": {"color": "rgb"},
    "steps": [
        {"resize": {"shorter": 256, "filter": "opencv-bilinear"}},
        {"center_crop": 224},
        {"scale": "1/255"},
        {"normalize": {"mean": [0.485, 0.456, 0.406], "std": [0.229, 0.224, 0.225]}},
    ],
}
TOP_CLASS = {"outputs": {"scores": {"steps": ["softmax", "classify"]}}}


@dataclass
class Workload:
    name: str
    entry: dict
    """The model's entry in tensorgate's config. Peers load the same path."""
    form: str
    """How the input travels: json, npy or jpeg."""
    value: np.ndarray | bytes

    def body(self):
        if self.form == "json":
            return json.dumps({"inputs": self.value.tolist()}).encode()
        if self.form == "npy":
            np.save(file := io.BytesIO(), self.value)
            return file.getvalue()
        return self.value


def prepare(name):
    demo = cache_folder() / "demo"
    asyncio.run(build_demo(demo))
    mobilenet = FOLDER / "mobilenet"
    if not mobilenet.exists():
        subprocess.run(
            [sys.executable, Path(__file__).with_name("export_mobilenet.py"), mobilenet], check=True
        )
    rng = np.random.default_rng(0)
    if name == "housing":
        return Workload(name, {"path": demo / "housing"}, "json", rng.random((1, 13)).round(4))
    if name == "digits":
        return Workload(name, {"path": demo / "digits"}, "json", rng.random((1, 1, 28, 28)).round(4))
    if name.startswith("tensor"):
        tensor = rng.normal(size=(1, 3, 224, 224)).astype("float32")
        if name == "tensor-json":
            return Workload(name, {"path": mobilenet, **TOP_CLASS}, "json", tensor)
        return Workload(name, {"path": mobilenet, **TOP_CLASS}, "npy", tensor)
    Image.open(demo / "chelsea.png").resize((1280, 960), Image.BICUBIC).save(
        file := io.BytesIO(), "JPEG", quality=90
    )
    entry = {"path": mobilenet, "inputs": {"image": IMAGENET}, **TOP_CLASS}
    if name == "oneflow":
        image = {"dtype": "float32", "shape": ["batch", 3, 224, 224], **IMAGENET}
        entry |= {
            "path": demo / "resnet.py",
            "weights": demo / "resnet18.safetensors",
            "inputs": {"image": image},
        }
    return Workload(name, entry, "jpeg", file.getvalue())

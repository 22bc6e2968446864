import pytest

from support.gateway import plain
from tensorgate.tensors.dtypes import DTYPES


@pytest.fixture(scope="module")
def gateway(serve_for_module, demo):
    pair = {"dtype": "float32", "shape": ["batch", 2]}
    picture = {"dtype": "uint8", "shape": ["batch", "h", "w", 3], "layout": "NHWC", "image": "rgb"}
    models = {
        **{dtype: plain("echo", ["batch", "n"], dtype) for dtype in DTYPES},
        "obey": plain("obey", batch=True),
        "subtract": plain("subtract", inputs={"a": pair, "b": pair}, outputs=None),
        "pixels": plain("echo", inputs={"image": {"tensor": "x", **picture}}, outputs=None),
        "png": plain(
            "echo", inputs={"image": {"tensor": "x", **picture}}, outputs={"y": {"steps": ["picture"]}}
        ),
        "sentences": plain("echo", ["batch"], "bytes"),
        "housing": demo / "housing",
        "digits": {
            "path": demo / "digits",
            "inputs": {"image": {"image": "gray", "steps": [{"scale": "1/255"}, "invert"]}},
            "outputs": {"scores": {"steps": ["softmax", {"classify": [f"digit {n}" for n in range(10)]}]}},
        },
    }
    stages = {"first": {"model": "obey", "inputs": {"x": "x"}}}
    config = {
        "server": {
            "grpc_port": 0,
            "admin_keys": ["admin"],
            "listeners": [{"port": 0, "protocol": "grpc", "service": "obey"}],
        },
        "models": models,
        "routes": {"route": {"split": {"obey": 1}}},
        "pipelines": {"pipeline": {"inputs": ["x"], "stages": stages, "outputs": {"y": "first.y"}}},
    }
    return serve_for_module(config)

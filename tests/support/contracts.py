"""A config with one endpoint of each kind of contract."""

from support import MODELS
from support.gateway import plain

API_TOOLS = ("openapi", "schemathesis==4.32.5", "openapi-spec-validator==0.9.0")
WORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "a", "text"]


def every_contract(folder):
    (folder / "vocab.txt").write_text("\n".join(WORDS))
    pair = {"dtype": "float32", "shape": ["batch", 2]}
    pixels = {"dtype": "uint8", "shape": ["batch", 8, 8, 3], "layout": "NHWC"}
    picture = {**pixels, "image": "rgb", "steps": [{"resize": 8}]}
    text = {"dtype": "int64", "shape": ["batch", "n"], "text": folder / "vocab.txt", "feeds": {"ids": "x"}}

    def echo(x, y=None):
        return plain("echo", inputs={"x": x}, outputs=y and {"y": y})

    models = {
        "floats": plain("double"),
        "integers": echo({"dtype": "int8", "shape": ["batch", "n"], "range": [3, 9]}),
        "switches": plain("echo", [2], "bool"),
        "sentences": plain("echo", ["batch"], "bytes"),
        "sequences": echo({"dtype": "int64", "shape": ["batch", "n"], "ragged": True}),
        "large": plain("echo", ["batch", 3, 64, 64]),
        "labels": echo(pair, {"steps": [{"classify": ["left", "right"]}]}),
        "pictures": echo(picture, {"steps": ["picture"]}),
        "text": echo(text),
        "two": {"path": f"{MODELS}/plain.py:subtract", "inputs": {"a": pair, "b": pair}},
    }
    stages = {"first": {"model": "floats", "inputs": {"x": "x"}}}
    return {
        "models": models,
        "routes": {"route": {"split": {"floats": 1}}},
        "pipelines": {"pipeline": {"inputs": ["x"], "stages": stages, "outputs": {"y": "first.y"}}},
    }

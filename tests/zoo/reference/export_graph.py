"""Exports one config of a toolkit with generated weights, by that toolkit's own exporter.

Run it as `python export_graph.py CHECKOUTS/TOOLKIT CONFIG TARGET`.
"""

import os
import sys
from pathlib import Path
from unittest.mock import MagicMock, patch

import paddle
import yaml

toolkit, config, target = Path(sys.argv[1]), sys.argv[2], Path(sys.argv[3])
os.chdir(toolkit)
sys.path.insert(0, str(toolkit))
sys.modules |= dict.fromkeys(
    ["imgaug", "imgaug.augmenters", "imgaug.augmentables.lines", "imgaug.augmentables.segmaps"], MagicMock()
)
paddle.seed(0)


def detection():
    from ppdet.core.workspace import load_config
    from ppdet.engine import Trainer

    if "higherhrnet" in config:  # it multiplies by a comparison, which Paddle 3 no longer casts
        equal = paddle.pir.Value.__eq__
        patch.object(
            paddle.pir.Value,
            "__eq__",
            lambda a, b: equal(a, b).astype(a.dtype) if a.ndim == 4 else equal(a, b),
        ).start()
    settings = load_config(config)
    settings["export_with_pir"] = True
    trainer = Trainer(settings, mode="test")
    # Untrained, a head scores everything near zero. This makes it find one class.
    for name, weight in trainer.model.named_parameters():
        if name.endswith("bias") and float(weight.max()) < -2:
            weight.set_value(
                paddle.where(
                    paddle.arange(len(weight)) == 1, -2.0 if "solo" in config else 0.1, weight
                ).astype("float32")
            )
    trainer.export(str(target.parent))
    (target.parent / Path(config).stem).rename(target)


def classification():
    from ppcls.engine.engine import Engine
    from ppcls.utils.config import get_config

    classes = 80 if "COCO" in config else 26
    (labels := target.with_suffix(".txt")).write_text("".join(f"{n} class{n}\n" for n in range(classes)))
    changes = [
        "Arch.pretrained=False",
        f"Arch.class_num={classes}",
        "Global.device=cpu",
        "Global.pretrained_model=None",
    ]
    changes += [
        f"Global.save_inference_dir={target}",
        f"Global.output_dir={target}-log",
        "Global.export_for_fd=True",
    ]
    settings = get_config(config, changes)
    settings.Infer.PostProcess["class_id_map_file"] = str(labels)
    Engine(settings, mode="export").export()


def segmentation():
    from paddleseg.core.export import export

    arguments = MagicMock(
        config=config,
        model_path=None,
        save_dir=str(target),
        input_shape=None,
        output_op="argmax",
        for_fd=False,
    )
    with patch("paddleseg.utils.utils.load_pretrained_model"):
        export(arguments)


def ocr():
    from ppocr.utils.export_model import export

    settings = yaml.safe_load(Path(config).read_text())
    settings["Global"] |= {"pretrained_model": None, "checkpoints": None, "save_inference_dir": str(target)}
    settings["Architecture"]["Backbone"]["pretrained"] = False
    export(settings)


{"PaddleDetection": detection, "PaddleClas": classification, "PaddleSeg": segmentation, "PaddleOCR": ocr}[
    toolkit.name
]()

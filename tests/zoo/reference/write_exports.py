"""Writes the YAML file of each config in checkouts of Paddle's toolkits, as each one's exporter would.

It runs in the reference environment: `python write_exports.py CHECKOUTS TARGET`. Each folder in CHECKOUTS is
named as its repository. PaddleDetection's and PaddleClas's own functions write their files.
"""

import contextlib
import importlib
import io
import logging
import multiprocessing
import sys
from pathlib import Path
from unittest.mock import MagicMock, patch

import yaml

CHECKOUTS, TARGET = map(Path, sys.argv[1:3])


def detection(file, name, target):
    from ppdet.core import workspace
    from ppdet.engine import export_utils

    config = workspace.load_config(str(file))
    is_tracker = config.architecture in export_utils.MOT_ARCH
    stated = config["TestMOTReader" if is_tracker else "TestReader"].get("inputs_def", {}).get("image_shape")
    config["pdx_model_name"], config["hpi_config_path"] = name, None
    for key in {"TestDataset", "TestMOTDataset"} & config.keys():
        config[key] = MagicMock(**{"get_anno.return_value": None, "cut_height": 270})
    export_utils.get_categories = lambda *_: (None, dict(enumerate(["person", "image", "formula", "table"])))
    export_utils._dump_infer_config(config, target, [None, *(stated or [3, -1, -1])[-3:]], None, None)


def classification(file, name, target):
    from ppcls.utils import config as exporter

    config = yaml.safe_load(file.read_text())
    config["Global"] |= {"pdx_model_name": name, "hpi_config_path": None}
    if config.get("Infer"):
        (labels := TARGET / "labels.txt").write_text("".join(f"{n} class{n}\n" for n in range(26)))
        config["Infer"]["PostProcess"]["class_id_map_file"] = labels
    for options in (o for entry in config.get("Infer", {}).get("transforms", ()) for o in entry.values()):
        if isinstance((options or {}).get("scale"), float):  # the exporter takes only a fraction
            options["scale"] = f"{options['scale']}/1"
    with patch.object(exporter, "logger"):
        exporter.dump_infer_config(config, target)


def segmentation(file, name, target):
    from paddleseg.cvlibs import Config

    transforms = Config(str(file)).val_dataset_cfg["transforms"]
    deploy = {"model": "model.pdmodel", "params": "model.pdiparams", "transforms": transforms}
    deploy |= {"input_shape": [None, 3, None, None], "output_op": "argmax", "output_dtype": "int32"}
    target.write_text(yaml.dump({"Deploy": deploy} | ({"Global": {"model_name": name}} if name else {})))


def ocr(file, name, target):
    config = yaml.safe_load(file.read_text())
    closing = dict(config["PostProcess"])
    if dictionary := config["Global"].get("character_dict_path"):
        found = CHECKOUTS / "PaddleOCR" / dictionary
        # A few hundred characters are enough, and thousands are slow to parse.
        closing["character_dict"] = (
            found.read_text().splitlines()[:300] if found.is_file() else list("abc 123")
        )
    document = {
        "PreProcess": {"transform_ops": config["Eval"]["dataset"]["transforms"]},
        "PostProcess": closing,
    }
    target.write_text(yaml.dump(document | ({"Global": {"model_name": name}} if name else {})))


def export(write, file, name, target):
    """Runs in a process of its own, since PaddleDetection merges every config into one global."""
    try:
        with contextlib.redirect_stdout(io.StringIO()), patch("os._exit", side_effect=NotImplementedError):
            write(file, name, target)
    except Exception as error:
        target.unlink(missing_ok=True)
        print(f"no export of {file.relative_to(CHECKOUTS)}: {error!r}"[:200], file=sys.stderr)


WRITERS = {
    "PaddleDetection": detection,
    "PaddleClas": classification,
    "PaddleSeg": segmentation,
    "PaddleOCR": ocr,
}
sys.path[:0] = [str(CHECKOUTS / toolkit) for toolkit in WRITERS if toolkit != "PaddleOCR"]
# It draws lanes for training, and needs an older numpy.
sys.modules |= dict.fromkeys(
    ["imgaug", "imgaug.augmenters", "imgaug.augmentables.lines", "imgaug.augmentables.segmaps"], MagicMock()
)
logging.disable()
for module in ("ppdet", "ppcls.utils.config", "paddleseg.cvlibs"):
    importlib.import_module(module)
for toolkit, write in WRITERS.items():
    own = CHECKOUTS / toolkit / ("ppcls/configs" if toolkit == "PaddleClas" else "configs")
    for source, folder in (
        (toolkit, own),
        ("PaddleX", CHECKOUTS / f"PaddleX/paddlex/repo_apis/{toolkit}_api/configs"),
    ):
        (TARGET / source).mkdir(parents=True, exist_ok=True)
        jobs = [
            (
                write,
                file,
                file.stem if source == "PaddleX" else None,
                TARGET / source / "-".join(file.relative_to(folder).with_suffix(".yml").parts),
            )
            for file in sorted(folder.rglob("*.y*ml"))
            if "_base_" not in file.parts
        ]
        with multiprocessing.get_context("fork").Pool(1, maxtasksperchild=1) as pool:
            pool.starmap(export, jobs, chunksize=1 if write is detection else len(jobs))
        print(f"{source}, {toolkit}: {sum(job[-1].exists() for job in jobs)} of {len(jobs)} files export")

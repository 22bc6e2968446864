"""What each toolkit's own code makes of a picture, in the gateway's names for it.

That code comes from the checkouts in the folder that ZOO_CHECKOUTS names.
"""

import importlib.util
import os
import sys
import tempfile
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import MagicMock, patch

import cv2
import numpy as np

CHECKOUTS = Path(os.environ["ZOO_CHECKOUTS"])
sys.path[:0] = [str(CHECKOUTS / name) for name in ("PaddleDetection/deploy/python", "PaddleSeg", "PaddleOCR")]
# It draws lanes for training, and needs an older numpy.
sys.modules |= dict.fromkeys(["imgaug", "imgaug.augmenters"], MagicMock())


def answer(document, pixels, model):
    if "Preprocess" in document:
        return detection(document, pixels, model)
    if "Deploy" in document:
        return segmentation(document, pixels, model)
    return (ocr if "name" in document["PostProcess"] else classification)(document, pixels, model)


def detection(document, pixels, model):
    import infer
    import keypoint_infer
    import keypoint_postprocess

    steps = [
        getattr(keypoint_infer if "Eval" in (n := s.pop("type")) else infer, n)(**s)
        for s in document["Preprocess"]
    ]
    inputs = infer.create_inputs(*([value] for value in infer.preprocess(pixels, steps)))
    first, *others = model(inputs)
    if document["arch"] in ("HRNet", "HigherHRNet"):
        detector = SimpleNamespace(pred_config=SimpleNamespace(arch=document["arch"]), use_dark=True)
        with patch.object(keypoint_postprocess, "np", OldNumpy()):
            found = keypoint_infer.KeyPointDetector.postprocess(
                detector, inputs, {"heatmap": first, "masks": others}
            )
        return {"keypoints": found["keypoint"], "score": found["score"].ravel()}
    labels, threshold = np.array(document["label_list"]), document["draw_threshold"]
    if document["arch"] == "SOLOv2":
        # Its predictor takes the masks first, and its exporter on Paddle 3 writes them last.
        masks, _, classes, scores = (first, *others) if first.ndim == 3 else (others[2], first, *others[:2])
        kept = scores > threshold
        return {"masks": masks[kept], "label": labels[classes[kept]], "score": scores[kept]}
    kept = (first[:, 1] > threshold) & (first[:, 0] > -1)  # as its draw_box and draw_mask choose
    boxes = first[kept, 2:]
    boxes = boxes if boxes.shape[1] == 8 else boxes.clip(0, pixels.shape[1::-1] * 2)  # we cut upright ones
    found = {"boxes": boxes, "label": labels[first[kept, 0].astype(int)], "score": first[kept, 1]}
    return found | ({"masks": others[1][kept]} if document.get("mask") else {})


class OldNumpy:
    """Before 1.24, numpy made an array of lists that differ in length."""

    def __getattr__(self, name):
        return getattr(np, name)

    def array(self, value, **options):
        try:
            return np.array(value, **options)
        except ValueError:
            return value


@cache
def paddleclas(name):
    file = CHECKOUTS / f"PaddleClas/deploy/python/{name}.py"
    spec = importlib.util.spec_from_file_location(f"paddleclas.{name}", file)
    module = importlib.util.module_from_spec(spec)
    absent = SimpleNamespace(DetNormalizeImage=0, DetPadStride=0, DetPermute=0, DetResize=0)
    with patch.dict(
        sys.modules, {"paddleclas.deploy.python.det_preprocess": absent, "paddleclas.det_preprocess": absent}
    ):
        spec.loader.exec_module(module)
    return module


def classification(document, pixels, model):
    from paddle.vision import transforms

    for ((name, options),) in (entry.items() for entry in document["PreProcess"]["transform_ops"]):
        owner = transforms if name in ("ToTensor", "Normalize") else paddleclas("preprocess")
        if name != "ToCHWImage" or np.shape(pixels)[0] != 3:
            pixels = getattr(owner, name)(**options or {})(pixels)
    (scores,) = model({"image": np.array(pixels, np.float32)[None]})
    ((name, options),) = document["PostProcess"].items()
    if name == "NormalizeFeatures":
        return {"feature": scores[0] / np.linalg.norm(scores)}
    labels = options.pop("label_list")
    step = getattr(paddleclas("postprocess"), options.pop("func", name))(**options)
    step.class_id_map = labels
    (result,) = step(scores)
    if "attributes" in result:
        words = result["attributes"]
        return {"words": words if isinstance(words, str) else ", ".join(words), "output": result["output"]}
    if name == "ScoreOutput":
        return result
    return {"label": result["label_names"], "prob": result["scores"], "class_id": result["class_ids"]}


def segmentation(document, pixels, model):
    import paddle
    from paddleseg import transforms
    from paddleseg.core.infer import reverse_transform

    steps = [getattr(transforms, step.pop("type"))(**step) for step in document["Deploy"]["transforms"]]
    data = transforms.Compose(steps)({"img": pixels[..., ::-1].astype(np.float32)})
    (classes,) = model({"image": data["img"][None]})
    return {"mask": reverse_transform(paddle.to_tensor(classes[None]), data["trans_info"]).numpy()[0, 0]}


def ocr(document, pixels, model):
    from ppocr.data.imaug import create_operators, transform
    from ppocr.postprocess import build_post_process

    closing, data = document["PostProcess"], {"image": cv2.imencode(".png", pixels[..., ::-1])[1].tobytes()}
    kind = closing["name"].removeprefix("Distillation")
    for entry in document["PreProcess"]["transform_ops"]:
        if not (name := next(iter(entry))).endswith(("Encode", "KeepKeys")):
            data = transform(
                data,
                create_operators([entry], {"infer_mode": True} if "Rec" in name or "Table" in name else {}),
            )
    outputs = model({"image": data["image"][None].astype(np.float32)})
    characters = closing.pop("character_dict", None)
    # Of the dictionary's name, PaddleOCR looks only for this word.
    with tempfile.NamedTemporaryFile("w", prefix="arabic" if "arabic" in model.file.name else "") as file:
        print(*characters or (), sep="\n", file=file, flush=True)
        step = build_post_process(
            closing,
            {
                "character_dict_path": characters and file.name,
                "use_space_char": True,
                "label_list": ["0", "180"],
            },
        )
    if kind == "DBPostProcess":
        step = getattr(step, "post_process", step)
        (result,) = step({"maps": outputs[0]}, data["shape"][None])
        return {"outlines": list(map(np.array, result["points"]))}
    if kind == "TableLabelDecode":
        result = step({"loc_preds": outputs[0].copy(), "structure_probs": outputs[1]}, [data["shape"][None]])
        ((tags, score),), (boxes,) = result["structure_batch_list"], result["bbox_batch_list"]
        structure = ["<html>", "<body>", "<table>", *tags, "</table>", "</body>", "</html>"]
        return {"structure": structure, "score": score, "boxes": boxes}
    ((text, score),) = (super(type(step), step) if kind != closing["name"] else step).__call__(outputs[0])
    return (
        {"text": text, "score": score}
        if kind == "CTCLabelDecode"
        else {"label": [str(text)], "prob": [score]}
    )

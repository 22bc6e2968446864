"""The steps and labels in the YAML file that PaddleClas, PaddleDetection and PaddleOCR export."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from tensorgate.runner import LoadError, Signature

Options = Mapping[str, Any]
Steps = list[Any]

_FILES = ("inference.yml", "infer_cfg.yml", "inference.yaml")
_OPENCV_FILTERS = ("nearest", "bilinear", "bicubic", "area", "lanczos")
_FEEDS = {"im_shape": "size", "scale_factor": "scale", "im_size": "original_size"}
_IMAGENET = {"mean": [0.485, 0.456, 0.406], "std": [0.229, 0.224, 0.225]}


def read_sidecar(folder: Path, signature: Signature) -> dict[str, Any]:
    """Returns the `inputs` and `outputs` of a config entry, or nothing if the folder has no such file."""
    file = next((folder / name for name in _FILES if (folder / name).is_file()), None)
    if file is None:
        return {}
    try:
        document = YAML(typ="base").load(file.read_bytes())  # all strings: a label may be `no` or `007`
        if not {"Preprocess", "PreProcess"} & document.keys():
            return {}
        return {"inputs": {"image": _image(document, signature)}, "outputs": _outputs(document, signature)}
    except NotImplementedError as error:
        remedy = "give the model's `inputs` and `outputs` in a config instead"
        raise LoadError(f"{file} uses {error}, which is not supported; {remedy}", ["path"]) from None
    except (YAMLError, KeyError, TypeError, ValueError, AttributeError, IndexError) as error:
        raise LoadError(f"{file} is not a Paddle export's config: {error!r}", ["path"]) from None


def _image(document: Options, signature: Signature) -> dict[str, Any]:
    if "Preprocess" in document:
        operators = [(options["type"], options) for options in document["Preprocess"]]
    else:
        operators = [pair for entry in document["PreProcess"]["transform_ops"] for pair in entry.items()]
    entry: dict[str, Any] = {"image": "rgb", "steps": []}
    for name, written in operators:
        options = (
            {key: value for key, value in written.items() if value != "null"}
            if isinstance(written, dict)
            else {}
        )
        if name == "DecodeImage":
            entry["image"] = options.get("img_mode", "rgb" if _flag(options, "to_rgb", True) else "bgr")
        elif name not in _OPERATORS:
            raise NotImplementedError(f"the operator {name}")
        else:
            entry["steps"] += _OPERATORS[name](options)
    entry["feeds"] = {_FEEDS[spec.name]: spec.name for spec in signature.inputs if spec.name in _FEEDS}
    (tensor,) = (spec for spec in signature.inputs if spec.name not in _FEEDS)
    return {**entry, "tensor": tensor.name}


def _outputs(document: Options, signature: Signature) -> dict[str, Any]:
    first, *others = signature.outputs
    closing = document.get("PostProcess", {})
    if "Preprocess" in document:
        if first.shape[-1] != 6 and not isinstance(first.shape[-1], str):
            raise NotImplementedError(
                f"the architecture {document.get('arch')}, or an export without its NMS"
            )
        counts = [spec.name for spec in others if len(spec.shape) == 1 and "int" in spec.dtype]
        rescales = any(_FEEDS.get(spec.name) in ("scale", "original_size") for spec in signature.inputs)
        background = ["background"] * _flag(document, "with_background", False)
        labels = document["label_list"]
        step = {
            "boxes": {
                "labels": labels if labels[:1] == background else background + labels,
                "threshold": document.get("draw_threshold", 0.5),
                "coordinates": "original" if rescales else "tensor",
                "counts": counts[0] if counts else None,
            }
        }
    elif "Topk" in closing:
        step = {
            "classify": {"top": closing["Topk"].get("topk", 1), "labels": closing["Topk"].get("label_list")}
        }
    elif closing.get("name") == "CTCLabelDecode":
        step = {"ctc": {"characters": closing["character_dict"]}}
    elif closing.get("name") == "DBPostProcess":
        names = {
            "thresh": "threshold",
            "box_thresh": "box_threshold",
            "unclip_ratio": "unclip",
            "max_candidates": "top",
        }
        step = {"text_boxes": {ours: closing[theirs] for theirs, ours in names.items() if theirs in closing}}
    else:
        raise NotImplementedError(f"the post-processing {closing.get('name') or ', '.join(closing)}")
    return {"result": {"tensor": first.name, "steps": [step]}}


def _flag(options: Options, key: str, default: bool) -> bool:
    return str(options.get(key, default)).lower() == "true"


def _resize_image(options: Options) -> Steps:
    library = "pillow" if options.get("backend", "cv2").lower() == "pil" else "opencv"
    method = options.get("interpolation", "bilinear").lower()
    method = {"linear": "bilinear", "cubic": "bicubic"}.get(method, method)
    size = options.get("size")
    rule = (
        {"size": size[::-1] if isinstance(size, list) else size}
        if size
        else {"shorter": options["resize_short"]}
    )
    return [{"resize": {**rule, "filter": f"{library}-{method}"}}]


def _crop_image(options: Options) -> Steps:
    size = options.get("size", 224)
    return [{"center_crop": size[::-1] if isinstance(size, list) else size}]


def _normalize(options: Options) -> Steps:
    steps: Steps = [{"scale": options.get("scale", "1/255")}] if _flag(options, "is_scale", True) else []
    if options.get("norm_type", "mean_std") == "mean_std":
        steps.append({"normalize": {key: options.get(key, usual) for key, usual in _IMAGENET.items()}})
    return steps


def _resize_for_detector(options: Options) -> Steps:
    target, method = options["target_size"], f"opencv-{_OPENCV_FILTERS[int(options.get('interp', 1))]}"
    if not isinstance(target, list):  # before PaddleDetection 2.0
        longest = int(options.get("max_size", 0))
        rule = {"shorter": target, "max": longest} if longest else {"size": target}
    elif _flag(options, "keep_ratio", True):
        rule = {"shorter": min(map(int, target)), "max": max(map(int, target))}
    else:
        rule = {"size": target}
    return [{"resize": {**rule, "filter": method}}]


def _resize_for_text_detector(options: Options) -> Steps:
    if "image_shape" in options:
        return [{"resize": {"size": options["image_shape"][-2:], "filter": "opencv-bilinear"}}]
    side = options.get("limit_side_len", options.get("resize_long", 960))
    bound = {"min": side, "max": 4000} if options.get("limit_type") == "min" else {"max": side}
    return [{"resize": {**bound, "multiple": 32, "filter": "opencv-bilinear"}}]


def _resize_for_recognizer(options: Options) -> Steps:
    _, height, width = options["image_shape"]
    resize = {"height": height, "max": 3200, "round": "up", "filter": "opencv-bilinear"}
    return [
        {"resize": resize},
        {"scale": "1/255"},
        {"normalize": {"mean": 0.5, "std": 0.5}},
        {"pad": [height, width]},
    ]


_OPERATORS: dict[str, Callable[[Options], Steps]] = {
    "ResizeImage": _resize_image,
    "CropImage": _crop_image,
    "NormalizeImage": _normalize,
    "Normalize": _normalize,
    "Resize": _resize_for_detector,
    "PadStride": lambda options: [{"pad": {"multiple": max(int(options.get("stride", 0)), 1)}}],
    "Pad": lambda options: [{"pad": {"size": options["size"][-2:], "fill": options.get("fill_value", 114)}}],
    "Permute": lambda options: ["swap_channels"] * _flag(options, "to_bgr", False),
    "DetResizeForTest": _resize_for_text_detector,
    "RecResizeImg": _resize_for_recognizer,
    # The gateway transposes by itself, and the rest read training labels.
    **dict.fromkeys(
        ("ToCHWImage", "KeepKeys", "DetLabelEncode", "MultiLabelEncode", "CTCLabelEncode"), lambda _: []
    ),
}

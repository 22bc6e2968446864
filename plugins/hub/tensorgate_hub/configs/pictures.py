"""An image processor's settings, or timm's, as the steps of an image input."""

import math
from pathlib import Path
from typing import Any

from tensorgate_hub.configs.settings import Settings, unsupported
from tensorgate_hub.files import read_json

_FILTERS = {0: "nearest", 1: "lanczos", 2: "bilinear", 3: "bicubic"}
_HALVES = {"image_mean": [0.5] * 3, "image_std": [0.5] * 3}
_IMAGENET = {"image_mean": [0.485, 0.456, 0.406], "image_std": [0.229, 0.224, 0.225]}
_CLIP = {"image_mean": [0.48145466, 0.4578275, 0.40821073], "image_std": [0.26862954, 0.26130258, 0.27577711]}
_CROPPED = {"do_center_crop": True, "crop_size": 224}
# What each processor does where its file is silent.
_DEFAULTS: dict[str, dict[str, Any]] = {
    "ViT": {**_HALVES, "size": 224, "resample": 2},
    "DeiT": {**_HALVES, **_CROPPED, "size": 256, "resample": 3},
    "Beit": {**_HALVES, "size": 224, "crop_size": 224, "resample": 3},
    "Bit": {**_CLIP, **_CROPPED, "size": 224, "resample": 3},
    "CLIP": {**_CLIP, **_CROPPED, "size": 224, "resample": 3},
    "MobileNetV1": {**_HALVES, **_CROPPED, "size": 256, "resample": 2},
    "MobileNetV2": {**_HALVES, **_CROPPED, "size": 256, "resample": 2},
    "ConvNext": {**_HALVES, "size": 384, "resample": 3, "crop_pct": 224 / 256},
    "Detr": {**_IMAGENET, "size": 800, "max_size": 1333, "resample": 2},
}
# For these, one number is both sides. For the others it is the shorter.
_SQUARE = ("ViT", "DeiT", "Beit")
_BY_MODEL_TYPE = {
    **dict.fromkeys(("vit", "swin", "swinv2"), "ViT"),
    **dict.fromkeys(("resnet", "regnet", "convnext", "convnextv2", "cvt"), "ConvNext"),
    **dict.fromkeys(("detr", "table-transformer"), "Detr"),
}
_CONVNEXT_UNCROPPED = 384


def processor_steps(folder: Path) -> list[Any]:
    stated = read_json(file := folder / "preprocessor_config.json")
    if not file.is_file():
        raise unsupported(folder, "pictures with no preprocessor_config.json")
    named = stated.get("image_processor_type") or stated.get("feature_extractor_type") or ""
    kind = named.partition("ImageProcessor")[0].partition("FeatureExtractor")[0]
    model_type = read_json(folder / "config.json").get("model_type")
    if (kind := kind or _BY_MODEL_TYPE.get(model_type)) not in _DEFAULTS:
        raise unsupported(file, f"the processor {named or f'of {model_type}'}")
    with Settings(file, defaults=_DEFAULTS[kind]) as keys:
        keys.ignore("image_processor_type feature_extractor_type processor_class _valid_processor_keys")
        # These are about training labels, and about padding a batch, whose pictures run alone here.
        keys.ignore("format do_convert_annotations reduce_labels do_reduce_labels do_pad do_convert_rgb")
        keys.require("data_format", "channels_first")
        keys.require("do_resize", True)
        steps = _resizing(keys, kind)
        crop = keys.get("crop_size")
        if keys.get("do_center_crop"):
            steps.append({"center_crop": crop if isinstance(crop, int) else [crop["height"], crop["width"]]})
        factor, mean, std = keys.get("rescale_factor", "1/255"), keys.get("image_mean"), keys.get("image_std")
        steps += [{"scale": factor}] * bool(keys.get("do_rescale", True))
        return steps + [{"normalize": {"mean": mean, "std": std}}] * bool(keys.get("do_normalize", True))


def _resizing(keys: Settings, kind: str) -> list[Any]:
    if keys.get("resample") not in _FILTERS:
        raise keys.unsupported("resample")
    how = {"filter": f"pillow-{_FILTERS[keys.get('resample')]}"}
    if isinstance(size := keys.get("size"), int):
        is_square = keys.get("default_to_square", kind in _SQUARE)
        size = {"height": size, "width": size} if is_square else {"shortest_edge": size}
        size |= {"longest_edge": keys.get("max_size")} if kind == "Detr" else {}
    keys.ignore("default_to_square max_size" if kind == "Detr" else "default_to_square")
    size = {side: length for side, length in size.items() if length}
    if size.keys() == {"height", "width"} and kind != "ConvNext":
        return [{"resize": {"size": [size["height"], size["width"]], **how}}]
    if size.keys() == {"shortest_edge", "longest_edge"} and kind == "Detr":
        return [{"detr_resize": {"shorter": size["shortest_edge"], "max": size["longest_edge"], **how}}]
    if size.keys() != {"shortest_edge"} or kind == "Detr":
        raise keys.unsupported("size")
    side = size["shortest_edge"]
    if kind != "ConvNext":
        return [{"resize": {"shorter": side, "round": "down", **how}}]
    shorter = int(side / keys.get("crop_pct"))
    if side >= _CONVNEXT_UNCROPPED:
        return [{"resize": {"size": side, **how}}]
    return [{"resize": {"shorter": shorter, "round": "down", **how}}, {"center_crop": side}]


def timm_steps(folder: Path) -> list[Any]:
    with Settings(folder / "config.json", "pretrained_cfg") as keys:
        # These say how it was trained and stored. The library uses the test sizes only when it is asked to.
        keys.ignore(
            "tag custom_load fixed_input_size test_input_size test_crop_pct min_input_size num_classes "
            "pool_size first_conv classifier origin_url origin_name paper_ids paper_name license description "
            "notes url hf_hub_id hf_hub_filename architecture label_names label_descriptions label_offset"
        )
        channels, height, width = keys.get("input_size", (3, 224, 224))
        mode, share = keys.require("crop_mode", "center", "squash"), keys.get("crop_pct", 0.875)
        if channels != 3 or (height != width and mode == "center"):
            raise keys.unsupported("input_size")
        sides = [math.floor(side / share) for side in (height, width)]
        how = {"filter": f"pillow-{keys.require('interpolation', 'bicubic', *_FILTERS.values())}"}
        mean, std = keys.get("mean", _IMAGENET["image_mean"]), keys.get("std", _IMAGENET["image_std"])
    return [
        {"resize": ({"size": sides} if mode == "squash" else {"shorter": sides[0], "round": "down"}) | how},
        {"center_crop": {"size": [height, width], "round": "nearest"}},
        {"scale": "1/255"},
        {"normalize": {"mean": mean, "std": std}},
    ]

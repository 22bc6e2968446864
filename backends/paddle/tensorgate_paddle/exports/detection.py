"""PaddleDetection's exports: boxes, masks and keypoints."""

from dataclasses import replace
from typing import Any

from tensorgate_paddle.exports.keys import Export, Keys, Recipe, Unsupported, mean_and_std

_FILTERS = ("nearest", "bilinear", "bicubic", "area", "lanczos")
# These say how the model was scored, exported or is to be compiled. The last two are for a graph with no NMS.
_IRRELEVANT = (
    *("mode", "metric", "use_dynamic_shape", "min_subgraph_size", "use_python_inference"),
    *("export_onnx", "export_eb", "NMS", "fpn_stride"),
)
_OTHER_TASKS = ("JDE", "FairMOT", "DeepSORT", "ByteTrack", "CenterTrack", "CLRNet", "METRO_Body", "STGCN")


def read(export: Export) -> Recipe:
    keys, name = export.keys, export.paddlex_name
    keys.ignore(*_IRRELEVANT)
    if (architecture := keys.get("arch", "")) in _OTHER_TASKS:
        raise Unsupported(f"the architecture {architecture}")
    if name in ("PP-DocLayoutV3", "PP-DocLayoutV4"):
        raise Unsupported(f"the post-processing of {name}")
    before = [step for operator in keys.operators("Preprocess") for step in _steps(operator, bool(name))]
    if architecture not in ("HRNet", "HigherHRNet"):
        grows = any(step["warp"]["rule"] == "centernet-padded" for step in before if "warp" in step)
        recipe = _findings(export, before, architecture)
        # CenterNet's graph reads only the first picture's size.
        return replace(
            recipe, any_size=grows, one_at_a_time=recipe.one_at_a_time or architecture == "CenterNet"
        )
    keys.ignore("label_list", "draw_threshold")  # only for drawing
    if architecture == "HRNet":
        return Recipe(before, [{"keypoints": {"whole_centre": not name}}])
    if len(others := [spec.name for spec in export.signature.outputs[1:]]) != 3:
        raise Unsupported("a HigherHRNet without its tag maps")
    return Recipe(before, [{"grouped_keypoints": {"tensors": others}}], one_at_a_time=True)


def _findings(export: Export, before: list[Any], architecture: str) -> Recipe:
    keys, (first, *others) = export.keys, export.signature.outputs
    labels, background = keys.get("label_list"), ["background"] * keys.flag("with_background", False)
    options = {"labels": labels if labels[:1] == background else background + labels}
    options |= keys.renamed(threshold="draw_threshold")
    wants_masks = keys.flag("mask", False)
    if architecture == "SOLOv2":
        return _instances(export, before, options)
    if (columns := first.shape[-1]) not in (6, 7, 8, 10) and not isinstance(columns, str):
        raise Unsupported(f"the architecture {architecture}, or an export without its NMS")
    counts = [spec.name for spec in others if len(spec.shape) == 1 and "int" in spec.dtype]
    masks = [
        spec.name for spec in others[1:2] if len(spec.shape) == 3 and (wants_masks or export.paddlex_name)
    ]
    if wants_masks and not masks:
        raise Unsupported("`mask: true` for a model that gives no masks")
    rescales = any(spec.name in ("scale_factor", "im_size") for spec in export.signature.inputs)
    options |= {
        "counts": counts[0] if counts else None,
        "rotated": columns == 10 or (isinstance(columns, str) and keys.get("metric", "") == "RBOX"),
        "coordinates": "original" if rescales or any("warp" in step for step in before) else "tensor",
        **keys.renamed(
            layout_nms="layout_nms", merge="layout_merge_bboxes_mode", unclip="layout_unclip_ratio"
        ),
    }
    if isinstance(options.get("unclip"), str):
        options["unclip"] = [options["unclip"]] * 2
    if export.paddlex_name:
        options["rules"] = "doclayout-v2" if export.paddlex_name == "PP-DocLayoutV2" else "paddlex"
    if masks:  # a batch's masks are padded to one size, where the graph can join them at all
        return Recipe(before, [{"detections_with_masks": options | {"masks": masks[0]}}], one_at_a_time=True)
    return Recipe(before, [{"detections": options}], one_at_a_time=not counts and len(first.shape) == 2)


def _instances(export: Export, before: list[Any], options: dict[str, Any]) -> Recipe:
    """Reads SOLOv2, whose outputs come in another order from one release to the next."""
    outputs = export.signature.outputs
    masks = [spec for spec in outputs if len(spec.shape) == 3]
    scores = [spec for spec in outputs if len(spec.shape) == 1 and "float" in spec.dtype]
    if len(outputs) != 4 or len(masks) != 1 or len(scores) != 1:
        raise Unsupported("a SOLOv2 that does not give its masks, count, classes and scores")
    options |= {"scores": scores[0].name, "classes": outputs[outputs.index(scores[0]) - 1].name}
    return Recipe(before, [{"instances": options}], tensor=masks[0].name, one_at_a_time=True)


def _steps(operator: Keys, is_paddlex: bool) -> list[Any]:
    match operator.name:
        case "Resize":
            return [_resize(operator, is_paddlex)]
        case "NormalizeImage" | "Normalize":
            operator.ignore("is_channel_first")
            scale, normalize = [{"scale": "1/255"}] * operator.flag("is_scale", True), mean_and_std(operator)
            is_off = operator.word("norm_type", "mean_std", "none") == "none" and not is_paddlex
            return scale if is_off else [*scale, normalize]
        case "Permute":
            operator.require("channel_first", True)
            return ["swap_channels"] * operator.flag("to_bgr", False)
        case "PadStride":
            stride = operator.whole("stride", 32 if is_paddlex else 0)
            return [{"pad": {"multiple": stride}}] if stride > 0 else []
        case "Pad":
            fill = operator.get("fill_value", "127.5" if is_paddlex else "114")
            is_whole = all(
                float(value).is_integer() for value in (fill if isinstance(fill, list) else [fill])
            )
            return [{"scale": 1}] * (not is_whole) + [
                {"pad": {"size": operator.wholes("size", 2), "fill": fill}}
            ]
        case "LetterBoxResize":
            height, width = size = operator.wholes("target_size", 2)
            rescale = {"height": height, "width": width, "rule": "letterbox", "filter": "opencv-area"}
            return [{"rescale": rescale}, {"pad": {"size": size, "fill": 128, "align": "center"}}]
        case "WarpAffine":
            operator.ignore("scale", "shift", "down_ratio")  # for training, and for trackers
            rule = "centernet-padded" if operator.flag("keep_res", is_paddlex) else "centernet"
            size = [operator.whole(key, 512) for key in ("input_h", "input_w")]
            return [{"warp": {"rule": rule, "size": size, **operator.renamed(pad="pad")}}, "swap_channels"]
        case "TopDownEvalAffine":
            rule = "top-down-unbiased" if operator.flag("use_udp", False) else "top-down"
            return [{"warp": {"rule": rule, "size": operator.wholes("trainsize", 2)[::-1]}}]
        case "EvalAffine":
            operator.word("stride", "64")
            return [{"warp": {"rule": "bottom-up", "size": operator.whole("size")}}]
    raise Unsupported(f"the operator {operator.name}")


def _resize(operator: Keys, is_paddlex: bool) -> dict[str, Any]:
    number = operator.word(
        "interp", "2" if is_paddlex else "1", *"01234", "nearest", "linear", "bicubic", "area"
    )
    method = f"opencv-{_FILTERS[int(number)] if number.isdecimal() else number.replace('linear', 'bilinear')}"
    height, width = operator.wholes("target_size", 2)
    keeps_ratio = operator.flag(
        "keep_ratio", not is_paddlex and isinstance(operator.get("target_size"), list)
    )
    # Before PaddleDetection 2.0, a `max_size` kept the proportions, and `image_shape` then asked for padding.
    operator.require("use_cv2", True)
    if longest := operator.whole("max_size", 0):
        width, keeps_ratio = longest, True
    else:
        operator.ignore("image_shape")
    if not keeps_ratio:
        return {"resize": {"size": [height, width], "filter": method}}
    return {
        "rescale": {
            "height": height,
            "width": width,
            "rule": "fit" if is_paddlex else "factor",
            "filter": method,
        }
    }

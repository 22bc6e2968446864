"""PaddleClas's exports: classes, attributes and features."""

from pathlib import Path
from typing import Any

from tensorgate_paddle.exports.keys import Export, Keys, Recipe, Unsupported, mean_and_std, normalization
from tensorgate_paddle.steps.attributes import THRESHOLDS

_FILTERS = {"linear": "bilinear", "cubic": "bicubic", "lanczos4": "lanczos"}


def read(export: Export) -> Recipe:
    closing = export.keys.section("PostProcess")
    closing.ignore("SavePreLabel")
    names = [name for name in closing.names if name not in ("SavePreLabel", "main_indicator")]
    if len(names) != 1 or closing.get("main_indicator", names[0]) != names[0]:
        raise Unsupported(f"the post-processing {' with '.join(names) or 'none'}")
    recipe = _closing(closing.section(names[0]), export)
    # PaddleX resizes for a feature model in one way, whatever the file says.
    ignores_filter = bool(export.paddlex_name) and names == ["NormalizeFeatures"]
    for operator in export.keys.section("PreProcess").operators("transform_ops"):
        if operator.name == "DecodeImage":
            operator.ignore("channel_first", "to_np", "backend")
            recipe.color = operator.word(
                "img_mode", "rgb" if operator.flag("to_rgb", True) else "bgr", "rgb", "bgr"
            )
        else:
            recipe.before += _steps(operator, ignores_filter)
    return recipe


def _steps(operator: Keys, ignores_filter: bool) -> list[Any]:
    match operator.name:
        case "ResizeImage":
            operator.ignore("return_numpy")
            library = "pillow" if operator.word("backend", "cv2", "pil") == "pil" else "opencv"
            method = operator.word(
                "interpolation", "bilinear", "nearest", "bicubic", "area", "lanczos", *_FILTERS
            )
            filter = "opencv-bilinear" if ignores_filter else f"{library}-{_FILTERS.get(method, method)}"
            if (shorter := operator.whole("resize_short", 0)) > 0:
                operator.ignore("size")
                return [{"resize": {"shorter": shorter, "filter": filter}}]
            return [{"resize": {"size": operator.wholes("size", 2)[::-1], "filter": filter}}]
        case "CropImage":
            return [{"center_crop": operator.wholes("size", 2, 224)[::-1]}]
        case "NormalizeImage":
            return normalization(operator)
        case "ToTensor":
            return [{"scale": "1/255"}]
        case "Normalize":
            return [mean_and_std(operator)]
        case "ToCHWImage":
            return []
    raise Unsupported(f"the operator {operator.name}")


def _closing(options: Keys, export: Export) -> Recipe:
    name, labels = options.name, _labels(options, export.folder)
    if name == "DistillationPostProcess":  # the graph is the student alone
        options.ignore("model_name", "key")
        name = options.get("func", "Topk")
    match name:
        case "Topk":
            return Recipe([], [{"classify": {"top": options.get("topk", 1), "labels": labels, "ids": True}}])
        case "MultiLabelThreshOutput":
            own = {
                "labels": labels,
                "inclusive": not export.paddlex_name,
                **options.renamed(threshold="threshold"),
            }
            return Recipe([], [{"multi_label": own}])
        case "ThreshOutput":
            pair = [options.get("label_0", "0"), options.get("label_1", "1")]
            own = {"labels": pair if export.signature.outputs[0].shape[-1] == 2 else labels}
            own |= {
                "threshold": options.get("threshold", 0),
                **options.renamed(otherwise="default_label_index"),
            }
            return Recipe([], [{"threshold_class": own}])
        case "ScoreOutput":
            return Recipe([], [{"round": options.whole("decimal_places")}], output="scores")
        case "NormalizeFeatures":
            return Recipe([], ["l2_norm"], output="feature")
    for kind, usual in THRESHOLDS.items():
        if name == f"{kind.title()}Attribute":
            options.require("convert_cn", False)
            return Recipe(
                [], [{"attributes": {"of": kind, "thresholds": options.renamed(**{k: k for k in usual})}}]
            )
    raise Unsupported(f"the post-processing {name}")


def _labels(options: Keys, folder: Path) -> Any:
    options.ignore("delimiter")  # a file of labels shows its own
    named = options.get("class_id_map_file", None)
    if "label_list" in options or not named:
        return options.get("label_list", None)
    if not (folder / Path(named).name).is_file():
        raise Unsupported(f"a class_id_map_file that is not beside the model, {Path(named).name}")
    return Path(named).name

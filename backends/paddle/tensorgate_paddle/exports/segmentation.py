"""PaddleSeg's exports."""

from typing import Any

from tensorgate_paddle.exports.keys import Export, Keys, Recipe, Unsupported

_FILTERS = {"linear": "bilinear", "cubic": "bicubic", "lanczos4": "lanczos"}
_PADDLEX_ANOMALY_SCORE = 0.01


def read(export: Export) -> Recipe:
    deploy, is_anomaly = export.keys.section("Deploy"), export.paddlex_name == "STFPM"
    deploy.ignore("model", "params", "input_shape", "output_op", "output_dtype")  # the graph says these
    fits = bool(export.paddlex_name) and not is_anomaly
    before = [step for operator in deploy.operators("transforms") for step in _steps(operator, fits)]
    if fits and not any("segmenter_resize" in step for step in before):
        before.insert(0, {"segmenter_resize": {"height": -1, "width": -1, "multiple": 32}})
    elif not export.paddlex_name and "scale" not in before[0]:  # PaddleSeg resizes and pads floats
        before.insert(0, {"scale": 1})
    return Recipe(before, [{"class_map": {"anomaly": _PADDLEX_ANOMALY_SCORE if is_anomaly else None}}])


def _steps(operator: Keys, fits: bool) -> list[Any]:
    """`fits` says that PaddleX's defaults hold: the proportions are kept, in multiples of 32."""
    match operator.name:
        case "Normalize":
            return [
                {"scale": "1/255"},
                {"normalize": {key: operator.get(key, 0.5) for key in ("mean", "std")}},
            ]
        case "Resize":
            width, height = operator.wholes("target_size", 2, -1 if fits else 512)
            method = operator.word("interp", "linear", "nearest", "area", "bicubic", *_FILTERS)
            options = {
                "height": height,
                "width": width,
                "rule": "fit" if operator.flag("keep_ratio", fits) else "stretch",
                "multiple": operator.whole(
                    "size_divisor", 32 if fits and "size_divisor" not in operator.names else 1
                ),
                "filter": f"opencv-{_FILTERS.get(method, method)}",
            }
            return [{"segmenter_resize": options}]
        case "ResizeByLong":
            return [{"resize": {"longer": operator.whole("long_size"), "filter": "opencv-bilinear"}}]
        case "ResizeByShort":
            return [{"resize": {"shorter": operator.whole("short_size"), "filter": "opencv-bilinear"}}]
        case "Padding":
            operator.ignore("label_padding_value")
            size, fill = operator.wholes("target_size", 2)[::-1], operator.get("im_padding_value", 127.5)
            return [{"scale": 1}] * fits + [{"pad": {"size": size, "fill": fill}}]
    raise Unsupported(f"the operator {operator.name}")

"""PaddleOCR's exports: text detection, recognition and orientation, and the structure of tables."""

import string
import unicodedata
from collections import Counter
from typing import Any

from tensorgate_paddle.exports.keys import Export, Keys, Recipe, Unsupported, normalization

# PaddleX takes these models' side for a maximum, and any other's for a minimum.
_BOUNDED_ABOVE = (
    *(f"PP-OCRv{version}_{size}_det" for version in (3, 4, 5) for size in ("mobile", "server")),
    *(f"PP-OCRv6_{size}_det" for size in ("tiny", "small", "medium")),
)
_BY_BIDI = ("arabic_PP-OCRv3_mobile_rec", "arabic_PP-OCRv5_mobile_rec")
_ARABIC_LETTERS = 28
# PaddleOCR itself has no limit, but attention takes memory by the square of a line's width.
_WIDEST_LINE = 12800

# For the folders that PaddleOCR published before it wrote a YAML file into them.
TASKS = {
    "text_detection": Recipe(
        [{"text_resize": {"side": 960, "limit": "max"}}, *normalization(Keys({}))],
        [{"text_boxes": {}}],
        "bgr",
    ),
    "text_recognition": Recipe([{"text_line": {}}], [{"line_text": {}}], "bgr"),
    "textline_orientation": Recipe(
        [{"text_line": {"size": [48, 192], "max_width": 192}}],
        [{"classify": {"labels": ["0", "180"], "ids": True}}],
        "bgr",
    ),
}


def read(export: Export) -> Recipe:
    closing = export.keys.section("PostProcess")
    kind = closing.get("name")
    if kind in ("DistillationDBPostProcess", "DistillationCTCLabelDecode"):  # each graph is one of the models
        closing.ignore("model_name", "key", "multi_head")
        kind = kind.removeprefix("Distillation")
    operators = list(export.keys.section("PreProcess").operators("transform_ops"))
    match kind:
        case "DBPostProcess":
            recipe = Recipe([], [{"text_boxes": _text_boxes(closing)}])
        case "CTCLabelDecode":
            recipe = Recipe([], [{"line_text": _line_text(closing, export.paddlex_name)}])
        case "ClsPostProcess":
            closing.ignore("key")
            recipe = Recipe(
                [], [{"classify": {"labels": closing.get("label_list", ["0", "180"]), "ids": True}}]
            )
        case "TableLabelDecode":
            recipe = _table(closing, {operator.name: operator for operator in operators}, export)
        case _:
            raise Unsupported(f"the post-processing {kind}")
    for operator in operators:
        if operator.name == "DecodeImage":
            operator.require("channel_first", False)
            operator.require("ignore_orientation", False)
            recipe.color = operator.word("img_mode", "rgb", "bgr", "gray")
        elif operator.name.endswith("Encode") or operator.name in ("KeepKeys", "ToCHWImage"):
            operator.ignore_all()  # these prepare training labels
        else:
            recipe.before += _steps(operator, export)
    return recipe


def _steps(operator: Keys, export: Export) -> list[Any]:
    match operator.name:
        case "NormalizeImage":
            return normalization(operator)
        case "DetResizeForTest":
            return [{"text_resize": _text_resize(operator, export.paddlex_name)}]
        case "RecResizeImg" | "SVTRRecResizeImg" | "ClsResizeImg":
            return [{"text_line": _text_line(operator, export)}]
        case "ResizeTableImage":
            operator.ignore("resize_bboxes", "infer_mode")
            longer = operator.whole("max_len", 488)
            if export.paddlex_name:
                return [{"resize": {"longer": longer, "filter": "opencv-bilinear"}}]
            return [{"rescale": {"height": longer, "width": longer, "rule": "truncate"}}]
        case "PaddingTableImage":
            return [{"pad": operator.wholes("size", 2)}]
    raise Unsupported(f"the operator {operator.name}")


def _text_resize(operator: Keys, name: str | None) -> dict[str, Any]:
    operator.ignore("keep_ratio", "limit_type", "limit_side_len", "resize_long")  # the first rule given wins
    options = operator.renamed(max_side="max_side_limit")
    if "image_shape" in operator:
        return options | {
            "size": operator.get("image_shape")[-2:],
            **operator.renamed(keep_ratio="keep_ratio"),
        }
    if name:
        side, limit = (960, "max") if name in _BOUNDED_ABOVE else (736, "min")
        return options | {"side": operator.get("resize_long", side), "limit": limit}
    if "limit_side_len" in operator:
        limit = operator.word("limit_type", "min", "max", "resize_long")
        return options | {"side": operator.get("limit_side_len"), "limit": limit}
    if "resize_long" in operator:
        return options | {"side": operator.get("resize_long"), "limit": "resize_long_128"}
    return options


def _text_line(operator: Keys, export: Export) -> dict[str, Any]:
    channels, height, width = operator.wholes("image_shape", 3)
    if channels != 3:
        raise operator.unsupported("image_shape")
    operator.ignore("infer_mode", "eval_mode", "character_dict_path", "padding")
    has_no_dictionary = "character_dict_path" in operator.names and "character_dict_path" not in operator
    grows = operator.name == "RecResizeImg" and (export.paddlex_name or not has_no_dictionary)
    if not grows:
        return {"size": [height, width], "max_width": width, "stretch": not operator.flag("padding", True)}
    if isinstance(fixed := export.signature.inputs[0].shape[-1], int):
        return {"size": [height, fixed], "max_width": fixed}
    return {"size": [height, width]} | ({} if export.paddlex_name else {"max_width": _WIDEST_LINE})


def _text_boxes(closing: Keys) -> dict[str, Any]:
    closing.ignore("character_dict")
    closing.word("det_box_type", "quad")
    is_distilled = closing.get("name") != "DBPostProcess"
    return {
        "unclip": closing.get("unclip_ratio", 1.5 if is_distilled else 2),
        "polygons": closing.word("box_type", "quad", "poly") == "poly",
        "score_mode": closing.word("score_mode", "fast", "slow"),
        **closing.renamed(
            threshold="thresh", box_threshold="box_thresh", top="max_candidates", dilate="use_dilation"
        ),
    }


def _line_text(closing: Keys, name: str | None) -> dict[str, Any]:
    closing.ignore("use_space_char")  # the number of classes shows it
    characters = closing.get("character_dict", list(string.digits + string.ascii_lowercase))
    if name:
        return {"characters": characters, "reorder": "bidi" if name in _BY_BIDI else None}
    # PaddleOCR goes by the name of the dictionary's file, which the export does not keep.
    scripts = Counter(unicodedata.name(c, "").partition(" ")[0] for c in characters if len(c) == 1)
    is_arabic = scripts["ARABIC"] >= _ARABIC_LETTERS and not scripts.keys() & {"SYRIAC", "SAMARITAN", "CJK"}
    return {"characters": characters, "reorder": "reverse" if is_arabic else None}


def _table(closing: Keys, operators: dict[str, Keys], export: Export) -> Recipe:
    tags, merges = closing.get("character_dict"), closing.flag("merge_no_span_structure", False)
    if export.paddlex_name:
        merges = operators["TableLabelEncode"].flag("merge_no_span_structure", True)
    if merges:
        tags = [tag for tag in tags if tag != "<td>"] + ["<td></td>"] * ("<td></td>" not in tags)
    *cells, scores = export.signature.outputs
    if cells and cells[0].shape[-1] == len(tags) + 2:
        cells, scores = [scores], cells[0]
    options = {"tags": tags, "cells": cells[0].name if cells else None, "whole": bool(export.paddlex_name)}
    if export.paddlex_name == "SLANet":
        options["relative_to"] = "picture"
    elif not export.paddlex_name:
        padded = max(operators["PaddingTableImage"].wholes("size", 2))
        options["relative_to"] = padded / operators["ResizeTableImage"].whole("max_len")
    return Recipe([], [{"table_structure": options}], tensor=scores.name)

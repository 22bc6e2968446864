"""PaddleX's `/ocr`."""

import base64
from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
from pydantic.alias_generators import to_camel

from tensorgate.plugin import Call, count_pages, read_pages
from tensorgate.runner import BadInput, Tensors, TensorSpec
from tensorgate_paddle.paddlex_api.base import Fields, PaddleXApi
from tensorgate_paddle.paddlex_api.drawing import as_jpeg, outlined

# Each drawn page stays in the reply as two JPEG files. PaddleX itself reads ten pages by default.
MAX_DRAWN_PAGES = 100

_DETECTION = {
    "limit_side_len": "side",
    "limit_type": "limit",
    "thresh": "threshold",
    "max_side_limit": "max_side",
    "box_thresh": "box_threshold",
    "unclip_ratio": "unclip",
}
_PARAMETERS = {f"text_det_{theirs}": ours for theirs, ours in _DETECTION.items()} | {
    "text_rec_score_thresh": "min_score",
    "use_textline_orientation": "orientation",
}


class _Request(Fields):
    file: str
    file_type: Literal[0, 1] | None = None
    use_doc_orientation_classify: bool | None = None
    use_doc_unwarping: bool | None = None
    use_textline_orientation: bool | None = None
    text_det_limit_side_len: int | None = None
    text_det_limit_type: str | None = None
    text_det_thresh: float | None = None
    text_det_box_thresh: float | None = None
    text_det_unclip_ratio: float | None = None
    text_rec_score_thresh: float | None = None
    return_word_box: bool | None = None


class Ocr(PaddleXApi):
    path = "/ocr"
    fields = _Request
    file_key = "file"
    outputs = ("text", "score", "boxes", "input_index", "detected", "detected_input_index", "size")

    def call(self, file: str, extras: dict[str, Any], parameters: Mapping[str, TensorSpec]) -> Call:
        asked, can_turn = extras["asked"], "orientation" in parameters
        lacking = ["use_doc_orientation_classify", "use_doc_unwarping", "return_word_box"]
        for key in lacking + ["use_textline_orientation"] * (not can_turn):
            if asked.pop(key, False):
                raise BadInput(f"{to_camel(key)}: this pipeline does not do that")
        pages = count_pages(file)
        if extras["file"] and pages > MAX_DRAWN_PAGES:
            raise BadInput(
                f'at most {MAX_DRAWN_PAGES} pages are drawn; send "visualize": false for these {pages}'
            )
        # PaddleX takes a detector's setting of 0 for its default.
        own = {
            ours: asked[key]
            for key, ours in _PARAMETERS.items()
            if key in asked and (asked[key] or "_det_" not in key)
        }
        extras["settings"] = {name: spec.default for name, spec in parameters.items()} | own
        is_pdf = file.startswith(base64.b64encode(b"%PDF-1").decode()[:6]) or asked.get("file_type") == 0
        extras["type"] = "pdf" if is_pdf else "tiff" if pages > 1 else "image"
        return Call(file, [*self.outputs, *["angles"] * can_turn], own, extras)

    def result(self, extras: dict[str, Any], outputs: Tensors) -> dict[str, Any]:
        sizes = [{"width": width, "height": height} for height, width in outputs["size"].tolist()]
        pages = [{"prunedResult": _page(extras["settings"], outputs, index)} for index in range(len(sizes))]
        for page, pixels in zip(pages, read_pages(extras["file"]) if extras["file"] else (), strict=False):
            drawn = outlined(pixels, page["prunedResult"]["rec_polys"])
            page |= {"ocrImage": as_jpeg(drawn), "inputImage": as_jpeg(pixels)}
        info = sizes[0] if extras["type"] == "image" else {"numPages": len(sizes), "pages": sizes}
        return {"ocrResults": pages, "dataInfo": {**info, "type": extras["type"]}}


def _page(settings: dict[str, Any], outputs: Tensors, index: int) -> Any:
    read, found = (
        slice(*np.searchsorted(outputs[key], [index, index + 1]))
        for key in ("input_index", "detected_input_index")
    )
    detected, corners = outputs["detected"][found].astype(np.int32), outputs["boxes"][read].astype(np.int32)
    angles = outputs["angles"][found] if "angles" in outputs else [-1] * len(detected)
    return {
        "model_settings": {
            "use_doc_preprocessor": False,
            "use_textline_orientation": settings.get("orientation", False),
        },
        "dt_polys": detected,
        "text_det_params": {theirs: settings.get(ours) for theirs, ours in _DETECTION.items()},
        "text_type": "general",
        **({"textline_orientation_angles": angles} if len(detected) else {}),
        "text_rec_score_thresh": settings.get("min_score"),
        "return_word_box": False,
        "rec_texts": [text.decode() for text in outputs["text"][read]],
        "rec_scores": outputs["score"][read],
        "rec_polys": corners,
        "rec_boxes": np.hstack([corners.min(1), corners.max(1)]),
    }

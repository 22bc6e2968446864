"""A few lines of config that stand for the whole OCR pipeline."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field

from tensorgate.plugin import PipelineTemplate
from tensorgate.steps import Count, Number

Model = str | dict[str, Any]
Share = Annotated[Number, Field(ge=0, le=1)]

_LINES = Path(__file__).with_name("lines.py")
_CORNERS = {"dtype": "float32", "shape": ["batch", 4, 2]}
_LINE = {"dtype": "uint8", "shape": ["batch", "height", "width", 3]}


class OcrTemplate(PipelineTemplate):
    """Reads the text on pictures and documents with PaddleOCR's models. The defaults are PaddleX's."""

    detection: Model
    """The text detector's folder, or a whole model entry."""
    recognition: Model
    """The recognizer's, likewise."""
    orientation: Model | None = None
    """That of a classifier that tells which lines are upside down."""
    characters: str | None = None
    """The recognizer's dictionary, where its folder has no YAML file that lists it."""
    min_score: Share = 0
    """Lines that are read with less confidence are dropped."""
    orientation_score: Share = 0
    """A line is turned only where the classifier is surer than this."""
    side: Count = 64
    """The length that `limit` is about."""
    limit: Literal["min", "max", "resize_long"] = "min"
    """For the detector, a page's shorter side is at least that, its longer at most that, or exactly that."""
    max_side: Count = 4000
    """The detector sees no longer side than this."""
    threshold: Share = 0.3
    """Pixels that score above this are text."""
    box_threshold: Share = 0.6
    """Regions with a lower mean score are dropped."""
    unclip: Number = 1.5
    """How far a line's box reaches beyond its core."""
    dilate: bool | None = None
    """Whether the pixels of text first grow by one; by default, as the detector's folder says."""

    def models(self, name: str) -> dict[str, Any]:
        sizes = self.model_dump(include={"side", "limit", "max_side"})
        boxes = self.model_dump(include={"threshold", "box_threshold", "unclip", "dilate"}, exclude_none=True)
        reading = {"line_text": {"characters": self.characters}} if self.characters else {}
        finding = {"text_resize": sizes, "text_boxes": boxes | {"order": "paddleocr"}}
        models = {
            f"{name}-det": _entry(self.detection, "text_detection", finding),
            # With few widths, lines share batches. PaddleX pads them too, to the widest of each six.
            f"{name}-rec": _entry(
                self.recognition, "text_recognition", {"text_line": {"multiple": 80}, **reading}
            ),
        }
        if self.orientation:
            models[f"{name}-cls"] = _entry(self.orientation, "textline_orientation", {"classify": {"top": 1}})
        return models

    def helpers(self, name: str) -> dict[str, Any]:
        read: dict[str, Any] = {
            "text": {"dtype": "bytes", "shape": ["batch"]},
            "score": {"dtype": "float32", "shape": ["batch"]},
        }
        read["boxes"] = _CORNERS
        crop = {
            "inputs": {
                "image": {**_LINE, "layout": "NHWC", "image": "rgb"},
                "boxes": {"dtype": "float32", "shape": ["batch", "count", 4, 2], "ragged": True},
            },
            "outputs": {
                "lines": {"dtype": "uint8", "shape": ["lines", "line_height", "line_width", 3]},
                "boxes": {**_CORNERS, "shape": ["lines", 4, 2]},
                "size": {"dtype": "int64", "shape": ["batch", 2]},
            },
        }
        keep = {
            "inputs": {**read, "min_score": {"default": float(self.min_score), "range": [0, 1]}},
            "outputs": {key: {**spec, "shape": ["kept", *spec["shape"][1:]]} for key, spec in read.items()},
        }
        turn = {
            "options": {"least": self.orientation_score},
            "inputs": {
                "lines": {**_LINE, "ragged": True},
                "classes": {"dtype": "int64", "shape": ["batch", 1]},
                "probs": {"dtype": "float32", "shape": ["batch", 1]},
                "orientation": {"default": True},
            },
            "outputs": {"lines": _LINE, "angles": {"dtype": "int64", "shape": ["batch"]}},
        }
        entries: dict[str, Any] = {"crop": crop, "keep": keep} | ({"turn": turn} if self.orientation else {})
        return {f"{name}-{key}": {"path": f"{_LINES}:{key}", **entry} for key, entry in entries.items()}

    def pipeline(self, name: str) -> dict[str, Any]:
        stages = {"det": {"image": "image"}, "crop": {"image": "image", "boxes": "det.boxes"}}
        extras = {"detected": "crop.boxes", "size": "crop.size"}
        if self.orientation:
            stages["cls"] = {"image": "crop.lines"}
            stages["turn"] = {"lines": "crop.lines", "classes": "cls.class_id", "probs": "cls.prob"}
            extras["angles"] = "turn.angles"
        stages["rec"] = {"image": "turn.lines" if self.orientation else "crop.lines"}
        stages["keep"] = {"text": "rec.text", "score": "rec.score", "boxes": "crop.boxes"}
        return {
            "inputs": ["image"],
            "stages": {
                stage: {"model": f"{name}-{stage}", "inputs": inputs} for stage, inputs in stages.items()
            },
            "outputs": {key: f"keep.{key}" for key in ("text", "score", "boxes")} | extras,
            "on_request": list(extras),
        }


def _entry(model: Model, task: str, steps: dict[str, Any]) -> dict[str, Any]:
    """Completes a model's entry. What the user wrote into it wins."""
    entry: dict[str, Any] = {"path": model} if isinstance(model, str) else model
    options, own = entry.get("options", {}), entry.get("step_options", {})
    if "inputs" in entry or not all(
        isinstance(part, dict) for part in (options, own, *(own.values() if isinstance(own, dict) else ()))
    ):
        return entry
    merged = {step: steps.get(step, {}) | own.get(step, {}) for step in steps | own}
    return entry | {"options": {"task": task} | options, "step_options": merged}

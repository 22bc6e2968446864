"""PaddleX's URLs for one picture: classification, detection and segmentation."""

import io
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from pydantic import Field

from tensorgate.plugin import Call, count_pages, read_pages
from tensorgate.runner import Array, BadInput, Tensors, TensorSpec, from_json_rows
from tensorgate_paddle.paddlex_api.base import Fields, PaddleXApi
from tensorgate_paddle.paddlex_api.drawing import as_jpeg, outlined, tinted
from tensorgate_paddle.steps.masks import encoded

_USUAL_THRESHOLD = 0.5


class _Picture(Fields):
    image: str


class _TopK(_Picture):
    topk: Annotated[int, Field(gt=0)] | None = None


class _ByLabel(_Picture):
    threshold: (
        float | dict[Literal["default"] | int, float] | Annotated[list[float], Field(min_length=1)] | None
    ) = None


class _ByCategory(_Picture):
    threshold: float | dict[int, float] | None = None


class _Sized(_Picture):
    target_size: int | tuple[int, int] | None = None


class _PictureApi(PaddleXApi):
    def call(self, file: str, extras: dict[str, Any], parameters: Mapping[str, TensorSpec]) -> Call:
        if (pages := count_pages(file)) > 1:
            raise BadInput(f"image: this URL takes one picture, and the file has {pages} pages")
        return Call(file, self.outputs, self.parameters(extras["asked"]), extras)

    def parameters(self, asked: dict[str, Any]) -> dict[str, Any]:
        """Asks for all that passes the lowest threshold. `findings` then holds each class to its own."""
        if "threshold" not in asked:
            return {}
        usual, by_class = _thresholds(asked)
        return {"threshold": min([usual, *by_class.values()])}

    def findings(
        self, asked: dict[str, Any], outputs: Tensors, scores: str
    ) -> list[tuple[int, int, str, float]]:
        """Lists the place, class, label and score of each."""
        (usual, by_class), rows = (
            _thresholds(asked),
            (outputs[name][0] for name in ("class_id", "label", scores)),
        )
        return [
            (at, int(number), label.decode() if isinstance(label, bytes) else str(label), float(score))
            for at, (number, label, score) in enumerate(zip(*rows, strict=True))
            if not isinstance(asked.get("threshold"), dict | list) or score > by_class.get(number, usual)
        ]


def _thresholds(asked: dict[str, Any]) -> tuple[float, dict[int, float]]:
    given = asked.get("threshold", 0)
    if isinstance(given, list):
        return 1, dict(enumerate(given))
    if isinstance(given, dict):
        return given.get("default", _USUAL_THRESHOLD), {
            int(key): given[key] for key in given.keys() - {"default"}
        }
    return given, {}


def _picture(extras: dict[str, Any]) -> Array:
    return next(read_pages(extras["file"]))


class Classification(_PictureApi):
    path = "/image-classification"
    fields: ClassVar[type[Fields]] = _TopK
    outputs = ("label", "prob", "class_id")

    def serves(self, outputs: Mapping[str, TensorSpec]) -> bool:
        return super().serves(outputs) and bool(outputs["prob"].ragged) == (self.fields is _ByLabel)

    def parameters(self, asked: dict[str, Any]) -> dict[str, Any]:
        return {"top": asked["topk"]} if "topk" in asked else super().parameters(asked)

    def result(self, extras: dict[str, Any], outputs: Tensors) -> dict[str, Any]:
        found = self.findings(extras["asked"], outputs, "prob")
        result: dict[str, Any] = {
            "categories": [{"id": n, "name": name, "score": round(p, 5)} for _, n, name, p in found]
        }
        if extras["file"]:
            pixels, caption = (
                _picture(extras),
                ", ".join(f"{name} {prob:.2f}" for _, _, name, prob in found[:3]),
            )
            result["image"] = as_jpeg(
                outlined(pixels, [np.array([0, 0, *pixels.shape[1::-1]])], (), [caption])
            )
        return result


class MultiLabelClassification(Classification):
    path = "/multilabel-image-classification"
    fields = _ByLabel


class Detection(_PictureApi):
    path = "/object-detection"
    fields = _ByCategory
    outputs: ClassVar[tuple[str, ...]] = ("boxes", "label", "score", "class_id")
    last_axis = 4

    def serves(self, outputs: Mapping[str, TensorSpec]) -> bool:
        return super().serves(outputs) and outputs["boxes"].shape[-1] == self.last_axis

    def result(self, extras: dict[str, Any], outputs: Tensors) -> dict[str, Any]:
        found, boxes = self.findings(extras["asked"], outputs, "score"), outputs["boxes"][0]
        listed: list[dict[str, Any]] = [
            {"bbox": boxes[at].ravel().tolist(), "categoryId": number, "categoryName": name, "score": score}
            for at, number, name, score in found
        ]
        pixels = _picture(extras) if extras["file"] else None
        if has_masks := "masks" in outputs:
            masks = from_json_rows(outputs["masks"])[0]
            pixels = _add_masks(listed, [masks[at] for at, *_ in found], pixels)
        result: dict[str, Any] = {"instances" if has_masks else "detectedObjects": listed}
        if pixels is not None:
            places, classes = [at for at, *_ in found], [number for _, number, *_ in found]
            captions = [f"{name} {score:.2f}" for _, _, name, score in found]
            result["image"] = as_jpeg(outlined(pixels, boxes[places], classes, captions))
        return result


def _add_masks(listed: list[dict[str, Any]], masks: list[Any], pixels: Array | None) -> Array | None:
    """Gives each instance the part of its mask that is inside its box, and returns the tinted picture."""
    from pycocotools.mask import decode

    classes = np.zeros(pixels.shape[:2], np.uint8) if pixels is not None else None
    for index, (instance, mask) in enumerate(zip(listed, masks, strict=True)):
        left, top, right, bottom = map(round, instance["bbox"])
        inside = decode(mask)[top:bottom, left:right]
        instance["mask"] = {"rleResult": encoded(inside)["counts"], "size": inside.shape}
        if classes is not None:
            classes[top:bottom, left:right][inside > 0] = index % 255 + 1
    return None if pixels is None or classes is None else tinted(pixels, classes)


class SmallObjectDetection(Detection):
    path = "/small-object-detection"


class RotatedDetection(Detection):
    path = "/rotated-object-detection"
    last_axis = 2


class InstanceSegmentation(Detection):
    path = "/instance-segmentation"
    outputs = (*Detection.outputs, "masks")


class SemanticSegmentation(_PictureApi):
    path = "/semantic-segmentation"
    fields = _Sized
    outputs = ("mask",)

    def parameters(self, asked: dict[str, Any]) -> dict[str, Any]:
        if (size := asked.get("target_size")) is None:
            return {}
        return dict(
            zip(
                ("target_width", "target_height"), size if isinstance(size, list) else [size] * 2, strict=True
            )
        )

    def result(self, extras: dict[str, Any], outputs: Tensors) -> dict[str, Any]:
        from PIL import Image

        classes = np.asarray(Image.open(io.BytesIO(outputs["mask"][0])))
        result = {"labelMap": classes.ravel(), "size": classes.shape}
        return result | ({"image": as_jpeg(tinted(_picture(extras), classes))} if extras["file"] else {})

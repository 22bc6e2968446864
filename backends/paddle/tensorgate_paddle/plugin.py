"""The gateway half."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from tensorgate.plugin import (
    Backend,
    Converter,
    JsonApi,
    ModelSource,
    PipelineTemplate,
    Requirements,
    Signature,
    Step,
    hookimpl,
)
from tensorgate_paddle.cuda import index_for
from tensorgate_paddle.exports.reader import read_export
from tensorgate_paddle.files import files_beside, find_programs
from tensorgate_paddle.ocr.template import OcrTemplate
from tensorgate_paddle.paddlex_api import ocr, pictures
from tensorgate_paddle.steps import (
    attributes,
    classes,
    detections,
    keypoints,
    line_text,
    masks,
    resizing,
    tables,
    text_boxes,
    text_inputs,
)

_STEPS: dict[str, type[Step]] = {
    "rescale": resizing.Rescale,
    "segmenter_resize": resizing.SegmenterResize,
    "warp": resizing.Warp,
    "text_resize": text_inputs.TextResize,
    "text_line": text_inputs.TextLine,
    "text_boxes": text_boxes.TextBoxes,
    "line_text": line_text.LineText,
    "table_structure": tables.TableStructure,
    "detections": detections.Detections,
    "detections_with_masks": detections.DetectionsWithMasks,
    "instances": detections.Instances,
    "class_map": masks.ClassMap,
    "keypoints": keypoints.Keypoints,
    "grouped_keypoints": keypoints.GroupedKeypoints,
    "multi_label": classes.MultiLabel,
    "threshold_class": classes.ThresholdClass,
    "round": classes.Round,
    "attributes": attributes.Attributes,
}
_APIS = (
    ocr.Ocr,
    pictures.Classification,
    pictures.MultiLabelClassification,
    pictures.Detection,
    pictures.SmallObjectDetection,
    pictures.RotatedDetection,
    pictures.InstanceSegmentation,
    pictures.SemanticSegmentation,
)


class PaddleBackend(Backend):
    name = "paddle"
    runner = "tensorgate_paddle.runner:PaddleRunner"
    requirements = Requirements(
        ("paddlepaddle>=3.3,<3.4", "setuptools", "safetensors"), python=">=3.10,<3.14"
    )
    # Intel's OpenMP otherwise spins for 200 ms after each run, on cores that the gateway needs.
    environ = {"KMP_BLOCKTIME": "1"}
    runs_on_gpus = True
    converters = (
        Converter("pdmodel", "tensorgate_paddle.conversion:to_pdmodel"),
        Converter(
            "onnx",
            "tensorgate_paddle.conversion:to_onnx",
            ("paddle2onnx==2.1.0", "packaging"),
            python="<3.13",
        ),
    )

    def requirements_for(self, source: ModelSource) -> Requirements:
        if source.gpu is None:
            return self.requirements
        packages = tuple(
            name.replace("paddlepaddle", "paddlepaddle-gpu") for name in self.requirements.packages
        )
        return replace(self.requirements, packages=packages, uv_options=("--index", index_for(source.gpu)))

    def files(self, source: ModelSource) -> list[Path]:
        programs = find_programs(source.path)
        return (
            source.files()
            if source.path.is_dir() or not programs
            else [*source.files(), *files_beside(programs[0])]
        )

    def suggest_config(self, source: ModelSource, signature: Signature) -> dict[str, Any]:
        folder = source.path if source.path.is_dir() else source.path.parent
        return read_export(folder, signature, source.options.get("task"))

    def companions(self, file: Path) -> list[str]:
        return [file.with_suffix(".pdiparams").name] if file.suffix in (".json", ".pdmodel") else []

    def recognize(self, path: Path) -> int:
        return 10 if find_programs(path) else 0


@hookimpl
def register_backends(register: Callable[[Backend], None]) -> None:
    register(PaddleBackend())


@hookimpl
def register_steps(register: Callable[[str, type[Step]], None]) -> None:
    for name, step in _STEPS.items():
        register(name, step)


@hookimpl
def register_templates(register: Callable[[str, type[PipelineTemplate]], None]) -> None:
    register("ocr", OcrTemplate)


@hookimpl
def register_apis(register: Callable[[type[JsonApi]], None]) -> None:
    for api in _APIS:
        register(api)

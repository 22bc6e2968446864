"""Finding an export's file, and the toolkit that wrote it."""

from collections.abc import Callable
from copy import deepcopy
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from tensorgate.runner import LoadError, Signature, suggest
from tensorgate_paddle.exports import classification, detection, ocr, segmentation
from tensorgate_paddle.exports.keys import Export, Keys, Recipe, Unsupported

_FILES = ("inference.yml", "infer_cfg.yml", "inference.yaml", "deploy.yaml")
_FEEDS = {"im_shape": "size", "scale_factor": "scale", "im_size": "original_size"}


def read_export(folder: Path, signature: Signature, task: str | None = None) -> dict[str, Any]:
    """Returns the `inputs` and `outputs` of a config entry. `task` stands in for a file that is not there."""
    if task is not None and task not in ocr.TASKS:
        raise LoadError(f"unknown task '{task}'; {suggest(task, ocr.TASKS)}", ["options", "task"])
    file = next((folder / name for name in _FILES if (folder / name).is_file()), None)
    try:
        document = YAML(typ="base").load(file.read_bytes()) if file else {}
        if not {"Preprocess", "PreProcess", "Deploy"} & document.keys():
            return _entry(deepcopy(ocr.TASKS[task]), signature) if task else {}
        keys = Keys(document)
        # The rest of these two says how the toolkit's own predictor is to run.
        keys.ignore("Hpi")
        (general := keys.section("Global")).ignore_all()
        recipe = _toolkit_of(document)(Export(keys, folder, signature, general.get("model_name", None)))
        keys.refuse_unread()
        return _entry(recipe, signature)
    except Unsupported as error:
        remedy = "give the model's `inputs` and `outputs` in a config instead"
        raise LoadError(
            f"{file or folder} uses {error}, which is not supported; {remedy}", ["path"]
        ) from None
    except (YAMLError, KeyError, TypeError, ValueError, AttributeError, IndexError) as error:
        raise LoadError(f"{file} is not a Paddle export's config: {error!r}", ["path"]) from None


def _toolkit_of(document: dict[str, Any]) -> Callable[[Export], Recipe]:
    if "Preprocess" in document:
        return detection.read
    if "Deploy" in document:
        return segmentation.read
    return ocr.read if "name" in document.get("PostProcess", {}) else classification.read


def _entry(recipe: Recipe, signature: Signature) -> dict[str, Any]:
    feeds = {_FEEDS[spec.name]: spec.name for spec in signature.inputs if spec.name in _FEEDS}
    tensor, *others = (spec for spec in signature.inputs if spec.name not in _FEEDS)
    if others:
        raise Unsupported(f"a model with the inputs {', '.join(spec.name for spec in signature.inputs)}")
    if recipe.color == "bgr" and {"resize", "rescale", "text_resize"} & {*next(iter(recipe.before), ())}:
        recipe.color = "rgb"  # the same pixels, and far fewer to swap in a large photo
        recipe.before.insert(1, "swap_channels")
    image: dict[str, Any] = {
        "image": recipe.color,
        "tensor": tensor.name,
        "feeds": feeds,
        "steps": recipe.before,
    }
    rows = 1 if recipe.one_at_a_time and not isinstance(tensor.shape[0], int) else tensor.shape[0]
    shape = (rows, tensor.shape[1], "height", "width") if recipe.any_size else (rows, *tensor.shape[1:])
    if shape != tensor.shape:
        image["shape"] = list(shape)
    result = {"tensor": recipe.tensor or signature.outputs[0].name, "steps": recipe.after}
    return {"inputs": {"image": image}, "outputs": {recipe.output: result}}

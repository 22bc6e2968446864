"""The inputs and outputs for each task."""

from pathlib import Path
from typing import Any

from tensorgate.runner import LoadError, Signature, TensorSpec
from tensorgate_hub.configs import pictures, sentences
from tensorgate_hub.configs.settings import unsupported
from tensorgate_hub.configs.tokenizer import read_tokenizer
from tensorgate_hub.files import read_json
from tensorgate_hub.tasks import PICTURE_TASKS

_TOP_CLASSES_OF_A_PICTURE = 5


def read_repository(folder: Path, task: str, signature: Signature) -> dict[str, Any]:
    try:
        inputs = _picture_inputs(folder, signature) if task in PICTURE_TASKS else _text_inputs(folder, task)
        if task == "embedding":
            return {"inputs": inputs, "outputs": _embedding(folder, signature, inputs["text"]["text"])}
        logits = _output(signature, "logits")
        name, steps = "score" if task == "reranking" else "result", _steps(folder, task, logits)
        return {"inputs": inputs, "outputs": {name: {"tensor": logits.name, "steps": steps}}}
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise LoadError(
            f"the settings in {folder} are not as its library writes them: {error!r}", ["path"]
        ) from None


def _text_inputs(folder: Path, task: str) -> dict[str, Any]:
    pairs = task in ("reranking", "pair_classification")
    text = read_tokenizer(folder, pairs) | sentences.text_options(folder)
    return {"pairs" if pairs else "text": {"text": text}}


def _picture_inputs(folder: Path, signature: Signature) -> dict[str, Any]:
    is_timm = "pretrained_cfg" in read_json(folder / "config.json")
    steps = pictures.timm_steps(folder) if is_timm else pictures.processor_steps(folder)
    image = {"tensor": signature.inputs[0].name, "image": "rgb", "layout": "NCHW", "steps": steps}
    has_mask = any(spec.name == "pixel_mask" for spec in signature.inputs)
    return {"image": image, **({"pixel_mask": {"default": 1}} if has_mask else {})}


def _output(signature: Signature, *names: str) -> TensorSpec:
    return next((spec for spec in signature.outputs if spec.name in names), signature.outputs[0])


def _embedding(folder: Path, signature: Signature, text: dict[str, Any]) -> dict[str, Any]:
    if any(spec.name == "sentence_embedding" for spec in signature.outputs):  # the graph has every module
        return {"embedding": {"tensor": "sentence_embedding"}}
    steps = sentences.module_steps(folder, "prefix" in text) or [{"pool": {"modes": ["mean"]}}]
    tokens = _output(signature, "last_hidden_state", "token_embeddings")
    return {"embedding": {"tensor": tokens.name, "steps": steps}}


def _steps(folder: Path, task: str, logits: TensorSpec) -> list[Any]:
    config = read_json(folder / "config.json")
    if sentences.module_steps(folder, False):
        raise unsupported(folder / "modules.json", "modules after a classifier")
    if task == "reranking":
        return ["sigmoid"] * (sentences.activation(folder) != "Identity") + ["score"]
    labels = _labels(config, logits, spare=task == "detection")
    if task == "entities":
        return [{"entities": labels}]
    if task == "detection":
        columns = ["label", "score", "cx", "cy", "w", "h"]
        return ["detr_queries", {"boxes": {"columns": columns, "coordinates": "relative", **labels}}]
    problem, top = config.get("problem_type"), _TOP_CLASSES_OF_A_PICTURE if task in PICTURE_TASKS else 1
    is_each = problem == "multi_label_classification" or (logits.shape[-1] == 1 and problem != "regression")
    is_each |= task == "pair_classification" and sentences.activation(folder) == "Sigmoid"
    softmax = problem != "regression" and not is_each
    return ["sigmoid"] * is_each + [{"classify": {"top": top, "softmax": softmax, **labels}}]


def _labels(config: dict[str, Any], logits: TensorSpec, spare: bool) -> dict[str, Any]:
    """`spare` says that the last score is for no class."""
    named = config.get("id2label") or {}
    if labels := logits.columns or config.get("label_names"):
        return {"labels": list(labels)}
    if "pretrained_cfg" in config and not named:
        return {}
    count = logits.shape[-1] - spare if isinstance(logits.shape[-1], int) else len(named)
    return {"labels": [str(named.get(str(index), f"LABEL_{index}")) for index in range(count)]}

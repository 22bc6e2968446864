"""Which task a repository's model is for."""

from __future__ import annotations

from pathlib import Path

from tensorgate.runner import LoadError, ModelSource, suggest
from tensorgate_hub.files import read_json

# Each task, with the class of transformers that loads its model.
TASKS = {
    "embedding": "AutoModel",
    "reranking": "AutoModelForSequenceClassification",
    "text_classification": "AutoModelForSequenceClassification",
    "pair_classification": "AutoModelForSequenceClassification",
    "entities": "AutoModelForTokenClassification",
    "image_classification": "AutoModelForImageClassification",
    "detection": "AutoModelForObjectDetection",
}
PICTURE_TASKS = ("image_classification", "detection")

_BY_ENDING = {
    "ForTokenClassification": "entities",
    "ForImageClassification": "image_classification",
    "ForImageClassificationWithTeacher": "image_classification",
}
_DETECTORS = ("DetrForObjectDetection", "TableTransformerForObjectDetection")


def task_in(folder: Path) -> str | None:
    config = read_json(folder / "config.json")
    architecture = str(next(iter(config.get("architectures") or ()), ""))
    if "pretrained_cfg" in config:
        return "image_classification"
    if architecture.endswith("ForSequenceClassification"):
        saved_by = read_json(folder / "config_sentence_transformers.json").get("model_type")
        marks = {"sbert_ce_default_activation_function", "sentence_transformers"} & config.keys()
        takes_pairs = saved_by == "CrossEncoder" or marks
        has_one_score = len(config.get("id2label") or ()) == 1 or config.get("num_labels") == 1
        if has_one_score and (takes_pairs or config.get("problem_type") != "regression"):
            return "reranking"
        return "pair_classification" if takes_pairs else "text_classification"
    if (folder / "modules.json").is_file():
        return "embedding"
    if architecture in _DETECTORS:
        return "detection"
    is_encoder = architecture.endswith(("Model", "ForMaskedLM")) and "LMHead" not in architecture
    if is_encoder and "vocab_size" in config and not config.get("is_encoder_decoder"):
        return None if (folder / "preprocessor_config.json").exists() else "embedding"
    return next((task for ending, task in _BY_ENDING.items() if architecture.endswith(ending)), None)


def task_of(source: ModelSource) -> str:
    """Returns the task that `options` name, or else the one that the files show."""
    task = source.options.get("task") or task_in(source.path)
    if task is None:
        found = ", ".join(map(str, read_json(source.path / "config.json").get("architectures") or ["model"]))
        raise LoadError(
            f"a {found} is for none of the tasks that are served ({', '.join(TASKS)}); "
            "name one in `options: {task: ...}`, or wrap the model in a Python function",
            ["path"],
        )
    if task not in TASKS:
        raise LoadError(f"unknown task '{task}'; {suggest(task, TASKS)}", ["options", "task"])
    return str(task)

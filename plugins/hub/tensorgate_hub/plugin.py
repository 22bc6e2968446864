"""The gateway half."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from tensorgate.plugin import (
    Backend,
    Converter,
    JsonApi,
    ModelSource,
    Requirements,
    Signature,
    Step,
    hookimpl,
)
from tensorgate.runner import LoadError
from tensorgate_hub import files
from tensorgate_hub.apis import embeddings, rerank
from tensorgate_hub.configs.reader import read_repository
from tensorgate_hub.steps import detr, entities, pooling, score
from tensorgate_hub.tasks import task_in, task_of
from tensorgate_onnx.files import with_external_data
from tensorgate_onnx.plugin import OnnxBackend
from tensorgate_torch.plugin import ENVIRON, ONNX_PACKAGES

_STEPS: dict[str, type[Step]] = {
    "pool": pooling.Pool,
    "score": score.Score,
    "entities": entities.Entities,
    "detr_resize": detr.DetrResize,
    "detr_queries": detr.DetrQueries,
}


class _Repository(Backend):
    def files(self, source: ModelSource) -> list[Path]:
        return with_external_data(
            [source.path / name for name in self.needed_files(files.names_in(source.path))]
        )

    def suggest_config(self, source: ModelSource, signature: Signature) -> dict[str, Any]:
        entry = read_repository(source.path, task_of(source), signature)
        for taken in entry["inputs"].values():
            if "text" in taken and source.gpu is None:  # on a CPU, padding costs more than batches gain
                taken["text"]["multiple"] = 1
        return entry


class HubBackend(_Repository):
    name = "hub"
    runner = "tensorgate_hub.torch_runner:HubRunner"
    builds_on = ("tensorgate_torch",)
    requirements = Requirements(("transformers>=5.27", "torch>=2.16", "timm>=1.1"))
    runs_on_gpus = True
    environ = {**ENVIRON, "HF_HUB_OFFLINE": "1"}  # so that no setting in a repository can fetch anything
    converters = (Converter("onnx", "tensorgate_hub.torch_runner:to_onnx", ONNX_PACKAGES),)

    def needed_files(self, names: Sequence[str]) -> list[str]:
        weights = files.weights_among(names)
        return [*weights, *files.settings_among(names)] if weights and _is_ours(names) else []

    def recognize(self, path: Path) -> int:
        return _score(path) if self.needed_files(files.names_in(path)) else 0

    def requirements_for(self, source: ModelSource) -> Requirements:
        """Refuses what cannot be served before gigabytes are installed for it."""
        if (source.path / "config.json").is_file():
            if _has_own_code(source.path):
                remedy = "serve an ONNX export of it, or load it yourself in a Python model"
                raise LoadError(
                    f"its `auto_map` asks for the repository's code, which is never run; {remedy}", ["path"]
                )
            if (source.path / "adapter_config.json").exists():
                raise LoadError(
                    "it has a PEFT adapter; merge that into the model, and save the result", ["path"]
                )
            task_of(source)
        return self.requirements


class HubOnnxBackend(_Repository):
    name = "hub-onnx"
    runner = "tensorgate_hub.onnx_runner:HubOnnxRunner"
    builds_on = ("tensorgate_onnx",)
    requirements = OnnxBackend.requirements
    environ = OnnxBackend.environ

    def needed_files(self, names: Sequence[str]) -> list[str]:
        graphs = files.best_graphs(names) if _is_ours(names) else []
        data = [name for name in names if name.startswith(tuple(f"{g}{m}data" for g in graphs for m in "._"))]
        return [*graphs, *data, *files.settings_among(names)] if graphs else []

    def recognize(self, path: Path) -> int:
        names = files.names_in(path)
        is_first = not files.weights_among(names) or any(
            "/" not in name for name in files.graphs_among(names)
        )
        with suppress(LoadError):  # where the task is not known, the onnx backend serves plain tensors
            if is_first and self.needed_files(names) and _has_steps(names) and task_in(path):
                return 7
        return 0


def _is_ours(names: Sequence[str]) -> bool:
    return "config.json" in names and not any(name.endswith(".pdiparams") for name in names)


def _has_steps(names: Sequence[str]) -> bool:
    return bool({"tokenizer.json", "vocab.txt", "preprocessor_config.json"} & {*names})


def _has_own_code(folder: Path) -> bool:
    return "auto_map" in files.read_json(folder / "config.json")


def _score(folder: Path) -> int:
    """Leaves a folder to the `model.py` in it, unless that is the repository's own code."""
    with suppress(LoadError):
        if (folder / "model.py").is_file() and not _has_own_code(folder):
            return 4
    return 6


@hookimpl
def register_backends(register: Callable[[Backend], None]) -> None:
    register(HubBackend())
    register(HubOnnxBackend())


@hookimpl
def register_steps(register: Callable[[str, type[Step]], None]) -> None:
    for name, step in _STEPS.items():
        register(name, step)


@hookimpl
def register_apis(register: Callable[[type[JsonApi]], None]) -> None:
    for api in (embeddings.Embeddings, rerank.Rerank, rerank.RerankV2):
        register(api)

"""The worker half for safetensors. transformers or timm builds the network, from its own code."""

from __future__ import annotations

import inspect
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from tensorgate.runner import (
    BATCH,
    BadInput,
    LoadError,
    ModelSource,
    Signature,
    TensorSpec,
    difference,
    rounding_allowance,
)
from tensorgate_hub.files import read_json
from tensorgate_hub.tasks import PICTURE_TASKS, TASKS, task_of
from tensorgate_torch.conversion import export
from tensorgate_torch.network import Network, to_numpy
from tensorgate_torch.runner import TorchRunner

_RESULTS = {"embedding": ("last_hidden_state",), "detection": ("logits", "pred_boxes")}


class HubRunner(TorchRunner):
    @staticmethod
    def load(source: ModelSource, device: str) -> Network:
        for key in source.options.keys() - {"task"}:
            raise LoadError("the only option is `task`", ["options", key])
        config, task = read_json(source.path / "config.json"), task_of(source)
        if "pretrained_cfg" in config:
            return _from_timm(source.path, config, device)
        model = _from_transformers(source.path, task).to(device)

        def forward(inputs: Mapping[str, Any]) -> Any:
            if (mask := inputs.get("attention_mask")) is not None:
                if mask.shape != inputs["input_ids"].shape:  # the library would use a part of a larger one
                    raise BadInput("attention_mask and input_ids must have one shape")
                # With no token to attend to, each kernel answers in its own way, and no engine would agree.
                inputs = {**inputs, "attention_mask": mask + (mask.sum(1, keepdim=True) == 0)}
            result = model(**inputs, return_dict=True)
            return {name: result[name] for name in _RESULTS.get(task, ["logits"])}

        if task in PICTURE_TASKS:
            side = None if task == "detection" else getattr(model.config, "image_size", None)
            is_fixed = (
                isinstance(side, int) and hasattr(model.config, "patch_size") and _needs(model, side, device)
            )
            return Network(model, (_pictures((side, side) if is_fixed else ("height", "width")),), forward)
        network = Network(model, _tokens(model), forward)
        _refuse_to_see_padding(network, device)
        return network


def to_onnx(source: ModelSource, signature: Signature, folder: Path) -> None:
    export(HubRunner.load(source, "cpu"), signature, folder)


def _from_transformers(folder: Path, task: str) -> Any:
    import transformers

    transformers.logging.disable_progress_bar()
    is_t5 = task == "embedding" and read_json(folder / "config.json").get("model_type") in ("t5", "mt5")
    model, report = getattr(
        transformers, "AutoModelForTextEncoding" if is_t5 else TASKS[task]
    ).from_pretrained(
        folder, dtype=torch.float32, trust_remote_code=False, weights_only=True, output_loading_info=True
    )
    for name in sorted(report["missing_keys"]):
        if not (task == "embedding" and name.startswith("pooler.")):
            raise LoadError(f"its weights have no '{name}', which would be left at random values", ["path"])
    return model.eval()


def _from_timm(folder: Path, config: dict[str, Any], device: str) -> Network:
    import timm

    model = timm.create_model(f"local-dir:{folder}", pretrained=True).eval().to(device)
    classes = config.get("label_names")
    if classes is None and (subset := timm.data.infer_imagenet_subset(model)):
        known = timm.data.ImageNetInfo(subset)
        classes = [known.index_to_description(index) for index in range(known.num_classes())]
    inputs = (_pictures(config["pretrained_cfg"].get("input_size", (3, 224, 224))[1:]),)
    return Network(
        model, inputs, lambda given: {"logits": model(given["pixel_values"])}, classes and tuple(classes)
    )


def _pictures(sides: Any) -> TensorSpec:
    return TensorSpec("pixel_values", "float32", (BATCH, 3, *sides), layout="NCHW")


def _needs(model: Any, side: int, device: str) -> bool:
    """Whether a model takes pictures of this size alone, as most vision transformers do."""
    try:
        with torch.inference_mode():
            model(torch.zeros(1, 3, side + 32, side + 32, device=device))
    except (ValueError, RuntimeError):
        return True
    return False


def _tokens(model: Any) -> tuple[TensorSpec, ...]:
    tables = {"input_ids": model.get_input_embeddings().num_embeddings, "attention_mask": 2}
    segments = getattr(model.config, "type_vocab_size", 0)
    if segments > 1 and "token_type_ids" in inspect.signature(model.forward).parameters:
        tables["token_type_ids"] = segments
    return tuple(
        TensorSpec(name, "int64", (BATCH, "length"), range=(0, size - 1)) for name, size in tables.items()
    )


def _refuse_to_see_padding(network: Network, device: str) -> None:
    """Refuses a model whose answer moves with its padding. The library would send one text with none."""
    ids = torch.arange(10, 17, device=device)[None]
    padded = torch.nn.functional.pad(ids, (0, 9), value=network.module.config.pad_token_id or 0)
    masks = [(torch.arange(length, device=device) < 7).long()[None] for length in (7, 16)]
    with torch.inference_mode():
        runs = (
            network.forward({"input_ids": i, "attention_mask": m})
            for i, m in zip((ids, padded), masks, strict=True)
        )
        alone, beside = (to_numpy(*result.values()) for result in runs)
    if difference(alone, beside[:, :7] if beside.ndim == 3 else beside) > 10 * rounding_allowance(alone):
        raise LoadError(
            "its answer changes when a text is padded; check `pad_token_id` in config.json", ["path"]
        )

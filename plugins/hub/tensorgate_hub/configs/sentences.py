"""The files that sentence-transformers adds to a model: its modules, prompts and activation."""

from pathlib import Path
from typing import Any

from tensorgate_hub.configs.settings import Settings, unsupported
from tensorgate_hub.files import read_json

# In the order in which the library joins them.
_OLD_MODES = {
    "cls_token": "cls",
    "max_tokens": "max",
    "mean_tokens": "mean",
    "mean_sqrt_len_tokens": "mean_sqrt_len_tokens",
    "weightedmean_tokens": "weightedmean",
    "lasttoken": "lasttoken",
}


def text_options(folder: Path) -> dict[str, Any]:
    """Returns what the library changes about the tokenizer's options."""
    options: dict[str, Any] = {}
    with Settings(folder / "sentence_bert_config.json") as keys:
        options |= {"max_length": length} if (length := keys.get("max_seq_length")) else {}
        options |= {"lowercase": True} if keys.get("do_lower_case") else {}
        keys.require("transformer_task", "feature-extraction", "sequence-classification")
        plain = (
            {"text": {"method": "forward", "method_output_name": n}} for n in ("last_hidden_state", "logits")
        )
        keys.require("modality_config", *plain)
        keys.require("processing_kwargs", {})
        keys.ignore("module_output_name unpad_inputs")
    with Settings(folder / "config_sentence_transformers.json") as keys:
        keys.ignore("__version__ similarity_fn_name activation_fn keep_in_fp32_modules")
        keys.require("model_type", "SentenceTransformer", "CrossEncoder")
        prefix = keys.get("prompts", {}).get(keys.get("default_prompt_name"))
    return options | ({"prefix": prefix} if prefix else {})


def module_steps(folder: Path, has_prefix: bool) -> list[Any]:
    """Returns the steps for the modules that follow the transformer."""
    steps: list[Any] = []
    for place, module in enumerate(read_json(file := folder / "modules.json", [])):
        library, kind = module["type"].partition(".")[0], module["type"].rpartition(".")[2]
        if library != "sentence_transformers" or (kind == "Transformer") != (place == 0):
            raise unsupported(file, f"the module {module['type']}")
        if kind == "Pooling" and place == 1:
            steps.append({"pool": {"modes": _modes(folder / module["path"] / "config.json", has_prefix)}})
        elif kind == "Normalize" and steps:
            steps.append("l2_norm")
        elif place or module["path"]:
            raise unsupported(file, f"the module {module['type']} in '{module['path']}'")
    return steps


def _modes(file: Path, has_prefix: bool) -> list[str]:
    with Settings(file) as keys:
        keys.ignore("word_embedding_dimension embedding_dimension")
        keys.require("include_prompt", True, has_prefix)
        old = [mode for key, mode in _OLD_MODES.items() if keys.get(f"pooling_mode_{key}")]
        modes = keys.get("pooling_mode", old or "mean")
    if not file.is_file():
        raise unsupported(file.parent, "a pooling module with no config.json")
    return [modes] if isinstance(modes, str) else list(modes)


def activation(folder: Path) -> str | None:
    """Returns `Identity` or `Sigmoid`, if a cross-encoder's files say which its scores go through."""
    config = read_json(folder / "config.json")
    named = (
        read_json(folder / "config_sentence_transformers.json").get("activation_fn")
        or config.get("sentence_transformers", {}).get("activation_fn")
        or config.get("sbert_ce_default_activation_function")
    )
    if named and not (named.startswith("torch.nn.") and named.endswith((".Identity", ".Sigmoid"))):
        raise unsupported(folder, f"the activation {named}")
    return str(named).rpartition(".")[2] if named else None

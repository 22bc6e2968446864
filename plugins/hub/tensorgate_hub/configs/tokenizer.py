"""A repository's tokenizer, as the options of a text input."""

from pathlib import Path
from typing import Any

from tensorgate.runner import LoadError
from tensorgate_hub.configs.settings import Settings, unsupported
from tensorgate_hub.files import read_json

# transformers builds these from their vocabulary and tokenizer_config.json, whatever tokenizer.json says.
_BERT_CLASSES = ("Bert", "DistilBert", "Electra", "MobileBert", "SqueezeBert", "ConvBert", "MPNet")
_BERT_TYPES = ("bert", "distilbert", "electra", "mobilebert", "squeezebert", "convbert", "ernie")
_BERT_TOKENS = {"unk_token": "[UNK]", "cls_token": "[CLS]", "sep_token": "[SEP]"}
_IN_TOKENIZER_JSON = (
    "added_tokens_decoder additional_special_tokens extra_special_tokens model_specific_special_tokens "
    "bos_token eos_token unk_token sep_token pad_token cls_token mask_token extra_ids trim_offsets "
    "do_lower_case strip_accents tokenize_chinese_chars keep_accents remove_space split_by_punct "
    "vocab_type legacy"
)
# For decoding, padding, chat, a slow tokenizer, or where the files once lay.
_IRRELEVANT = (
    "backend chat_template clean_up_tokenization_spaces errors from_slow full_tokenizer_file init_inputs "
    "is_local local_files_only max_length name_or_path pad_to_multiple_of pad_token_type_id padding "
    "padding_side processor_class sp_model_kwargs special_tokens_map_file split_special_tokens stride "
    "tokenizer_file truncation use_fast vocab_file merges_file"
)
_NO_LIMIT = 10**9


def read_tokenizer(folder: Path, pairs: bool) -> dict[str, Any]:
    """Returns the options of `text`. Its `max_length` is the least that the model and the tokenizer state."""
    config = read_json(folder / "config.json")
    file = next(
        (folder / name for name in ("tokenizer.json", "vocab.txt") if (folder / name).is_file()), None
    )
    if file is None:
        raise LoadError(f"{folder} has no tokenizer.json or vocab.txt; save its tokenizer there", ["path"])
    text: dict[str, Any] = {"tokenizer": str(file), **({"pairs": True} if pairs else {})}
    with Settings(folder / "tokenizer_config.json") as keys:
        named = keys.get("tokenizer_class") or config.get("tokenizer_class")
        kind = str(named).removesuffix("Fast").removesuffix("Tokenizer")
        if kind in _BERT_CLASSES if named else config.get("model_type") in _BERT_TYPES:
            text |= _bert_options(keys, file)
        elif file.suffix != ".json":
            raise unsupported(
                keys.file, f"the tokenizer {named or config.get('model_type')} with no tokenizer.json"
            )
        else:
            _check_agreement(keys, read_json(file))
        keys.ignore(f"{_IN_TOKENIZER_JSON} {_IRRELEVANT}")
        keys.require("do_basic_tokenize", True)
        keys.require("never_split", [])
        keys.require("truncation_side", "right")
        keys.require("truncation_strategy", "longest_first")
        has_segments = "token_type_ids" in keys.get("model_input_names", ["token_type_ids"])
        if pairs and not has_segments and config.get("type_vocab_size", 0) > 1:
            raise keys.unsupported("model_input_names")
        stated = [keys.get("max_len"), keys.get("model_max_length"), _positions(config)]
    limit = min((int(length) for length in stated if length), default=_NO_LIMIT)
    text |= {"max_length": limit} if limit < _NO_LIMIT else {}
    return text | ({"pad_id": pad} if isinstance(pad := config.get("pad_token_id"), int) and pad >= 0 else {})


def _positions(config: dict[str, Any]) -> int | None:
    count: int | None = config.get("max_position_embeddings")
    keeps_two = config.get("model_type") in ("roberta", "xlm-roberta", "camembert", "mpnet")
    return count - 2 * keeps_two if count and count > 0 else None


def _bert_options(keys: Settings, file: Path) -> dict[str, Any]:
    options = {"lowercase": bool(keys.get("do_lower_case", True))}
    if (strips := keys.get("strip_accents")) is not None:
        options["strip_accents"] = bool(strips)
    own = (read_json(file).get("normalizer") or {}) if file.suffix == ".json" else {}
    keys.require("tokenize_chinese_chars", own.get("handle_chinese_chars", True))
    if file.suffix != ".json":
        for key, usual in _BERT_TOKENS.items():
            if _content(keys.get(key, usual)) != usual:
                raise keys.unsupported(key)
        added = {*read_json(file.with_name("added_tokens.json"))}
        added |= {token["content"] for token in keys.get("added_tokens_decoder", {}).values()}
        if added - {*_BERT_TOKENS.values(), "[PAD]", "[MASK]"}:
            raise unsupported(keys.file, "added tokens with no tokenizer.json")
    return options


def _check_agreement(keys: Settings, saved: dict[str, Any]) -> None:
    """Refuses the settings by which transformers would change what tokenizer.json does."""
    splitter, template = saved.get("pre_tokenizer") or {}, str(saved.get("post_processor"))
    if splitter.get("type") == "ByteLevel":
        keys.require("add_prefix_space", splitter.get("add_prefix_space", False))
    keys.ignore("add_prefix_space")
    for side in ("bos", "eos"):
        if keys.get(f"add_{side}_token") and repr(_content(keys.get(f"{side}_token"))) not in template:
            raise keys.unsupported(f"add_{side}_token")


def _content(token: Any) -> Any:
    return token.get("content") if isinstance(token, dict) else token

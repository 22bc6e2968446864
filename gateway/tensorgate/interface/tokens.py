"""Turning texts into token ids, with the `tokenizers` library."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from tokenizers import (
    Encoding,
    Tokenizer,
    Truncation,
    models,
    normalizers,
    pre_tokenizers,
    processors,
)

from tensorgate.contract.textfiles import read_text
from tensorgate.errors import BadValue
from tensorgate.interface.settings import TextConfig

_BERT_SPECIALS = 2
_ROOMY = 64
_FOREIGN_IDS = (
    "these token ids are not from this model's tokenizer, with its special tokens; send the text, "
    "as LangChain does with check_embedding_ctx_length=False"
)


class Tokens:
    def __init__(self, config: TextConfig, max_length: int) -> None:
        path, template = Path(config.tokenizer), config.template
        if path.is_dir():
            path = path / "tokenizer.json" if (path / "tokenizer.json").exists() else path / "vocab.txt"
        if path.suffix.lower() == ".json":
            tokenizer = Tokenizer.from_str(_without_special_pieces(read_text(path)))
        else:
            tokenizer = _word_pieces(path, config.lowercase)
            template = template or "[CLS] $A [SEP]" + " $B:1 [SEP]:1" * config.pairs
        _set_case(tokenizer, config)
        self.tokenizer = tokenizer
        self._compiled = tokenizer.compile()
        self.limit = max_length
        if template:
            pieces = list(map(self._piece, template.split()))
            form = {"pair" if config.pairs else "single": pieces}
            tokenizer.post_processor = processors.TemplateProcessing(**form)
            self._compiled = tokenizer.compile()
            # BERT's readers keep room for [SEP] even where they add none.
            self.limit -= max(0, _BERT_SPECIALS - sum("ids" in piece for piece in pieces))
        self.count = self._compiled.get_vocab_size()
        pads = map(self._compiled.token_to_id, ("[PAD]", "<pad>"))
        stated = tokenizer.padding.pad_id if tokenizer.padding else None
        self.pad_id = next((found for found in (config.pad_id, stated, *pads) if found is not None), 0)
        # RoBERTa, XLM-R, MPNet and their kin keep the positions up to the pad id for padding.
        is_roberta = (
            self._compiled.token_to_id("<pad>") == 1 and self._compiled.token_to_id("<s>") is not None
        )
        self.first_position = 2 * is_roberta if config.first_position is None else config.first_position

    def _piece(self, text: str) -> Any:
        """Returns a part of a template: a `type_id`, with the `ids` of special tokens or the `seq` A or B."""
        word, _, segment = text.partition(":")
        if word in ("$A", "$B"):
            return {"seq": word[1], "type_id": int(segment or 0)}
        if (token := self._compiled.token_to_id(word)) is None:
            raise ValueError(f"the vocabulary has no {word}")
        return {"ids": [token], "type_id": int(segment or 0)}

    def encode(self, texts: Sequence[Any]) -> tuple[list[Encoding], list[bool]]:
        """Returns each text's tokens, and whether it was cut. A client's "[SEP]" is text like any other."""
        encodings = self._encode(texts, self.limit + 1)
        truncated = [len(encoding.ids) > self.limit for encoding in encodings]
        long = [text for text, cut in zip(texts, truncated, strict=True) if cut]
        shorter = iter(self._encode(long, self.limit))
        return [
            next(shorter) if cut else found for found, cut in zip(encodings, truncated, strict=True)
        ], truncated

    def pieces(self, text: str) -> list[int]:
        """Returns the ids of a text's own tokens, with no special ones around them and no limit."""
        (found,) = self._compiled.encode_batch(
            [text], add_special_tokens=False, encode_special_tokens=True, padding=None, truncation=None
        )
        return list(found.ids)

    @cached_property
    def frame(self) -> tuple[list[int], list[int]]:
        """The special tokens before and after a text."""
        inner, whole = self.pieces("a"), list(self._encode(["a"], _ROOMY)[0].ids)
        start = next(at for at in range(len(whole)) if whole[at : at + len(inner)] == inner)
        return whole[:start], whole[start + len(inner) :]

    def framed(self, ids: list[int]) -> tuple[list[int], bool]:
        """Returns a client's ids within the limit, and whether they were cut.

        Only the special tokens around them show that they are not another vocabulary's.
        """
        before, after = self.frame
        end = len(ids) - len(after)
        is_framed = (before or after) and end >= len(before) and (ids[: len(before)], ids[end:]) == self.frame
        if not is_framed or not all(0 <= token < self.count for token in ids):
            raise BadValue(_FOREIGN_IDS)
        return [*ids[: min(end, self.limit - len(after))], *after], len(ids) > self.limit

    def spelling(self, token: int) -> str:
        return self._compiled.id_to_token(token) or ""

    def _encode(self, texts: Sequence[Any], length: int) -> list[Encoding]:
        rule = Truncation(length)
        return self._compiled.encode_batch(texts, encode_special_tokens=True, padding=None, truncation=rule)


def _set_case(tokenizer: Tokenizer, config: TextConfig) -> None:
    if isinstance(own := tokenizer.normalizer, normalizers.BertNormalizer):
        tokenizer.normalizer = normalizers.BertNormalizer(
            own.clean_text,
            own.handle_chinese_chars,
            own.strip_accents if config.strip_accents is None else config.strip_accents,
            own.lowercase if config.lowercase is None else config.lowercase,
        )
    elif config.strip_accents is not None:
        raise ValueError("only a BERT tokenizer takes `strip_accents`")
    elif config.lowercase:
        tokenizer.normalizer = normalizers.Sequence([normalizers.Lowercase(), *filter(None, [own])])


def _without_special_pieces(text: str) -> str:
    """Keeps a Unigram model, such as XLM-R's, from finding its special tokens among a text's pieces."""
    if not re.search(r'"type":\s*"Unigram"|"unk_id":', text):
        return text
    described = json.loads(text)
    special = {token["content"] for token in described.get("added_tokens", ()) if token.get("special")}
    pieces = described["model"]["vocab"]
    # With a score this low, any spelling in single characters wins.
    lowest = min(score for _, score in pieces)
    described["model"]["vocab"] = [
        [p, lowest * (len(p) + 1) if p in special else score] for p, score in pieces
    ]
    return json.dumps(described)


def _word_pieces(path: Path, lowercase: bool | None) -> Tokenizer:
    # ERNIE's files follow each token with a tab and its id.
    lines = re.split(r"\r*\n|\r", read_text(path).rstrip("\r\n \t"))
    words = [line.partition("\t")[0].strip(" ") for line in lines]
    if "" in words or "[UNK]" not in words:
        raise ValueError(
            f"line {words.index('') + 1} is empty, which would shift the ids" if "" in words else "no [UNK]"
        )
    if lowercase is None:
        lowercase = all(word == word.lower() for word in words if word.isascii() and word.isalpha())
    tokenizer = Tokenizer(models.WordPiece({word: index for index, word in enumerate(words)}))
    tokenizer.normalizer = normalizers.BertNormalizer(lowercase=lowercase)
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    return tokenizer

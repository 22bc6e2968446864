"""One face for the two APIs of `tokenizers`: release 1 needs Python 3.11, so 3.10 has the one before."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import groupby
from typing import Any, NamedTuple

import tokenizers

Piece = dict[str, Any]
"""Part of a template: a `type_id`, with the `ids` of special tokens or the `seq` A or B."""


class Encoded(NamedTuple):
    ids: list[int]
    type_ids: list[int]


class CompiledEncoder:
    def __init__(self, tokenizer: Any, pairs: bool) -> None:
        self._tokenizer = tokenizer
        self._form = "pair" if pairs else "single"
        self.vocabulary = tokenizer.compile()
        self.pad_id: int | None = tokenizer.padding.pad_id if tokenizer.padding else None

    def use_template(self, pieces: list[Piece]) -> None:
        self._tokenizer.post_processor = tokenizers.processors.TemplateProcessing(**{self._form: pieces})
        self.vocabulary = self._tokenizer.compile()

    def encode(self, texts: Sequence[Any], length: int) -> list[Encoded]:
        rule = tokenizers.Truncation(length)
        found = self.vocabulary.encode_batch(texts, encode_special_tokens=True, padding=None, truncation=rule)
        return [Encoded(encoding.ids, encoding.type_ids) for encoding in found]


class ClassicEncoder:
    """Cuts and joins by itself: the library would keep every pairing of what it cuts from two long texts."""

    def __init__(self, tokenizer: Any, pairs: bool) -> None:
        self._pairs = pairs
        self.vocabulary = tokenizer
        self.pad_id: int | None = tokenizer.padding["pad_id"] if tokenizer.padding else None
        tokenizer.no_padding()
        tokenizer.no_truncation()
        tokenizer.encode_special_tokens = True
        self.use_template(_template_of(tokenizer.encode("a", "a" if pairs else None)))

    def use_template(self, pieces: list[Piece]) -> None:
        if {piece["seq"] for piece in pieces if "seq" in piece} != ({"A", "B"} if self._pairs else {"A"}):
            raise ValueError("the template needs $A, and $B only for pairs")
        self._pieces = pieces

    def encode(self, texts: Sequence[Any], length: int) -> list[Encoded]:
        room = length - sum(len(piece.get("ids", ())) for piece in self._pieces)
        if room < 0:
            raise ValueError("the length leaves no room for the special tokens")
        sides = zip(*texts, strict=True) if self._pairs else [texts]
        columns = (self.vocabulary.encode_batch_fast(list(side), add_special_tokens=False) for side in sides)
        rows = zip(*([encoding.ids for encoding in column] for column in columns), strict=True)
        return [self._join(_longest_first(room, *row)) for row in rows]

    def _join(self, sequences: dict[str, list[int]]) -> Encoded:
        joined = Encoded([], [])
        for piece in self._pieces:
            ids = sequences[piece["seq"]] if "seq" in piece else piece["ids"]
            joined.ids.extend(ids)
            joined.type_ids.extend([piece["type_id"]] * len(ids))
        return joined


def _template_of(sample: Any) -> list[Piece]:
    """The template that the tokenizer's own post-processor followed."""
    pieces: list[Piece] = []
    names = iter("AB")
    tokens = zip(sample.special_tokens_mask, sample.type_ids, sample.sequence_ids, sample.ids, strict=True)
    for (is_special, type_id, _), run in groupby(tokens, lambda token: token[:3]):
        content = {"ids": [token[3] for token in run]} if is_special else {"seq": next(names)}
        pieces.append({**content, "type_id": type_id})
    return pieces


def _longest_first(room: int, first: list[int], second: Sequence[int] = ()) -> dict[str, list[int]]:
    for_shorter = min(len(first), len(second), room // 2)
    for_first = room - for_shorter if len(first) > len(second) else for_shorter
    return {"A": first[:for_first], "B": list(second[: room - for_first])}

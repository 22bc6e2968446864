"""Finding the characters of a text that each token stands for, which the tokenizers library does not say.

Both sides are brought to one form, the normalized text's bytes without its spaces, and are read in step.
"""

from __future__ import annotations

import re
import string
import unicodedata
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import pairwise

from tokenizers import Tokenizer, decoders, models

from tensorgate.interface.tokens import Tokens

_SPACES = re.compile(rb"\s|\xe2\x96\x81")  # the latter is SentencePiece's mark for one
_BYTE = re.compile(r"<0x([0-9A-F]{2})>")
# A byte-level vocabulary spells a printable byte as itself, and the others as the characters from 256 on.
_PRINTABLE = [*range(33, 127), *range(161, 173), *range(174, 256)]
_BYTE_OF = {256 + at: byte for at, byte in enumerate(sorted({*range(256)} - {*_PRINTABLE}))}
_CACHED = 1 << 16
_LONGEST_UNKNOWN = 4096


class Offsets:
    def __init__(self, tokens: Tokens) -> None:
        tokenizer = tokens.tokenizer
        self._tokens = tokens
        self._is_word_piece = isinstance(tokenizer.model, models.WordPiece)
        self._is_byte_level = isinstance(tokenizer.decoder, decoders.ByteLevel)
        # The only way to run a normalizer is in a tokenizer. This one's ids are the bytes that it gets.
        to_bytes = Tokenizer(models.BPE({f"<0x{n:02X}>": n for n in range(256)}, [], byte_fallback=True))
        to_bytes.normalizer = tokenizer.normalizer
        self._to_bytes = to_bytes.compile()
        self._normalized = lru_cache(_CACHED)(self._normalize)
        self._spelled = lru_cache(_CACHED)(self._spell)

    def of(self, text: str, ids: Sequence[int]) -> list[tuple[int, int]]:
        """Returns the start and the end of each of the text's own tokens."""
        pieces = list(map(self._spelled, ids))
        letters, spans, gaps = bytearray(), list[tuple[int, int]](), set[int]()
        needed = sum(_LONGEST_UNKNOWN if piece is None else len(piece) for piece in pieces)
        for start, end in self._units(text):
            if len(letters) > needed:  # the rest was cut off
                break
            normalized = self._normalized(text[start:end])
            own = _SPACES.sub(b"", normalized)
            if self._is_word_piece and (own != normalized or _is_punctuation(text[start])):
                gaps |= {len(letters), len(letters) + len(own)}
            elif text[start].isspace():
                gaps.add(len(letters))
            letters += own
            spans += [(start, end)] * len(own)
        spans.append((len(text), len(text)))
        found, at = [], 0
        for index, piece in enumerate(pieces):
            if piece is not None:
                start = max(letters.find(piece, at, at + len(piece) + 16), at)
                at = start + len(piece)
            else:  # WordPiece's unknown token is a whole word, and others' ends where the next one begins
                following = not self._is_word_piece and index + 1 < len(pieces) and pieces[index + 1]
                ahead = letters.find(following, at + 1) if following else -1
                stop = len(letters) if ahead < 0 else ahead
                start, at = at, next((n for n in range(at + 1, stop) if n in gaps), stop)
            start, at = min(start, len(letters)), min(at, len(letters))
            found.append((spans[start][0], spans[at - 1][1] if at > start else spans[start][0]))
        return found

    def _units(self, text: str) -> Iterator[tuple[int, int]]:
        """Yields each character, with those after it that the normalizer joins to it."""
        for start, end in _clusters(text):
            cluster = text[start:end]
            if len(cluster) == 1 or b"".join(map(self._normalized, cluster)) != self._normalized(cluster):
                yield start, end
            else:
                yield from pairwise(range(start, end + 1))

    def _normalize(self, characters: str) -> bytes:
        return bytes(self._to_bytes.encode(characters, add_special_tokens=False).ids)

    def _spell(self, token: int) -> bytes | None:
        """Returns a token's bytes without its marks and spaces, or None for the unknown token."""
        if (piece := self._tokens.spelling(token)) in ("[UNK]", "<unk>"):
            return None
        if self._is_word_piece:
            return (piece.removeprefix("##") or piece).encode()
        if self._is_byte_level:
            return _SPACES.sub(b"", piece.translate(_BYTE_OF).encode("latin-1", "ignore"))
        return _SPACES.sub(
            b"", bytes.fromhex(byte[1]) if (byte := _BYTE.fullmatch(piece)) else piece.encode()
        )


def _clusters(text: str) -> Iterator[tuple[int, int]]:
    """Yields each character with the accents and Hangul vowels that a normalizer may join to it."""
    start = 0
    for at in range(1, len(text) + 1):
        if at == len(text) or len(unicodedata.normalize("NFC", text[start : at + 1])) > 1:
            yield start, at
            start = at


def _is_punctuation(character: str) -> bool:
    return character in string.punctuation or unicodedata.category(character).startswith("P")

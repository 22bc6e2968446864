"""Each token's place in its text, against the tokenizers library."""

import random
import unicodedata

import pytest

from support.references import ask
from support.texts import TEXTS
from tensorgate.interface.offsets import Offsets
from tensorgate.interface.settings import TextConfig
from tensorgate.interface.tokens import Tokens
from tensorgate.locations import download

NAMES = (
    "google-bert/bert-base-cased",
    "Xenova/all-MiniLM-L6-v2",
    "FacebookAI/roberta-base",
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
)


def bare(span):
    """Where a normalizer joins a letter and a mark, the library's span may or may not have the mark."""
    return "".join(each for each in span.strip() if not unicodedata.category(each).startswith("M"))


@pytest.mark.parametrize("name", NAMES)
def test_each_token_covers_the_characters_that_the_library_says(name, python_with):
    rng, file = random.Random(0), download(f"hf://{name}/tokenizer.json")
    texts = [*TEXTS, *("".join(rng.choices("".join(TEXTS[:5]), k=40)) for _ in range(300))]
    offsets = Offsets(Tokens(TextConfig(tokenizer=str(file)), 512))
    expected = ask(python_with("old-tokenizers", "tokenizers==0.23.*"), "by_tokenizers", file, texts)
    wrong = []
    for text, (ids, spans) in zip(texts, expected, strict=True):
        for token, ours, (start, end) in zip(ids, offsets.of(text, ids), spans, strict=True):
            if bare(offsets._tokens.spelling(token).strip("▁Ġ")) and bare(text[slice(*ours)]) != bare(
                text[start:end]
            ):
                wrong.append((text, offsets._tokens.spelling(token), text[slice(*ours)], text[start:end]))
    assert wrong == []

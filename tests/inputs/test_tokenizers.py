"""Real tokenizers of the families that count positions differently, and vocabularies as editors save them."""

import pytest

from support.interfaces import interface, prepared
from tensorgate.locations import download

TENSORS = [(name, "int64", ("batch", "length")) for name in ("input_ids", "position_ids", "attention_mask")]


def tokens(tokenizer, text):
    model = interface(TENSORS, {"text": {"text": {"tokenizer": str(tokenizer), "length": 12}}})
    return {name: array[0].tolist() for name, array in prepared(model, text=text).items()}


@pytest.mark.parametrize(
    "name",
    ["FacebookAI/roberta-base", "FacebookAI/xlm-roberta-base", "sentence-transformers/all-mpnet-base-v2"],
)
def test_robertas_kin_count_from_the_pad_id_and_take_special_tokens_as_text(name):
    found = tokens(download(f"hf://{name}/tokenizer.json"), "a </s> <s>")
    count = sum(found["attention_mask"])
    # As transformers' create_position_ids_from_input_ids has it, with a pad id of 1.
    assert found["position_ids"] == [*range(2, 2 + count), *[1] * (12 - count)]
    assert [at for at, token in enumerate(found["input_ids"]) if token in (0, 2)] == [0, count - 1]


@pytest.mark.parametrize(
    ("newline", "ending"), [("\r", ""), ("\r\n", "\r\n"), ("\n", "\n   "), ("\n", "\n \n\n")]
)
def test_a_vocabulary_with_any_line_ends(tmp_path, newline, ending):
    (file := tmp_path / "vocab.txt").write_bytes(
        (newline.join(["[PAD]", "[UNK]", "[CLS]", "[SEP]", "a", "b"]) + ending).encode()
    )
    found = tokens(file, "b a")
    assert (found["input_ids"][:5], found["position_ids"][:5]) == ([2, 5, 4, 3, 0], [0, 1, 2, 3, 0])

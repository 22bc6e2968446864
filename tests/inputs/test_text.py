import json
import subprocess
import sys

import pytest
from huggingface_hub import hf_hub_download

from support import MODELS
from support.interfaces import interface, prepared
from tensorgate.errors import BadInput, LoadError

WORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "a", "cat", "##s", "猫", "[", "]", "sep"]
IDS, MASK = ("input_ids", "int64", ("batch", "n")), ("attention_mask", "int32", ("batch", "n"))


@pytest.fixture
def vocab(tmp_path):
    (tmp_path / "vocab.txt").write_bytes("\r\n".join(WORDS).encode("utf-8-sig"))
    return str(tmp_path / "vocab.txt")


def text_model(tokenizer, tensors=(IDS,), **options):
    return interface(tensors, {"text": {"text": {"tokenizer": tokenizer, **options}}})


def test_texts_are_padded_per_batch(vocab):
    tensors = prepared(text_model(vocab), text=["A Cats", "猫"])
    assert tensors["input_ids"].tolist() == [[2, 4, 5, 6, 3], [2, 7, 3, 0, 0]]


def test_a_fixed_length_cuts_and_says_so(vocab):
    model = text_model(vocab, [IDS, MASK], length=4)
    tensors = prepared(model, text=["a cat", "a cat a", ""])
    assert tensors["input_ids"].tolist() == [[2, 4, 5, 3], [2, 4, 5, 3], [2, 3, 0, 0]]
    assert tensors["attention_mask"].tolist() == [[1] * 4, [1] * 4, [1, 1, 0, 0]]
    assert model.finish({"y": None}, tensors)["truncated"].tolist() == [False, True, False]


def test_pairs_get_segments(vocab):
    model = text_model(vocab, [IDS, ("token_type_ids", "int64", ("batch", "n"))], pairs=True)
    tensors = prepared(model, text=["a", "cat"])
    assert (tensors["input_ids"].tolist(), tensors["token_type_ids"].tolist()) == (
        [[2, 4, 3, 5, 3]],
        [[0, 0, 0, 1, 1]],
    )


def test_a_clients_special_tokens_stay_text():
    model = text_model(hf_hub_download("Xenova/all-MiniLM-L6-v2", "tokenizer.json"))
    assert prepared(model, text="[SEP]")["input_ids"].tolist()[0].count(102) == 1


def test_the_models_own_tensors_may_be_sent_instead(vocab):
    model = text_model(vocab, [IDS, MASK])
    assert prepared(model, input_ids=[2, 3], attention_mask=[1, 1])["input_ids"].tolist() == [[2, 3]]
    with pytest.raises(BadInput, match="'attention_mask' is missing"):
        prepared(model, input_ids=[2, 3])


@pytest.mark.parametrize(("text", "cause"), [([1, 2], "expected text"), (b"caf\xe9 au lait", "not UTF-8")])
def test_refusals(vocab, text, cause):
    with pytest.raises(BadInput, match=cause):
        prepared(text_model(vocab), text=text)


def test_a_vocabulary_larger_than_the_models_fails_the_load(vocab):
    with pytest.raises(LoadError, match="the model's table has 10 rows"):
        text_model(vocab, [(*IDS, None, (0, 9))])


def test_a_template_reproduces_paddle_servings_chinese_bert_reader(package_files):
    vocab = hf_hub_download("google-bert/bert-base-uncased", "vocab.txt")
    texts = ["中国的首都是北京。", "This is China, Paddle's home!", "很长的句子" * 9, "Ünïcödé\tand  spaces"]
    command = [
        sys.executable,
        MODELS / "chinese_bert_reader.py",
        package_files("paddle-serving-app==0.9.0", "six"),
        vocab,
    ]
    expected = json.loads(subprocess.check_output(command, input=json.dumps(texts).encode()))
    tensors = [(name, "float32" if "mask" in name else "int64", ("batch", 20, 1)) for name in expected[0]]
    found = prepared(text_model(vocab, tensors, template="[CLS] $A"), text=texts)
    assert {name: found[name][..., 0].tolist() for name, _, _ in tensors} == {
        name: [feed[name] for feed in expected] for name in expected[0]
    }

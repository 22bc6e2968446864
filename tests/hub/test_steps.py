"""The hub's steps on a model of another backend."""

import pytest

TAGGER = """
import numpy as np

def predict(ids):
    return np.eye(3, dtype="float32")[np.select([ids == 5, ids > 5], [1, 2])] * 9
"""


@pytest.mark.parametrize(
    "options", [{"labels": ["O", "B-LOC", "I-LOC"]}, {"labels": ["O", "LOC-B", "LOC-I"], "tags": "after"}]
)
def test_entities_count_characters_of_the_text_as_it_was_sent(serve, tmp_path, options):
    (tmp_path / "tagger.py").write_text(TAGGER)
    (tmp_path / "vocab.txt").write_text("[PAD] [UNK] [CLS] [SEP] in sao pau ##lo".replace(" ", "\n"))
    inputs = {"text": {"text": str(tmp_path / "vocab.txt"), "tensor": "ids"}}
    entry = {
        "path": tmp_path / "tagger.py",
        "inputs": inputs,
        "outputs": {"tags": {"steps": [{"entities": options}]}},
    }
    reply = serve({"models": {"m": entry}}).predict("m", ["🙂 in  São Paulo, SAO", "in", ""])
    assert reply["word"] == [["São Paulo", "SAO"], [], []]
    assert (reply["label"][0], reply["start"][0], reply["end"][0]) == (["LOC", "LOC"], [6, 17], [15, 20])

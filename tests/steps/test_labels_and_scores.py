"""What is called a probability is one, and a label belongs to its own class."""

import numpy as np
import pytest

from support.interfaces import STEPS, interface, prepared
from tensorgate.interface.interface import Interface
from tensorgate.steps.labels import read_labels

LOGITS = np.float32([[4.695, 0.1, -2]])
SHARES = np.float32([[0.7, 0.2, 0.1]])


def finished(step, seen, scores):
    """`seen` is what the model gave at load."""
    shape, x = ("batch", *scores.shape[1:]), {"x": np.ones((1, 1), "f")}
    draft = interface(
        [("x", "float32", ("batch", 1))], results=[("y", "float32", shape)], outputs={"y": {"steps": [step]}}
    )
    return Interface(draft.try_out([(1, x, {"y": seen})] * 2), STEPS).finish({"y": scores}, {})


def softmax(scores):
    return np.exp(scores) / np.exp(scores).sum(-1, keepdims=True)


@pytest.mark.parametrize(
    ("options", "seen", "scores", "expected"),
    [
        ({}, LOGITS, LOGITS, softmax(LOGITS)),
        ({}, LOGITS, SHARES, softmax(SHARES)),
        ({}, SHARES, SHARES, SHARES),
        ({}, SHARES / 2, SHARES + 0.2, SHARES + 0.2),
        ({}, SHARES / 2, LOGITS, softmax(LOGITS)),
        ({}, np.log(SHARES), np.log(SHARES), SHARES),
        ({"softmax": False}, LOGITS, LOGITS, LOGITS),
        ({}, np.float32([[-3]]), np.float32([[0]]), [[0.5]]),
    ],
    ids=["logits", "small logits", "softmax", "sigmoids", "logits unseen", "logarithms", "raw", "one logit"],
)
def test_classify_gives_probabilities(options, seen, scores, expected):
    found = finished({"classify": {"top": 5, **options}}, seen, scores)
    np.testing.assert_allclose(found["prob"], expected, rtol=1e-5)


def test_ctc_scores_logits_as_probabilities():
    logits = np.float32(np.eye(3)[[[1, 0, 2]]] * 10.03)
    found = finished({"ctc": ["a", "b"]}, logits, logits)
    assert (found["text"][0], found["score"][0]) == (b"ab", pytest.approx(softmax(logits).max()))


@pytest.mark.parametrize("labels", [None, ["a", "b"]])
@pytest.mark.parametrize("is_yolov8", [True, False])
def test_boxes_reads_detections_along_either_axis(labels, is_yolov8):
    table = np.zeros((1, 21, 6), "f")
    table[0, 5] = [4, 4, 2, 6, 0.1, 0.9]
    table = table.swapaxes(1, 2) if is_yolov8 else table
    step = {"boxes": {"columns": ["cx", "cy", "w", "h", "scores"], "labels": labels}}
    model = interface(
        [("x", "uint8", ("batch", 8, 8, 3), "NHWC")],
        {"x": {"image": "rgb"}},
        [("y", "float32", ("batch", *table.shape[1:]))],
        {"y": {"steps": [step]}},
    )
    sides = prepared(model, x=np.zeros((8, 8, 3), "uint8"))
    found = model.finish({"y": table}, sides)
    assert (found["boxes"][0].tolist(), found["label"][0].tolist()) == (
        [[3, 1, 5, 7]],
        [b"b" if labels else 1],
    )
    assert not len(model.finish({"y": table}, sides, {"threshold": 0.95})["boxes"][0])


@pytest.mark.parametrize(
    "text",
    [
        "0 cat\n2 dog\n1 bird\n",
        "2:dog\r\n0:cat\r\n1:bird",
        "id,label\n0,cat\n1,bird\n2,dog",
        "3 dog\n1 cat\n2 bird",
        "cat,0\nbird,1\ndog,2",
        "dog 2\ncat 0\nbird 1",
        '["cat", "bird", "dog"]',
        '{"2": "dog", "0": "cat", "1": "bird"}',
        '{"dog": 2, "cat": 0, "bird": 1}',
        '{"0": ["n01", "cat"], "1": ["n02", "bird"], "2": ["n03", "dog"]}',
        '{"id2label": {"0": "cat", "1": "bird", "2": "dog"}, "hidden_size": 8}',
        "{0: 'cat',\n 2: \"dog\",\n 1: 'bird'}\n",
    ],
)
def test_labels_are_read_by_their_index(tmp_path, text):
    (file := tmp_path / "labels").write_text(text)
    assert read_labels(file) == ["cat", "bird", "dog"]


@pytest.mark.parametrize(
    "labels",
    [
        ["1 star", "2 stars", "3 stars"],
        ["class 0", "class 1"],
        ["30 km/h", "20 km/h"],
        ["0", "1"],
        ["[a]", "[b]"],
    ],
)
def test_a_number_in_a_label_stays(tmp_path, labels):
    (file := tmp_path / "labels").write_text("\n".join(labels))
    assert read_labels(file) == labels


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("0 a\n1 b\n1 c", "one index to two"),
        ("{0: 'a', 1: }", "neither JSON nor"),
        ('{"a": "b"}', "neither a list"),
    ],
)
def test_labels_that_cannot_be_placed_are_refused(tmp_path, text, cause):
    (file := tmp_path / "labels").write_text(text)
    with pytest.raises(ValueError, match=cause):
        read_labels(file)

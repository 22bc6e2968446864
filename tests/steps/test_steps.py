"""Each step against OpenCV, Pillow or arithmetic done by hand."""

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from support.interfaces import interface, prepared
from tensorgate.errors import LoadError
from tensorgate.steps import Context
from tensorgate_paddle.steps.text_boxes import TextBoxes

PHOTO = np.random.default_rng(0).integers(0, 256, (60, 100, 3), "uint8")
PICTURE = ("x", "uint8", ("batch", "h", "w", 3), "NHWC")


def picture_model(steps, tensor=PICTURE, **outputs):
    return interface([tensor], {"x": {"image": "rgb", "steps": steps}}, **outputs)


def through(*steps, photo=PHOTO):
    return prepared(picture_model(list(steps)), x=photo)["x"][0]


@pytest.mark.parametrize("method", ["nearest", "bilinear", "bicubic", "lanczos"])
def test_resampling_equals_pillows_and_opencvs(method):
    pillow = Image.fromarray(PHOTO).resize((37, 71), getattr(Image, method.upper()))
    flag = {"nearest": cv2.INTER_NEAREST, "bilinear": cv2.INTER_LINEAR, "bicubic": cv2.INTER_CUBIC}
    opencv = cv2.resize(PHOTO, (37, 71), interpolation=flag.get(method, cv2.INTER_LANCZOS4))
    for library, expected in (("pillow", pillow), ("opencv", opencv)):
        assert (through({"resize": {"size": [71, 37], "filter": f"{library}-{method}"}}) == expected).all()


@pytest.mark.parametrize(
    ("step", "size"),
    [
        ({"resize": {"shorter": 30}}, (30, 50)),
        ({"resize": {"longer": 30}}, (18, 30)),
        ({"resize": {"height": 48}}, (48, 80)),
        ({"resize": {"shorter": 600, "max": 200}}, (120, 200)),
        ({"resize": {"max": 960, "multiple": 32}}, (64, 96)),
        ({"resize": {"multiple": 32, "round": "up"}}, (64, 128)),
        ({"resize": {"letterbox": [50, 40]}}, (50, 40)),
        ({"pad": {"size": [70, 10], "multiple": 16}}, (80, 112)),
        ({"crop": {"size": [5, 6], "at": [1, 2]}}, (5, 6)),
    ],
)
def test_sizes(step, size):
    assert through(step).shape == (*size, 3)


def test_letterbox_crop_and_channel_order():
    boxed = through({"resize": {"letterbox": 100, "fill": 114}})
    assert (boxed[20:80] == PHOTO).all()
    assert (boxed[:20] == 114).all()
    assert (through({"center_crop": [20, 30]}, "swap_channels") == PHOTO[20:40, 35:65, ::-1]).all()


def finished(steps, scores, opening=(), photo=PHOTO, **others):
    arrays = {"y": np.float32(scores), **others}
    results = [(name, array.dtype.name, ("batch", *array.shape[1:])) for name, array in arrays.items()]
    model = picture_model(list(opening), results=results, outputs={"y": {"steps": steps}})
    return model.finish(arrays, prepared(model, x=photo))


def test_scores():
    np.testing.assert_allclose(
        finished(["sigmoid"], [[0, -200, np.log(3)]])["y"], [[0.5, 0, 0.75]], atol=1e-7
    )
    np.testing.assert_allclose(
        finished(["softmax"], [[1000, 1000 + np.log(3)]])["y"], [[0.25, 0.75]], atol=1e-4
    )
    np.testing.assert_allclose(finished(["l2_norm"], [[3, 4], [0, 0]])["y"], [[0.6, 0.8], [0, 0]])
    assert finished([{"threshold": 0.7}], [[0.69, 0.7]])["y"].tolist() == [[False, True]]
    top = finished([{"classify": {"labels": ["a", "b", "c"], "top": 2, "softmax": False}}], [[1, 3, 2]])
    assert (top["label"].tolist(), top["prob"].tolist()) == ([[b"b", b"c"]], [[3, 2]])


def test_ctc_merges_repeats_and_drops_blanks():
    path = np.eye(4)[[[1, 1, 0, 1, 3, 2], [0] * 6]] * 0.5
    result = finished([{"ctc": ["a", "猫"]}], path)
    assert (result["text"].tolist(), result["score"].tolist()) == (["aa 猫".encode(), b""], [0.5, 0])


@given(
    st.sampled_from(
        [{"resize": [90, 50]}, {"resize": {"letterbox": 200}}, {"pad": {"size": 150, "align": "center"}}]
    ),
    st.booleans(),
)
def test_a_box_found_on_the_tensor_lands_on_the_same_pixels_of_the_original(step, crop):
    photo = np.zeros((60, 100, 3), "uint8")
    photo[20:40, 40:70] = 255
    opening = [{"crop": {"size": [50, 80], "at": [4, 10]}}] * crop + [step]
    rows, columns = np.nonzero(through(*opening, photo=photo)[..., 0] > 127)
    box = [0, 0.9, columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]
    np.testing.assert_allclose(
        finished(["boxes"], [[box]], opening, photo)["boxes"][0], [[40, 20, 70, 40]], atol=1
    )


def test_boxes_with_class_scores_threshold_and_suppression():
    options = {
        "columns": ["cx", "cy", "w", "h", "scores"],
        "coordinates": "relative",
        "nms": 0.5,
        "labels": ["a", "b"],
    }
    table = [[0.5, 0.5, 0.2, 0.5, *scores] for scores in ([0.7, 0], [0.9, 0], [0, 0.8], [0.1, 0.2])]
    result = finished([{"boxes": options}], [table])
    assert result["label"][0].tolist() == [b"a", b"b"]
    np.testing.assert_allclose(result["boxes"][0], [[40, 15, 60, 45]] * 2, atol=1e-4)


@pytest.mark.parametrize(
    ("opening", "closing", "cause"),
    [
        ([{"resize": {"shorter": 28}}], [], "is not the model's tensor"),
        ([{"resize": 28}, "invert", {"scale": "1/255"}], [], "put `scale: 1/255` before it"),
        ([{"resize": 28}, {"normalize": {"mean": [1, 2]}}], [], "do not fit 3 channel"),
        ([{"resize": 28}, "softmax"], [], "belongs on an output"),
        ([{"resize": 28}], ["softmax", "softmax"], "a softmax already"),
        ([{"resize": 28}], [{"classify": ["a", "b"]}], "2 labels, and the model has 3 classes"),
        ([{"resize": 28}], ["classify", "sigmoid"], "must be an output's last step"),
        ([{"resize": 28}], ["mean_pool"], "exactly one text input"),
        ([{"resize": 28}], [{"classify": "absent.txt"}], "No such file"),
    ],
)
def test_a_chain_that_cannot_work_is_refused_at_load(opening, closing, cause):
    tensor, results = ("x", "float32", ("batch", 3, 28, 28), "NCHW"), [("y", "float32", ("batch", 3))]
    with pytest.raises(LoadError, match=cause):
        picture_model(opening, tensor, results=results, outputs={"y": {"steps": closing}})


def test_the_words_of_a_large_tilted_line_are_read_from_the_left():
    scores = np.zeros((300, 800), np.float32)
    scores[70:110, 40:300] = scores[54:94, 420:700] = scores[190:230, 20:200] = 1
    context = Context(sides={"@frame": np.array([[300, 800, 1, 1, 0, 0, 300, 800]])})
    (boxes,) = TextBoxes().apply(scores[None, None], context)["boxes"]
    assert boxes.mean(1)[:, 0].round(-1).tolist() == [170, 560, 110]

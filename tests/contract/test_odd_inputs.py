"""Inputs that were once misread, or answered with a 500."""

import json

import numpy as np
import pytest

from support.gateway import npy
from support.interfaces import interface, prepared
from tensorgate.contract.normalize import normalize
from tensorgate.contract.request import Value
from tensorgate.errors import BadInput
from tensorgate.formats.paddle_values import read_tensor
from tensorgate.formats.v2 import read_infer
from tensorgate.steps.labels import read_labels
from tensorgate.tensors.spec import TensorSpec


def column(data):
    return normalize(TensorSpec("x", "float32", ("batch", 1)), Value(data), []).ravel().tolist()


def test_a_typographic_minus_is_a_minus_and_no_header():
    assert column("\N{MINUS SIGN}1\n2\n".encode()) == [-1, 2]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"NA\n1\n2\n", "line 1, column 1 holds 'NA'"),
        (npy(np.zeros((10**9, 0))), "empty rows"),
        (b"#DIV/0!\n1\n", "line 1, column 1"),
        (npy(np.array(["a"]))[:-4] + b"\xff" * 4, "not Unicode"),
    ],
)
def test_refused(data, cause):
    with pytest.raises(BadInput, match=cause):
        column(data)


@pytest.mark.parametrize("fields", [{"lod": [0, 1.5, 3]}, {"lod": [0, "NaN", 3]}, {"elem_type": np.ones(2)}])
def test_a_paddle_tensor_with_odd_numbers_in_its_description(fields):
    with pytest.raises(BadInput, match=next(iter(fields))):
        read_tensor({"int64_data": [1, 2, 3], **fields})


def test_a_v2_tensor_cannot_state_billions_of_empty_rows():
    tensor = {"name": "x", "datatype": "FP32", "shape": [10**9, 0], "parameters": {"binary_data_size": 0}}
    with pytest.raises(BadInput, match="empty rows"):
        read_infer(json.dumps({"inputs": [tensor]}).encode(), {}, interface([("x", "float32", ("batch", 1))]))


def test_deep_nesting_for_a_sequence_is_refused_without_walking_it_again_and_again():
    nested = json.loads("[" * 60 + '"a"' + "]" * 60)
    with pytest.raises(BadInput, match="axes"):
        normalize(TensorSpec("x", "int64", ("batch", "n"), ragged=1), Value(nested), [])


def test_an_empty_tensor_of_picture_files_never_reaches_the_model():
    model = interface([("x", "uint8", ("batch", "h", "w", 3), "NHWC")], {"x": {"image": "rgb"}})
    with pytest.raises(BadInput, match="no pictures"):
        prepared(model, x=np.empty(0, object))


def test_one_file_with_no_axes_for_a_sequence():
    with pytest.raises(BadInput):
        normalize(TensorSpec("x", "int64", ("batch", "n"), ragged=1), Value([b"2,2"], (), "bytes"), [])


@pytest.mark.parametrize(
    "text",
    [
        'tench\n"goldfish, ""gold"""\n',
        '0,tench\n1,"goldfish, ""gold"""\n',
        '"0","tench"\r\n"1","goldfish, ""gold"""\r\n',
        '0.0;tench\n1.0;goldfish, "gold"\n',
    ],
)
def test_labels_as_a_spreadsheet_saves_them(tmp_path, text):
    (tmp_path / "labels.csv").write_text(text)
    assert read_labels(tmp_path / "labels.csv") == ["tench", 'goldfish, "gold"']

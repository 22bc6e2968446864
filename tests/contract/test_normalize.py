"""The table in docs/contract.md, row by row."""

import json
import struct

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from support.gateway import npy
from tensorgate.contract.jsontext import parse_json
from tensorgate.contract.normalize import normalize
from tensorgate.contract.request import Value
from tensorgate.errors import BadInput
from tensorgate.tensors.dtypes import INTEGERS, numpy_dtype
from tensorgate.tensors.spec import TensorSpec


def fit(data, dtype="float32", shape=("batch", 2), stated=None, **spec):
    return normalize(TensorSpec("x", dtype, shape, **spec), Value(data, **(stated or {})), [])


IMAGE = {"shape": ("batch", 3, 4, 5), "layout": "NCHW"}
PLANES = np.arange(60).reshape(1, 3, 4, 5)


@pytest.mark.parametrize(
    ("data", "spec", "expected"),
    [
        (np.array([[0, 255]], "uint8"), {}, [[0, 255]]),
        (np.array([[0.5, 2]], ">f8"), {}, [[0.5, 2]]),
        (np.array([[1.0, -3.0]]), {"dtype": "int32"}, [[1, -3]]),
        ([[2**63 - 1, 2**53 + 1]], {"dtype": "int64"}, [[2**63 - 1, 2**53 + 1]]),
        ([[2**64 - 1, 0]], {"dtype": "uint64"}, [[2**64 - 1, 0]]),
        ([[0.5, 1]], {"dtype": "float16"}, [[0.5, 1]]),
        ([[0.5, 1]], {"dtype": "bfloat16"}, [[0.5, 1]]),
        ([[0, 1]], {"dtype": "bool"}, [[False, True]]),
        ("1, 2; 3,4e0", {}, [[1, 2], [3, 4]]),
        ([1, 2], {}, [[1, 2]]),
        (["NaN", "-Infinity"], {}, [[np.nan, -np.inf]]),
        (np.asfortranarray([[1, 2], [3, 4]]), {}, [[1, 2], [3, 4]]),
        (np.arange(8).reshape(2, 4)[:, ::2], {}, [[0, 2], [4, 6]]),
        (PLANES.transpose(0, 2, 3, 1), IMAGE, PLANES),
        (PLANES[0].transpose(1, 2, 0), IMAGE, PLANES),
        (PLANES, {"shape": ("batch", 4, 5, 3), "layout": "NHWC"}, PLANES.transpose(0, 2, 3, 1)),
        (np.arange(20), {"shape": ("batch", 1, 4, 5), "layout": "NCHW"}, np.arange(20).reshape(1, 1, 4, 5)),
        (np.ones((1, 4, 5)), {"shape": ("batch", 1, 4, 5), "layout": "NCHW"}, np.ones((1, 1, 4, 5))),
        ([1, 2, 3, 4], {"stated": {"shape": (2, 2)}}, [[1, 2], [3, 4]]),
        ([[0, 9]], {"dtype": "int64", "range": (0, 9)}, [[0, 9]]),
        ([[0, 0.1]], {"range": (0, 0.1)}, [[0, 0.1]]),
    ],
)
def test_what_arrives_becomes(data, spec, expected):
    result = fit(data, **spec)
    np.testing.assert_array_equal(
        result, np.array(expected, numpy_dtype(spec.get("dtype", "float32"))), strict=True
    )
    assert result.flags.c_contiguous


def test_a_stated_layout_beats_an_exact_fit():
    cube = np.arange(27).reshape(1, 3, 3, 3)
    spec = {"shape": ("batch", 3, 3, 3), "layout": "NCHW"}
    assert (fit(cube, **spec) == cube).all()
    assert (fit(cube, stated={"layout": "NHWC"}, **spec) == cube.transpose(0, 3, 1, 2)).all()


@pytest.mark.parametrize(
    ("data", "spec", "cause"),
    [
        ([[1e39, 0]], {}, "too large for float32"),
        ([[70000, 0]], {"dtype": "float16"}, "too large for float16"),
        ([[2.5, 0]], {"dtype": "int64"}, "whole numbers"),
        ([[2**40, 0]], {"dtype": "int32"}, "outside the range of int32"),
        (np.array([[2.0**63, 0]]), {"dtype": "int64"}, "outside the range of int64"),
        ([["NaN", 0]], {"dtype": "int32"}, "whole numbers"),
        ([[2, 0]], {"dtype": "bool"}, "outside the range"),
        ([[1, 2], [3]], {}, "ragged"),
        ([[1, None]], {}, "null"),
        ([[1, "two"]], {}, "the word 'two'"),
        ([[1, "2"]], {}, "the word '2'"),
        ([[1, True]], {}, "true or false"),
        ([], {}, "no rows"),
        (np.zeros((0, 2)), {}, "no rows"),
        ([1, 2, 3, 4], {}, "a flat list is one sample"),
        ([1, 2, 3], {"shape": ("batch", 1)}, "a flat list is one sample"),
        (np.arange(60), IMAGE, "order of its axes"),
        (np.ones((1, 3, 5, 4)), IMAGE, r"expected shape \[batch, 3, 4, 5\], got \[1, 3, 5, 4\]"),
        (PLANES.transpose(0, 2, 3, 1), {"shape": IMAGE["shape"]}, "expected shape"),
        (np.ones((3, 9, 3)), {"shape": ("batch", 3, "h", "w"), "layout": "NCHW"}, "could mean"),
        ([1, 2, 3], {"stated": {"shape": (2, 2)}}, "says 4 values, and data holds 3"),
        ([[300, 1]], {"stated": {"dtype": "uint8"}}, "outside the range of uint8"),
        ([[-1, 0]], {"dtype": "int64", "range": (0, 9)}, "-1 is outside the range 0 to 9"),
        ([["NaN", 0]], {"range": (0, 1)}, "outside the range"),
        (np.array([[1j, 0]]), {}, "expected numbers"),
        ([[1, 2]], {"dtype": "bytes"}, "expected text or bytes"),
    ],
)
def test_refused(data, spec, cause):
    with pytest.raises(BadInput, match=cause):
        fit(data, **spec)


numbers = arrays.arrays(
    arrays.integer_dtypes() | arrays.unsigned_integer_dtypes() | arrays.floating_dtypes(), (2, 2)
)


@given(numbers, st.sampled_from(INTEGERS), st.booleans())
def test_a_cast_to_integers_is_exact_or_refused(array, dtype, transposed):
    array = array.T if transposed else array
    values, limits = array.ravel().tolist(), np.iinfo(dtype)
    if all(value % 1 == 0 and limits.min <= value <= limits.max for value in values):
        assert fit(array, dtype).ravel().tolist() == values
    else:
        with pytest.raises(BadInput):
            fit(array, dtype)


@given(arrays.array_shapes(max_dims=4, max_side=3), st.lists(st.integers(1, 3), max_size=3))
def test_without_a_layout_no_repair_moves_a_value(sent, sample):
    array = np.arange(np.prod(sent)).reshape(sent)
    try:
        result = fit(array, shape=("batch", *sample))
    except BadInput:
        assert sent[1:] != tuple(sample)
    else:
        assert result.shape[1:] == tuple(sample)
        assert result.ravel().tolist() == array.ravel().tolist()


@given(numbers, st.sampled_from(["float16", "float32", "float64"]))
def test_a_cast_to_floats_only_rounds_or_is_refused(array, dtype):
    code = {"float16": "<e", "float32": "<f", "float64": "<d"}[dtype]
    try:
        expected = [struct.unpack(code, struct.pack(code, float(x)))[0] for x in array.ravel().tolist()]
    except OverflowError:
        with pytest.raises(BadInput, match="too large"):
            fit(array, dtype)
    else:
        np.testing.assert_allclose(fit(array, dtype).ravel(), expected, rtol=np.finfo(dtype).eps)


@given(arrays.array_shapes(min_dims=4, max_dims=4, max_side=3), st.permutations(range(4)))
def test_any_stated_layout_puts_each_value_in_its_place(shape, axes):
    array = np.arange(np.prod(shape)).reshape(shape)
    stated = {"layout": "".join("NCHW"[axis] for axis in axes)}
    result = fit(array.transpose(axes), shape=("batch", *shape[1:]), layout="NCHW", stated=stated)
    assert result.tolist() == array.tolist()


@given(arrays.array_shapes(min_dims=3, max_dims=3, max_side=3), st.booleans())
def test_channels_last_is_transposed_or_fits_as_it_is_or_is_refused(sample, batched):
    planes = np.arange(np.prod(sample)).reshape(1, *sample)
    sent = planes.transpose(0, 2, 3, 1)
    try:
        result = fit(sent if batched else sent[0], shape=("batch", *sample), layout="NCHW")
    except BadInput as error:
        assert "could mean" in str(error)  # noqa: PT017
    else:
        assert result.tolist() == (sent if sent.shape == planes.shape else planes).tolist()


@given(st.sampled_from(["float32", "float64", "int64", "uint64", "int8"]), st.data())
def test_every_way_to_send_an_array_gives_that_array(dtype, data):
    array = data.draw(arrays.arrays(dtype, arrays.array_shapes(min_dims=2, max_dims=2, max_side=4)))
    assume(array[0].tolist() != list(range(array.shape[1])))  # in a CSV file, these may be column numbers
    lines = [",".join(map(repr, row)) for row in array.tolist()]
    header = ",".join(f"column {number}" for number in range(array.shape[1]))
    forms = [
        array,
        npy(np.asfortranarray(array.astype(array.dtype.newbyteorder()))),
        [npy(row) for row in array],
        parse_json(json.dumps(array.tolist()).encode(), exact="int" in dtype),
        ";".join(lines),
        "\n".join(lines).encode(),
        "\r\n".join([header, *lines]).encode("utf-16"),
    ]
    for form in forms:
        np.testing.assert_array_equal(fit(form, dtype, ("batch", array.shape[1])), array, strict=True)


@given(st.lists(st.lists(st.integers(-(2**63), 2**63 - 1), min_size=1, max_size=4), min_size=1, max_size=4))
def test_a_sequence_keeps_each_row_whole(rows):
    result = fit(parse_json(json.dumps(rows).encode(), exact=True), "int64", ("batch", "n"), ragged=1)
    assert [row.tolist() for row in result] == rows


@given(numbers, st.integers(-9, 9), st.integers(0, 200))
def test_a_range_admits_exactly_what_lies_in_it(array, low, span):
    if all(low <= value <= low + span for value in array.ravel().tolist()):
        assert fit(array, "float64", range=(low, low + span)).tolist() == array.tolist()
    else:
        with pytest.raises(BadInput):
            fit(array, "float64", range=(low, low + span))

"""The fast JSON reader and writer against the standard library."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from tensorgate.contract.jsontext import parse_json
from tensorgate.errors import BadRequest
from tensorgate.formats.json_values import dumps, jsonable, row_texts

leaves = (
    st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.sampled_from(["[", "a", None, True])
)
blocks = arrays.arrays("int8", arrays.array_shapes(max_side=3)).map(np.ndarray.tolist)
documents = st.recursive(
    leaves | blocks, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=2), inner)
)


@given(documents)
def test_any_document_reads_as_the_standard_library_reads_it(document):
    parsed = parse_json(json.dumps(document).encode(), exact=True)
    assert json.loads(json.dumps(parsed, default=np.ndarray.tolist)) == document


@pytest.mark.parametrize(
    "text", ["[[1,2],[3]]", "[[1,2,3],[4],[5,6]]", "[1,[2],3]", "[[1,2],[3,[4]]]", "[[1],2]"]
)
def test_ragged_lists_are_not_flattened(text):
    assert json.dumps(parse_json(text.encode(), False), separators=",:", default=np.ndarray.tolist) == text


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (b'{"a": 1, "a": 2}', "twice"),
        (b"[" * 5000 + b"]" * 5000, "nested"),
        (b'{"a": [1,]}', "line 1"),
        (b'"\xff"', "UTF-8"),
        (rb'{"id": "\ud800"}', "surrogate"),
    ],
)
def test_bad_json_names_its_cause(text, cause):
    with pytest.raises(BadRequest, match=cause):
        parse_json(text, False)


@given(arrays.arrays(st.sampled_from(["f2", "f4", "f8", "i8", "u8", "?"]), arrays.array_shapes(max_side=3)))
def test_written_arrays_read_back_exactly_whole_and_by_row(array):
    for text in (dumps(jsonable(array)), b"[%b]" % b",".join(row_texts(array))):
        read = np.array(json.loads(text, parse_constant=pytest.fail), object)
        np.testing.assert_array_equal(read.astype(array.dtype), array)

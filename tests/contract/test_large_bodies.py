"""A body that is read a piece at a time gives what it would give whole. The pieces here are tiny."""

import json
import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from contract.test_json import documents
from support.interfaces import interface
from tensorgate.contract import jsontext, large_json, number_text, tables
from tensorgate.errors import GatewayError
from tensorgate.formats import (
    large_protobuf,
    native,
    paddle,
    paddle_protobuf,
    paddle_values,
    protobuf,
    v1,
    v2_grpc,
)


def in_pieces(size, work):
    with pytest.MonkeyPatch.context() as patch:
        for module in (jsontext, large_json, number_text, tables, paddle_values):
            patch.setattr(module, "PIECE_BYTES", size)
        patch.setattr(jsontext, "_MAX_WHOLE_BYTES", size + 2)
        patch.setattr(protobuf, "LARGE_BYTES", 0)
        patch.setattr(large_protobuf, "LARGE_BYTES", 8 * size)
        patch.setattr(large_protobuf, "_FEW_BYTES", 8)
        return work()


@given(documents, st.integers(1, 40), st.sampled_from([None, 1]), st.booleans())
def test_any_json_reads_as_the_standard_library_reads_it(document, size, indent, is_ascii):
    text = json.dumps([document, '\\"],\\', {"[": document}], indent=indent, ensure_ascii=is_ascii).encode()
    parsed = in_pieces(size, lambda: jsontext.parse_json(text, exact=True))
    assert json.loads(json.dumps(parsed, default=np.ndarray.tolist)) == json.loads(text)


@given(documents, st.integers(1, 40), st.randoms(use_true_random=False))
def test_json_with_a_byte_changed_is_refused_where_the_standard_library_refuses_it(document, size, rng):
    text = bytearray(json.dumps([document, [1, 2], {"k": "v"}]).encode())
    at = rng.randrange(1, len(text))
    text[at : at + rng.randrange(2)] = rng.choice([b"", b",", b"]", b"}", b"[", b'"', b":", b" 1"])
    try:
        json.loads(text)
    except json.JSONDecodeError:
        with pytest.raises(GatewayError, match="JSON"):
            in_pieces(size, lambda: jsontext.parse_json(bytes(text), exact=True))


def test_a_fault_in_large_json_has_its_line_and_column():
    text = b'{"inputs": [\n' + b"[1, 2],\n" * 700_000 + b"[1, ?]]}"
    with pytest.raises(GatewayError, match="line 700002, column 5"):
        jsontext.parse_json(text, False)


def made_rows(rng, dtype):
    pool = {
        "float32": [0, 1, 0.1, -2.5, 1e30, 16777217, "NaN", "-Infinity"],
        "float64": [0, 0.1, 1e300, 2**60, "NaN"],
        "int64": [0, -1, 16777217, 2**53 + 1, -(2**63)],
        "uint64": [0, 7, 2**64 - 1],
        "bool": [True, False],
    }[dtype]
    pool = rng.sample(pool, rng.randint(1, len(pool))) + rng.choice([[]] * 8 + [[None], [0.5], [1e39], ["a"]])
    width = rng.choice([1, 3, 30])
    runs = [value for _ in range(40) for value in [rng.choice(pool)] * rng.choice([1, 1, 20])]
    rows = [runs[at : at + width] for at in range(0, len(runs) - width + 1, width)]
    return rows + rng.choice([[]] * 9 + [[[1] * (width + 1)]])


def bodies_of(rows):
    cells = [[str(value).replace("Infinity", "inf") for value in row] for row in rows]
    yield native.read_body, json.dumps({"inputs": rows}), "json"
    yield native.read_body, json.dumps({"inputs": {"x": "; ".join(map(", ".join, cells))}}), "json"
    yield native.read_body, "".join(",".join(row) + "\r\n" for row in cells), "file"
    yield native.read_body, "".join(";".join(row).replace(".", ",") + ";\n\n" for row in cells), "file"
    yield v1.read_predict, json.dumps({"instances": [{"x": row} for row in rows]}), ""
    printed = "[" + "\n ".join("[" + "  ".join(row).replace("NaN", "nan") + "]" for row in cells) + "]"
    yield paddle.read_json, json.dumps({"key": ["x"], "value": [printed]}), ""


def outcome(model, read, body, options):
    try:
        (tensors,) = model.prepare(read(body, options, model)).parts
    except GatewayError as error:
        return error.status
    return tensors["x"].shape, tensors["x"].tobytes()


@pytest.mark.parametrize("dtype", ["float32", "float64", "int64", "uint64", "bool"])
def test_text_gives_the_same_tensor_or_refusal(dtype):
    rng, model, read_count = random.Random(dtype), interface([("x", dtype, ("batch", "n"))]), 0
    for _ in range(60):
        for read, body, content in bodies_of(made_rows(rng, dtype)):
            work = lambda: outcome(model, read, body.encode(), {"content": content})  # noqa: B023, E731
            whole = work()
            assert in_pieces(rng.randint(40, 200), work) == whole, body
            read_count += whole != 400
    assert read_count > 60


@pytest.mark.parametrize("seed", range(20))
def test_protobuf_gives_the_same_tensor_or_refusal(seed):
    rng = np.random.default_rng(seed)
    integers = (rng.integers(-(2**62), 2**62, 300) >> rng.integers(0, 63, 300)).tolist()
    model = interface([("x", "float64", ("batch", "n"))])
    tensor = {"name": "x", "shape": [3, 100]}
    contents = [("INT64", "int64_contents", integers), ("FP32", "fp32_contents", rng.random(300))]
    messages = [
        (
            v2_grpc.read_infer,
            v2_grpc.MESSAGES.new(
                "ModelInferRequest", inputs=[{**tensor, "datatype": kind, "contents": {field: values}}]
            ),
        )
        for kind, field, values in contents
    ]
    raw = {
        "inputs": [{**tensor, "datatype": "FP64"}],
        "raw_input_contents": [rng.random(300).tobytes()],
        "id": "a",
    }
    messages.append((v2_grpc.read_infer, v2_grpc.MESSAGES.new("ModelInferRequest", **raw)))
    pipeline = paddle_protobuf.PIPELINE_MESSAGES.new("Request", tensors=[{**tensor, "int64_data": integers}])
    bodies = [
        (read, message.SerializeToString())
        for read, message in (*messages, (paddle_protobuf.read_pipeline, pipeline))
    ]
    unpacked = (
        b"".join(b"\x15" + value.tobytes() for value in rng.random(50, "f")) + b"\xa0\x01\x01\xba\x01\x01x"
    )
    bodies.append((paddle_protobuf.read_pipeline, b"\x1a" + large_protobuf._varint(len(unpacked)) + unpacked))
    for read, body in bodies:
        assert outcome(model, read, body, {}) != 400
        for sent in (body, body[: rng.integers(1, len(body))], body + b"\xf8\x07\x01"):
            work = lambda: outcome(model, read, sent, {})  # noqa: B023, E731
            assert in_pieces(int(rng.integers(4, 20)), work) == work()

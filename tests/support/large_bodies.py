"""Bodies of any size in each format, as dense as it allows. Run directly, it reads them under a cap."""

import base64
import gzip
import io
import json
import os
import resource
import sys
import time

import numpy as np
import psutil

from support.gateway import npy, peak_memory
from support.interfaces import interface
from tensorgate.errors import GatewayError
from tensorgate.formats.large_protobuf import _varint
from tensorgate.interface.reader import prepare_body
from tensorgate.tensors.dtypes import total_bytes

NATIVE, V2, GRPC = "native:read_body", "v2:read_infer", "v2_grpc:read_infer"
ROWS = ("float32", ("batch", "n"))
IDS, STRINGS, SEQUENCES = (
    ("int64", ("batch", "n")),
    ("bytes", ("batch",)),
    ("int64", ("batch", "n"), None, None, 1),
)
FLOAT_ROW = json.dumps(np.random.default_rng(0).normal(size=1000).tolist()).encode()


def repeated(head, item, tail, size, between=b","):
    return b"".join([head, (item + between) * (size // len(item + between)), item, tail])


def field(number, content):
    return _varint(number << 3 | 2) + _varint(len(content)) + content


def grpc_tensor(datatype, count, rest=b""):
    return field(5, field(1, b"x") + field(2, datatype) + field(3, _varint(count)) + rest)


def v2_binary(datatype, count, raw):
    tensor = {
        "name": "x",
        "datatype": datatype,
        "shape": [count],
        "parameters": {"binary_data_size": len(raw)},
    }
    return json.dumps({"inputs": [tensor]}).encode().ljust(200) + raw


def npz(size):
    np.savez(file := io.BytesIO(), x=np.ones(size // 4, "f"))
    return file.getvalue()


def text(head, item, tail, between=b","):
    return lambda size: repeated(head, item, tail, size, between)


PART = b'--b\r\nContent-Disposition: form-data; name="x"\r\n\r\n'
PADDLE = b'{"key": ["x"], "value": ["'
# Each with its reader, the model's tensor, what makes it, and whether it is read or refused.
BODIES = {
    "json floats": (NATIVE, ROWS, text(b'{"inputs": [', FLOAT_ROW, b"]}"), True),
    "json zeros": (NATIVE, ROWS, text(b'{"inputs": [0.1,', b"0", b"]}"), True),
    "json ids": (NATIVE, IDS, text(b'{"inputs": [9007199254740993,', b"7", b"]}"), True),
    "json short rows": (NATIVE, ROWS, text(b'{"inputs": [', b"[1,2,3,4,5,6,7,8]", b"]}"), True),
    "json NaN": (NATIVE, ROWS, text(b'{"inputs": [', b"NaN,1", b"]}"), True),
    "json empty lists": (NATIVE, ROWS, text(b'{"inputs": [', b"[]", b"]}"), False),
    "json objects": (NATIVE, ROWS, text(b'{"inputs": [', b"{}", b"]}"), False),
    "json uneven": (NATIVE, SEQUENCES, text(b'{"inputs": [', b"[1],[1,2]", b"]}"), False),
    "json sequences": (NATIVE, SEQUENCES, text(b'{"inputs": [', b"[1,2,3,4,5,6,7,8]", b"]}"), False),
    "json strings": (NATIVE, STRINGS, text(b'{"inputs": [', b'"ab"', b"]}"), False),
    "json base64": (
        NATIVE,
        STRINGS,
        lambda size: b'{"inputs": {"b64": "%b"}}' % base64.b64encode(bytes(size * 3 // 4)),
        True,
    ),
    "json number text": (NATIVE, ROWS, text(b'{"inputs": "', b"1", b'"}'), True),
    "csv of one column": (NATIVE, ROWS, text(b"", b"0", b"", b"\n"), lambda size: size < 1 << 25),
    "csv floats": (NATIVE, ROWS, text(b"", FLOAT_ROW[1:-1], b"", b"\n"), True),
    "csv of one line": (NATIVE, ROWS, text(b"", b"10", b""), False),
    "npy": (NATIVE, ROWS, lambda size: npy(np.ones(size // 8)), True),
    "npy strings": (NATIVE, STRINGS, lambda size: npy(np.full(size // 2, b"ab")), False),
    "npz": (NATIVE, ROWS, npz, True),
    "multipart": (NATIVE, ROWS, text(PART + b"[", FLOAT_ROW, b"]\r\n--b--\r\n"), True),
    "gzip": (
        "compressed:read_compressed",
        ROWS,
        lambda size: gzip.compress(text(b'{"inputs": [', b"0", b"]}")(size), 1),
        True,
    ),
    "v1 instances": (
        "v1:read_predict",
        ROWS,
        text(b'{"instances": [', b'{"x": [0.125, 0.25, 0.375, 0.5, 0.625, 0.75]}', b"]}"),
        True,
    ),
    "v2 json": (
        V2,
        ROWS,
        text(b'{"inputs": [{"name": "x", "datatype": "FP32", "data": [', b"0.5", b"]}]}"),
        True,
    ),
    "v2 binary": (V2, ROWS, lambda size: v2_binary("FP32", size // 4, bytes(size)), True),
    "v2 binary strings": (
        V2,
        STRINGS,
        lambda size: v2_binary("BYTES", size // 5, b"\1\0\0\0a" * (size // 5)),
        False,
    ),
    "grpc raw": (GRPC, ROWS, lambda size: grpc_tensor(b"FP32", size // 4) + field(7, bytes(size)), True),
    "grpc ids": (
        GRPC,
        IDS,
        lambda size: grpc_tensor(b"INT64", size // 2, field(5, field(3, b"\x81\1" * (size // 2)))),
        True,
    ),
    "grpc empty inputs": (GRPC, ROWS, lambda size: field(5, b"") * (size // 2), False),
    "paddle printed": ("paddle:read_json", ROWS, text(PADDLE + b"[", b"1.25", b']"]}', b" "), True),
    "paddle grpc": (
        "paddle_protobuf:read_pipeline",
        ROWS,
        lambda size: field(3, b"\x15\0\0\0\0" * (size // 5) + b"\xa0\1\1" + field(23, b"x")),
        True,
    ),
    "paddle c++ json": (
        "paddle_protobuf:read_general",
        ROWS,
        text(b'{"tensor": [{"elem_type": 1, "float_data": [', b"0.5", b"]}]}"),
        True,
    ),
}


def read_under_a_cap(name, size):
    """In a child, whose peak is its own. The body itself counts as once its size."""
    read, tensor, make, _ = BODIES[name]
    model, body = interface([("x", *tensor)]), make(size)
    options = {"content": "multipart" if name == "multipart" else "unknown", "proto": "", "limit": 1 << 30}
    options |= {"inner": f"tensorgate.formats.{NATIVE}", **({"length": 200} if "v2 binary" in name else {})}
    if pid := os.fork():
        assert os.waitpid(pid, 0)[1] == 0
        return
    before, started, tensors = peak_memory(os.getpid()) - len(body), time.monotonic(), 0
    resource.setrlimit(resource.RLIMIT_AS, (_address_space() + 14 * size + (128 << 20),) * 2)
    try:
        prepared = prepare_body(f"tensorgate.formats.{read}", options, body, model)[1]
        tensors, outcome = sum(total_bytes(part["x"]) for part in prepared.parts), "read"
    except GatewayError as error:
        outcome = error.message
    found = {
        "peak": peak_memory(os.getpid()) - before,
        "tensors": tensors,
        "seconds": time.monotonic() - started,
    }
    print(json.dumps({"name": name, "outcome": outcome, **found}), flush=True)
    os._exit(0)


def _address_space():
    return psutil.Process().memory_info().vms


if __name__ == "__main__":
    for name in sys.argv[2:] or BODIES:
        read_under_a_cap(name, int(sys.argv[1]))

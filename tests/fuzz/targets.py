"""Every parser that we wrote, with what must hold for any input: it is refused in words, or read rightly.

A target gets a number that picks among its variations, and the bytes to read.
"""

import asyncio
import base64
import gzip
import io
import json
import struct
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import httpx
import numpy as np
from PIL import Image

from support import ROOT
from support.gateway import npy
from support.interfaces import REGISTRY, interface
from support.pictures import encoded
from tensorgate.config.document import ConfigError, Document
from tensorgate.config.loader import load_config
from tensorgate.contract.base64text import decode_base64
from tensorgate.contract.jsontext import parse_json
from tensorgate.contract.literals import from_lists
from tensorgate.contract.npy import MAGIC, read_npy
from tensorgate.contract.number_text import split_numbers
from tensorgate.errors import BadInput, LoadError, TooLarge
from tensorgate.formats import native
from tensorgate.formats import paddle_protobuf as paddle_messages
from tensorgate.formats.compressed import read_compressed
from tensorgate.limits import pixel_allowance
from tensorgate.pictures.documents import decode_page, pages_of
from tensorgate.pictures.files import decode_picture
from tensorgate.protocols import v1
from tensorgate.protocols.paddle import general, pipeline
from tensorgate.protocols.paddle import grpc as paddle_grpc
from tensorgate.protocols.responder import ReplyMeta
from tensorgate.protocols.v2 import grpc as v2_grpc
from tensorgate.protocols.v2 import rest as v2_rest
from tensorgate.runtime.dispatch.bulk_decoder import BulkDecoder
from tensorgate.runtime.dispatch.jobs import TensorJob
from tensorgate.steps.labels import read_labels
from tensorgate.tensors.dtypes import numpy_dtype
from tensorgate.tensors.spec import Signature, TensorSpec
from tensorgate_paddle import native as paddle_native
from tensorgate_paddle.exports.reader import read_export
from tensorgate_paddle.graph import Graph, Variable
from tensorgate_paddle.params import check_params
from tensorgate_paddle.programs import read_graph

pixel_allowance.set(1 << 20)  # decoding a forged 200 megapixels is allowed, and only slow

REFUSALS = (BadInput, TooLarge)
PAIR = ("batch", 2)
INTERFACES = [
    interface([("x", "float32", PAIR)]),
    interface([("x", "int64", ("batch", "n"))]),
    interface([("x", "bytes", ("batch",))]),
    interface([("x", "uint8", ("batch", "h", "w", 3), "NHWC")], {"x": {"image": "rgb"}}),
    interface([("x", "int64", ("batch", "n", 1), None, (0, 9), 1)]),
    interface([("x", "float32", ("batch", "n", 2), None, None, 1, True)]),
    interface([("x", "bfloat16", PAIR), ("z", "bool", ("batch",))]),
    interface([("x", "float16", ("batch", 1, 2, 2), "NCHW")]),
    interface([("x", "bfloat16", PAIR)], {"x": {"columns": ["a", "b"]}}),
]
MATRIX = np.float32([[1, 2], [3, 4]])
PNG = encoded(Image.new("RGB", (2, 2), "teal"))


class Target(NamedTuple):
    run: Callable
    seeds: list
    variations: int


TARGETS = {}


def target(*seeds, variations=1):
    def register(function):
        def run(choice, data):
            function(choice % variations, data)

        TARGETS[function.__name__] = Target(run, list(map(_as_bytes, seeds)), variations)

    return register


def body_target(*seeds):
    return target(*seeds, variations=len(INTERFACES))


def seeds_for(name, model):
    found = TARGETS[name]
    exported = {"paddle_program": "*.json", "paddle_parameters": "*.pdiparams"}
    seeds = [file.read_bytes() for file in model.glob(exported[name])] if name in exported else found.seeds
    return [bytes([choice]) + seed for choice in range(found.variations) for seed in seeds]


def _as_bytes(seed):
    if hasattr(seed, "SerializeToString"):
        return seed.SerializeToString(deterministic=True)
    return seed if isinstance(seed, bytes) else (seed if isinstance(seed, str) else json.dumps(seed)).encode()


def _b64(data):
    return base64.b64encode(data).decode()


def _file(name, data):
    Path(name).write_bytes(data)
    return Path(name)


def assert_fits(spec, array, depth=0):
    """What a backend is promised."""
    if depth < spec.ragged:
        for row in array:
            assert_fits(spec, row, depth + 1)
        return
    assert array.dtype == numpy_dtype(spec.dtype)
    assert spec.admits((1,) * depth + array.shape)
    assert array.size or spec.empty_rows
    assert array.flags.c_contiguous
    assert spec.dtype != "bytes" or all(type(item) is bytes for item in array.flat)
    assert not spec.range or spec.range[0] <= array.min() <= array.max() <= spec.range[1]


def serve(choice, read, body, options=None, write=None):
    """A request's whole way, with a model that returns its input."""
    model = INTERFACES[choice]
    with suppress(*REFUSALS):
        prepared = model.prepare(read(body, options or {}, model))
        for part in prepared.parts:
            for name, spec in model.tensors.items():
                assert_fits(spec, part[name])
        if write:
            write(
                ReplyMeta("m", "1", prepared.meta, {"encoding": None, "proto": False}),
                {"y": prepared.parts[0]["x"]},
            )


def _same_json(ours, theirs):
    ours = ours.tolist() if isinstance(ours, np.ndarray) else ours
    if isinstance(theirs, dict):
        return list(ours) == list(theirs) and _same_json([*ours.values()], [*theirs.values()])
    if isinstance(theirs, list):
        return (
            isinstance(ours, list)
            and len(ours) == len(theirs)
            and all(map(_same_json, ours, theirs, strict=False))
        )
    return ours == theirs and isinstance(ours, bool) == isinstance(theirs, bool)


@target({"a": [[1, 2.5], [3e2, -4]], "b": ["[", None, True, {"c": [[], [1]]}]}, "[NaN, 9007199254740993]")
def json_text(_, data):
    with suppress(BadInput):
        assert _same_json(parse_json(data, exact=True), json.loads(data, parse_constant=str))


_ALIKE = [b'{"inputs":[[1,2],[3,4]]}', b'{"inputs":{"x":{"data":[1,2],"dtype":"int8"}}}']
_LOOP = asyncio.new_event_loop()


@target(*_ALIKE, b'{"inputs": [[1.5e1, -2], [0.25, 9007199254740993]]}', variations=2)
def bulk_decoding(choice, data):
    """Whatever the shortcut reads, the general path reads alike, and a neighbour is not affected."""
    model, jobs, passed_on = INTERFACES[choice], [], []

    def alone(body):
        request = native.read_body(body, {"content": "unknown"}, model)
        prepared = model.prepare(request)
        return request, TensorJob.of(None, prepared.parts[0], prepared.meta)

    async def together():
        shortcut = BulkDecoder(model, jobs.extend, lambda *call: passed_on.append(call))
        for known in _ALIKE:
            shortcut.learn(None, known, *alone(known))
        passed_on.extend(body for body in sent if not shortcut.accepts(None, body, body))
        for _ in range(2):
            await asyncio.sleep(0)

    sent = (data, *_ALIKE, data)
    _LOOP.run_until_complete(together())
    assert len(jobs) + len(passed_on) == len(sent)
    assert jobs
    for job in jobs:
        np.testing.assert_array_equal(job.tensors["x"], alone(job.reply_to)[1].tensors["x"], strict=True)


@target("1, 2.5; -3e2, nan\n007, .5", "18446744073709551615, 1", variations=4)
def literals(choice, data):
    text, dtype = data.decode(errors="replace"), ("float32", "int64", "uint64", "bool")[choice]
    with suppress(BadInput):
        array = from_lists(split_numbers(text, dtype), dtype)
        lines = text.replace("\N{MINUS SIGN}", "-").replace("\r", ";").replace("\n", ";").split(";")
        written = [float(cell.strip()) for line in lines if line.strip() for cell in line.split(",")]
        np.testing.assert_array_equal(array.astype(float).ravel(), written)


@body_target(*map(npy, (MATRIX, MATRIX.T.astype(">i2"), np.array(["a", "é"]), np.array([b"a"]), MATRIX > 1)))
def npy_files(choice, data):
    with suppress(BadInput):
        if data.startswith(MAGIC):
            ours, theirs = read_npy(data), np.load(io.BytesIO(data))
            assert (ours.dtype, ours.shape, ours.tobytes()) == (theirs.dtype, theirs.shape, theirs.tobytes())
    serve(choice, native.read_body, data, {"content": "unknown"})


@body_target(
    "1,2\n3,4\n",
    "a;b\r\n1,5;2\r\n",
    'sep=|\n"x"|x|z\n1|2|0',
    ",b,a\n0,1,nan\n",
    "1,2;3,4",
    "a\tb\n1\t2".encode("utf-16"),
)
def tables(choice, data):
    serve(choice, native.read_body, data, {"content": "unknown"})


@target("data:image/png;base64,AQID", "AQ-_\r\nAg", "AQ==")
def base64_text(_, data):
    with suppress(BadInput):
        decode_base64(data.decode(errors="surrogateescape"))
    for text in (base64.encodebytes(data), base64.urlsafe_b64encode(data).rstrip(b"=")):
        assert decode_base64(text.decode()) == data


def _multipart(*parts):
    headers = {"content-type": "multipart/form-data; boundary=edge"}
    return httpx.Request("POST", "/", files=parts, headers=headers).read()


def _npz(save):
    file = io.BytesIO()
    save(file, x=MATRIX)
    return file.getvalue()


@body_target(
    _multipart(("x", npy(MATRIX)), ("x", b"1,2")),
    _multipart(("x", b"[[1,2]]"), ("z", b"1")),
    _multipart(("file", PNG), ("file", PNG)),
    _npz(np.savez),
    _npz(np.savez_compressed),
    gzip.compress(b'{"inputs": [1, 2]}', mtime=0),
)
def containers(choice, data):
    options = {"content": "multipart" if data.startswith(b"--") else "unknown"}
    if data.startswith(b"\x1f"):
        serve(choice, read_compressed, data, {**options, "inner": native.read_body, "limit": 1 << 20})
    else:
        serve(choice, native.read_body, data, options)


@body_target(
    {"inputs": [[1, 2], [3, 4]], "outputs": ["y"]},
    {"inputs": {"x": {"data": [1, 2, 3, 4], "shape": [2, 2], "dtype": "uint8", "layout": "HW"}}},
    {"inputs": {"x": "1,2", "z": [True]}},
    {"inputs": [{"b64": _b64(PNG)}, _b64(npy(MATRIX))]},
    {"inputs": {"data": [[[[1, 2, 3]]]], "color": "bgr", "raw": False}},
)
def rest(choice, data):
    serve(choice, native.read_body, data, {"content": "json"})


@body_target(
    {"instances": [[1, 2], [3, 4]]},
    {"instances": [{"x": [1, 2], "z": True}, {"x": [3, 4], "z": False}]},
    {"inputs": {"x": [{"b64": _b64(PNG)}]}},
)
def v1_rest(choice, data):
    serve(choice, v1.read_predict, data, write=v1.write_predictions)


_X = {"name": "x", "datatype": "FP32", "shape": [2, 2]}
_FILE = {"name": "x", "datatype": "BYTES", "shape": [1]}
_RAW_FILE = struct.pack("<I", len(PNG)) + PNG


@body_target(
    {
        "id": "1",
        "inputs": [{**_X, "data": [1, 2, 3, 4]}],
        "outputs": [{"name": "y", "parameters": {"classification": 1}}],
    },
    {
        "inputs": [{**_FILE, "data": [_b64(PNG)]}],
        "parameters": {"binary_data_output": True, "row_shapes": True},
    },
    _as_bytes({"inputs": [{**_X, "parameters": {"binary_data_size": 16}}]}) + b"\n" + MATRIX.tobytes(),
    _as_bytes({"inputs": [{**_FILE, "parameters": {"binary_data_size": len(_RAW_FILE)}}]})
    + b"\n"
    + _RAW_FILE,
    b"\n" + MATRIX.tobytes(),
)
def v2_http(choice, data):
    head, binary, tail = data.partition(b"\n")
    options = {"length": str(len(head))} if binary else {}
    serve(choice, v2_rest.read_infer, head + tail, options, v2_rest.write_infer)


def _infer(tensor, **fields):
    return v2_grpc.MESSAGES.new("ModelInferRequest", inputs=[tensor], **fields)


@body_target(
    _infer(
        _X,
        raw_input_contents=[MATRIX.tobytes()],
        outputs=[{"name": "y", "parameters": {"classification": {"int64_param": 1}}}],
    ),
    _infer(
        {**_X, "contents": {"fp32_contents": [1, 2, 3, 4]}, "parameters": {"layout": {"string_param": "HW"}}}
    ),
    _infer({**_X, "datatype": "INT64", "contents": {"int64_contents": [1, 2, 3, 4]}}),
    _infer({**_FILE, "contents": {"bytes_contents": [b"1,2"]}}),
    _infer(_FILE, raw_input_contents=[_RAW_FILE]),
)
def v2_protobuf(choice, data):
    serve(choice, v2_grpc.read_infer, data, write=v2_grpc.write_infer)


_LOD = {"name": "x", "elem_type": 1, "float_data": [1, 2, 3, 4], "shape": [4, 1], "lod": [0, 1, 4]}
_INTEGERS = {"name": "x", "int64_data": [1, 2], "shape": [1, 2]}


@body_target(
    {"key": ["x"], "value": [repr(MATRIX)]},
    {"key": ["x", "x"], "value": ["1, 2", "3, 4"]},
    {"key": ["x", "z"], "value": [str(MATRIX), "[True False]"]},
    {"key": ["a", "b"], "value": [_b64(PNG)] * 2},
    {"tensors": [_LOD]},
    {"tensors": [_INTEGERS]},
    {"tensors": [{"name": "x", "elemType": 13, "byte_data": _b64(npy(MATRIX))}]},
)
def paddle_http(choice, data):
    serve(choice, pipeline.read_json, data, write=pipeline.write_json)


@body_target(
    *(paddle_messages.PIPELINE_MESSAGES.new("Request", tensors=[tensor]) for tensor in (_LOD, _INTEGERS)),
    paddle_messages.PIPELINE_MESSAGES.new("Request", key=["x"], value=[repr(MATRIX)]),
    paddle_messages.PIPELINE_MESSAGES.new(
        "Request", tensors=[{"name": "x", "elem_type": 12, "str_data": ["1,2"]}]
    ),
)
def paddle_protobuf(choice, data):
    serve(choice, paddle_messages.read_pipeline, data, write=paddle_grpc.write_reply)


@body_target(
    {"tensor": [_LOD], "fetch_var_names": ["y"], "log_id": 1},
    {"tensor": [{"alias_name": "x", "data": ["a"]}]},
    paddle_messages.GENERAL_MESSAGES.new("Request", tensor=[_INTEGERS]),
)
def paddle_general(choice, data):
    serve(
        choice, paddle_messages.read_general, data, {"proto": not data.startswith(b"{")}, general.write_reply
    )


def _pictures():
    picture, exif = Image.radial_gradient("L").resize((9, 6)), Image.Exif()
    exif[0x0112] = 6
    kinds = (
        "RGB JPEG, CMYK JPEG, RGBA PNG, P PNG, I;16 PNG, RGB WEBP, RGB BMP, P GIF, F TIFF, L PPM, RGB AVIF"
    )
    return [
        encoded(picture.convert(mode), kind, exif=exif) for mode, kind in map(str.split, kinds.split(","))
    ]


@target(*_pictures(), variations=2)
def pictures(choice, data):
    with suppress(*REFUSALS):
        pages = pages_of(data)
        pixels, scale = (decode_page(pages[0], []), 1) if pages else decode_picture(data, [], 2 * choice)
        assert (pixels.dtype, pixels.size > 0, 0 < scale <= 1) == (np.uint8, True, True)
        assert pixels.shape[2:] in ((), (3,), (4,))


_CONFIG = {
    "server": {"port": 1, "auth": {"keys": ["k", {"key": "l", "rate": "1/2"}]}, "max_body": "1MB"},
    "defaults": {"timeout": "1s"},
    "models": {
        "m": {
            "path": "m",
            "batch": False,
            "device": "gpu:0",
            "inputs": {"x": {"shape": ["n", 1], "range": [0, 1], "text": "a/b"}},
            "outputs": {
                "y": {"steps": ["softmax", {"classify": {"as": {"label": "l"}}}, {"f.py:g": {"x": 1}}]}
            },
        }
    },
    "routes": {"r": {"split": {"m": 1}, "rules": [{"header": "h", "to": "m@1"}]}},
    "pipelines": {
        "p": {"inputs": "x", "stages": {"s": {"model": "r", "inputs": {"x": "x"}}}, "outputs": {"y": "s.y"}}
    },
}


@target(
    _CONFIG,
    "a: &a {path: ~/m, options: {b: !!binary AA==, c: 2020-01-01, d: !!set {e}}}\nmodels: {m: {<<: *a}}",
    "models: {m: {path: m, inputs: {x: {image: rgb, steps: [resize: [2, 2], scale: 1/255]}}}}",
    (ROOT / "examples" / "sketch" / "config.yaml").read_bytes(),
)
def configs(_, data):
    with suppress(ConfigError):
        load_config(Document.read(_file("config.yaml", data)), REGISTRY).model_dump(mode="json")


@target("0 cat\n1 dog,\n", "cat\r\n\r\ndog".encode("utf-16"))
def labels(_, data):
    try:
        names = read_labels(_file("labels.txt", data))
    except ValueError as error:
        names = None if "labels.txt" in str(error) else [""]
    assert all(name.encode() and "\n" not in name for name in names or ())


paddle_native.version = lambda: "3"  # a fault quotes it, and Paddle has no build for this Python


@target()
def paddle_program(_, data):
    with suppress(LoadError):
        read_graph(_file("inference.json", data))


@target()
def paddle_parameters(_, data):
    graph = Graph(parameters={"b": Variable("float32", (1,)), "w": Variable("float32", (13, 1))})
    with suppress(LoadError):
        check_params(graph, Path("inference.json"), _file("inference.pdiparams", data))
        assert len(data) > 14 * 4


@target(
    {
        "Preprocess": [
            {"type": "Resize", "target_size": [8, 8], "interp": 2},
            {"type": "PadStride", "stride": 32},
        ],
        "label_list": ["a"],
    },
    {
        "PreProcess": {"transform_ops": [{"ResizeImage": {"size": 8}}, {"NormalizeImage": None}]},
        "PostProcess": {"Topk": {"topk": 2}},
    },
)
def paddle_sidecar(_, data):
    signature = Signature((TensorSpec("x", "float32", PAIR),), (TensorSpec("y", "float32", ("n", 6)),))
    with suppress(LoadError):
        read_export(_file("inference.yml", data).parent, signature)

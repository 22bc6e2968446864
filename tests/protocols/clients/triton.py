"""The unmodified tritonclient, against the gateway at the HTTP and gRPC addresses given."""

import queue
import sys

import ml_dtypes
import numpy as np
import tritonclient.grpc as rpc
import tritonclient.http as http
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

NUMBERS = [
    "bool",
    "float16",
    "float32",
    "float64",
    *(f"{s}int{n}" for s in ("", "u") for n in (8, 16, 32, 64)),
]


def tensor(library, name, array, **options):
    made = library.InferInput(name, list(array.shape), np_to_triton_dtype(array.dtype))
    made.set_data_from_numpy(array, **options)
    return made


def refusal(call):
    try:
        call()
    except InferenceServerException as error:
        return f"{error.status()} {error.message()}"
    raise AssertionError("it was not refused")


for library, address in ((http, sys.argv[1]), (rpc, sys.argv[2])):
    client = library.InferenceServerClient(address)
    as_json = {"as_json": True} if library is rpc else {}
    assert client.is_server_live()
    assert client.is_server_ready()
    assert client.is_model_ready("obey", "1")
    assert "classification" in client.get_server_metadata(**as_json)["extensions"]
    (described,) = client.get_model_metadata("obey", **as_json)["inputs"]
    assert (described["datatype"], list(map(int, described["shape"]))) == ("FP32", [-1, 4])
    config = client.get_model_config("obey", **as_json)
    assert config.get("config", config)["input"][0]["data_type"] == "TYPE_FP32"

    arrays = {dtype: np.array([[0, 1, 1]], dtype) for dtype in NUMBERS}
    arrays |= {"int64": np.int64([[2**63 - 1]]), "float32": np.float32([[np.nan, -np.inf, 0.1]])}
    arrays |= {
        "bfloat16": np.array([[1.5]], ml_dtypes.bfloat16),
        "bytes": np.array([[b"\xff\0", b""]], object),
    }
    for model, array in arrays.items():
        result = client.infer(model, [tensor(library, "x", array)], request_id="7")
        assert result.as_numpy("y").dtype == array.dtype
        assert result.as_numpy("y").tolist() == array.tolist() or model == "float32"
        assert result.get_response(**as_json)["id"] == "7"
        if library is http and model in NUMBERS:
            wanted = [http.InferRequestedOutput("y", binary_data=False)]
            result = client.infer(model, [tensor(http, "x", array, binary_data=False)], outputs=wanted)
            np.testing.assert_array_equal(result.as_numpy("y"), array, strict=True)

    large = np.random.default_rng(0).random((2, 800_000), "float32")
    for algorithm in (None, "gzip", "deflate"):
        names = (
            ["compression_algorithm"]
            if library is rpc
            else [f"{s}_compression_algorithm" for s in ("request", "response")]
        )
        result = client.infer("float32", [tensor(library, "x", large)], **dict.fromkeys(names, algorithm))
        assert (result.as_numpy("y") == large).all()

    both = [tensor(library, "b", np.uint8([[1, 1]])), tensor(library, "a", np.float64([[5, 3]]))]
    result = client.infer("subtract", both, outputs=[library.InferRequestedOutput("sum")])
    assert (result.as_numpy("sum").tolist(), result.as_numpy("difference")) == ([[6, 4]], None)
    scores = [tensor(library, "x", np.float32([[1, 4, 2, 3]]))]
    result = client.infer("obey", scores, outputs=[library.InferRequestedOutput("y", class_count=2)])
    assert result.as_numpy("y").tolist() == [[b"8.000000:1", b"6.000000:3"]]
    (statistics,) = client.get_inference_statistics("obey", **as_json)["model_stats"]
    assert int(statistics["inference_stats"]["success"]["count"]) > 0

    short = [tensor(library, "x", np.float32([[1]]))]
    assert "expected shape [batch, 4]" in refusal(lambda: client.infer("obey", short))  # noqa: B023
    assert "did you mean 'obey'" in refusal(lambda: client.infer("obye", short))  # noqa: B023
    admin = {"headers": {"authorization": "Bearer admin"}}
    assert "valid key" in refusal(lambda: client.unload_model("int8"))  # noqa: B023
    assert "cannot be sent" in refusal(lambda: client.load_model("int8", config="{}", **admin))  # noqa: B023
    client.unload_model("int8", **admin)
    assert not client.is_model_ready("int8")
    index = client.get_model_repository_index(**as_json)
    assert [m["name"] for m in (index["models"] if library is rpc else index) if m["state"] != "READY"] == [
        "int8"
    ]
    client.load_model("int8", **admin)
    assert client.is_model_ready("int8")

replies = queue.Queue()
client.start_stream(lambda result, error: replies.put(error or result.as_numpy("y").tolist()))
for inputs in (short, scores):
    client.async_stream_infer("obey", inputs)
assert "expected shape" in str(replies.get(timeout=30))
assert replies.get(timeout=30) == [[2, 8, 4, 6]]
client.stop_stream()
print("done")

"""The same inputs through every protocol give the same values and the same causes."""

import json
import re

import grpc
import numpy as np
import pytest

from models.plain import RAISE
from tensorgate import Client, GatewayError
from tensorgate.formats.paddle_protobuf import PIPELINE_MESSAGES as PADDLE
from tensorgate.formats.v2_grpc import MESSAGES as V2
from tensorgate.formats.v2_tensors import DATATYPES


def or_error(reply, read):
    return read(reply.json()) if reply.status_code == 200 else reply.json()["error"]


def rest(gateway, model, name, array):
    return or_error(gateway.post(model, {name: array}), lambda body: body["outputs"]["y"])


def v1(gateway, model, name, array):
    reply = gateway.http.post(f"/v1/models/{model}:predict", json={"inputs": {name: array.tolist()}})
    return or_error(reply, lambda body: body["outputs"])


def described(name, array):
    return {"name": name, "datatype": DATATYPES[array.dtype.name], "shape": array.shape}


def v2(gateway, model, name, array):
    body = {"inputs": [{**described(name, array), "data": array.ravel().tolist()}]}
    reply = gateway.http.post(f"/v2/models/{model}/infer", json=body)
    return or_error(
        reply, lambda body: np.reshape(body["outputs"][0]["data"], body["outputs"][0]["shape"]).tolist()
    )


def client(gateway, model, name, array):
    with Client(gateway.url) as own:
        try:
            return own.predict(model, {name: array})["y"].tolist()
        except GatewayError as error:
            return str(error)


def call(gateway, method, message):
    with grpc.insecure_channel(gateway.grpc_address) as channel:
        return channel.unary_unary(method)(message.SerializeToString())


def v2_grpc(gateway, model, name, array):
    message = V2.new(
        "ModelInferRequest",
        model_name=model,
        inputs=[described(name, array)],
        raw_input_contents=[array.tobytes()],
    )
    try:
        reply = V2.parse(
            "ModelInferResponse", call(gateway, "/inference.GRPCInferenceService/ModelInfer", message)
        )
    except grpc.RpcError as error:
        return error.details()
    dtype = {"FP32": "float32", "INT32": "int32"}[reply.outputs[0].datatype]
    return np.frombuffer(reply.raw_output_contents[0], dtype).reshape(reply.outputs[0].shape).tolist()


def unprinted(text):
    return json.loads(re.sub(r"(?<=[\d.\]])\s+(?=[-\d\[])", ",", text).replace(".]", "]").replace(".,", ","))


def paddle(gateway, model, name, array):
    reply = gateway.http.post(f"/{model}/prediction", json={"key": [name], "value": [repr(array)]}).json()
    return reply["err_msg"] or unprinted(reply["value"][0])


def paddle_grpc(gateway, model, name, array):
    message = PADDLE.new("Request", name=model, key=[name], value=[str(array)])
    reply = PADDLE.parse("Response", call(gateway, f"/{PADDLE.name}.PipelineService/inference", message))
    return reply.err_msg or unprinted(reply.value[0])


@pytest.mark.parametrize("protocol", [rest, v1, v2, client, v2_grpc, paddle, paddle_grpc])
@pytest.mark.parametrize(
    ("model", "name", "array", "expected"),
    [
        ("obey", "x", np.uint8([[255, 0, 1, 2]]), [[510, 0, 2, 4]]),
        ("obey", "x", np.float64([1, 2, 3, 4]), [[2, 4, 6, 8]]),
        ("route", "x", np.int64([[1] * 4, [2] * 4]), [[2] * 4, [4] * 4]),
        ("pipeline", "x", np.float16([[1] * 4]), [[2] * 4]),
        ("int32", "x", np.float64([[3, -4]]), [[3, -4]]),
        ("int32", "x", np.float64([[2.5]]), "input 'x': expected whole numbers for int32, got 2.5"),
        ("int32", "x", np.int64([[2**40]]), "input 'x': 1099511627776 is outside the range of int32"),
        ("obey", "x", np.ones((2, 3)), "input 'x': expected shape [batch, 4], got [2, 3]"),
        ("obey", "x", np.full((1, 4), 1e300), "input 'x': 1e+300 is too large for float32"),
        ("obey", "z", np.ones((1, 4)), "unknown input 'z'"),
        ("obey", "x", np.full((1, 4), RAISE), "model 'obey': the model raised RuntimeError"),
        ("pipeline", "x", np.full((1, 4), RAISE), "stage 'first': model 'obey'"),
        ("obye", "x", np.ones((1, 4)), "no model 'obye'; did you mean 'obey'?"),
    ],
)
def test_the_same_values_and_causes(gateway, protocol, model, name, array, expected):
    found = protocol(gateway, model, name, array)
    assert expected in found if isinstance(expected, str) else found == expected

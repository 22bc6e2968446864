"""Bodies that are read together get what each would get alone."""

from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.gateway import npy, plain
from tensorgate import Client, GatewayError
from tensorgate.formats.v2_grpc import MESSAGES
from tensorgate.runtime.dispatch.jobs import TensorJob, columns_of


@pytest.fixture(scope="module")
def gateway(serve_for_module):
    inputs = {"x": {"dtype": "float32", "shape": ["batch", 2, 2], "range": [0, 1000]}}
    model = plain("double", inputs=inputs, outputs=None, batch=True)
    return serve_for_module({"server": {"grpc_port": 0}, "models": {"double": model}})


@pytest.fixture(params=["npy", "client", "grpc"])
def send(request, gateway):
    """Gives an array's answer, or the error's words."""

    def as_npy(array):
        reply = gateway.post("double", content=npy(array)).json()
        return reply.get("error") or reply["outputs"]["y"]

    def by_client(array):
        try:
            return client.predict("double", array)["y"].tolist()
        except GatewayError as error:
            return str(error)

    def over_grpc(array):
        datatype = {"float32": "FP32", "float64": "FP64", "int32": "INT32"}[array.dtype.name]
        tensor = {"name": "x", "datatype": datatype, "shape": array.shape}
        raw = array.astype(array.dtype.name).tobytes()
        message = MESSAGES.new(
            "ModelInferRequest", model_name="double", inputs=[tensor], raw_input_contents=[raw]
        )
        try:
            reply = channel.unary_unary("/inference.GRPCInferenceService/ModelInfer")(
                message.SerializeToString()
            )
        except grpc.RpcError as error:
            return error.details()
        reply = MESSAGES.parse("ModelInferResponse", reply)
        return np.frombuffer(reply.raw_output_contents[0], "f").reshape(reply.outputs[0].shape).tolist()

    with Client(gateway.url) as client, grpc.insecure_channel(gateway.grpc_address) as channel:
        yield {"npy": as_npy, "client": by_client, "grpc": over_grpc}[request.param]


@pytest.mark.parametrize(
    "forms", [["<f4"], ["<f8"], [">f4"], ["fortran"], ["<f4", "<i4", "fortran"]], ids=str
)
def test_binary_bodies_of_one_length(send, forms):
    rng = np.random.default_rng(0)
    # Zeros first: they look the same in any order and any dtype, so they must teach nothing false.
    values = np.concatenate([np.zeros((8, 1, 2, 2)), rng.integers(0, 1020, (200, 1, 2, 2))])
    arrays = [
        np.asfortranarray(array, "f") if form == "fortran" else array.astype(form)
        for array, form in zip(values, rng.choice(forms, len(values)), strict=True)
    ]
    with ThreadPoolExecutor(8) as pool:
        for array, found in zip(arrays, pool.map(send, arrays), strict=True):
            assert "1000" in found if array.max() > 1000 else found == (array * 2).tolist()


@given(st.lists(st.tuples(st.integers(1, 6), st.booleans()), min_size=1, max_size=5), st.data())
def test_a_batch_holds_its_own_jobs_rows_whichever_have_left_their_blocks(blocks, data):
    jobs, expected = [], {}
    for number, (count, is_block) in enumerate(blocks):
        block = np.arange(count * 6).reshape(count, 2, 3) + 100 * number
        values = {"x": block}
        for place, rows in enumerate(block):
            jobs.append(TensorJob(None, None, 2, 0, None, *((values, place) if is_block else ({"x": rows},))))
            expected[jobs[-1]] = rows
    kept = [job for job in jobs if data.draw(st.integers(0, 4))] or jobs
    kept = kept[::-1] if data.draw(st.booleans()) else kept
    parts = columns_of(kept)["x"]
    assert np.concatenate(parts).tolist() == np.concatenate([expected[job] for job in kept]).tolist()

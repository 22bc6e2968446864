"""The unmodified kserve client over v1, v2 and gRPC."""

import asyncio
import sys

import numpy as np
from kserve import InferenceGRPCClient, InferenceRESTClient, InferInput, InferRequest, RESTConfig

URL, ROW = f"http://{sys.argv[1]}", np.float32([[1, np.nan, 3, 4]])


def request(binary):
    tensor = InferInput("x", [1, 4], "FP32")
    tensor.set_data_from_numpy(ROW, binary_data=binary)
    return InferRequest("obey", [tensor], request_id="7")


async def main():
    v1, v2 = (InferenceRESTClient(RESTConfig(protocol=version)) for version in ("v1", "v2"))
    for client in (v1, v2):
        assert await client.is_server_live(URL)
        assert await client.is_model_ready(URL, "obey")
    assert await v2.is_server_ready(URL)
    assert await v1.infer(URL, {"instances": [[1, 2, 3, 4]]}, "obey") == {"predictions": [[2, 4, 6, 8]]}
    rpc = InferenceGRPCClient(sys.argv[2])
    assert await rpc.is_server_ready()
    assert await rpc.is_model_ready("obey")
    listed = InferRequest("obey", [InferInput("x", [1, 4], "FP32", ROW.ravel().tolist())], request_id="7")
    replies = [await v2.infer(URL, request(binary), "obey") for binary in (False, True)]
    for reply in (*replies, await rpc.infer(request(True)), await rpc.infer(listed)):
        assert (reply.id, reply.model_name) == ("7", "obey")
        np.testing.assert_array_equal(reply.outputs[0].as_numpy(), ROW * 2)
    print("done")


asyncio.run(main())

"""Paddle Serving's own PipelineClient: `paddle_serving.py PACKAGES_FOLDER GRPC_ADDRESS`."""

import importlib
import sys
import types

import numpy as np

for name in (
    "paddle_serving_server",
    "paddle_serving_server.pipeline",
):  # their __init__ starts a server's logs
    sys.modules[name] = types.ModuleType(name)
    sys.modules[name].__path__ = [f"{sys.argv[1]}/{name.replace('.', '/')}"]
sys.modules["paddle_serving_server.pipeline.channel"] = types.SimpleNamespace(ChannelDataErrcode=None)
client = importlib.import_module("paddle_serving_server.pipeline.pipeline_client").PipelineClient()
client.connect([sys.argv[2]])

rows = np.array([[1, 2, 3, 4], [5, 6, 7, np.inf]])
tensors = {"pack_tensor_format": True}
for value, options in [
    ("1, 2, 3, 4; 5, 6, 7, inf", {}),
    (rows, {}),
    (rows.astype("float32"), {}),
    (rows, tensors),
    (rows.astype("float32"), {**tensors, "use_tensor_bytes": True}),
]:
    reply = client.predict({"x": value}, fetch=["y"], **options)
    assert (reply.err_no, list(reply.key), list(reply.value)) == (0, ["y"], [str(np.float32(rows * 2))]), (
        reply
    )
for value, cause in [("array([[1., ..., 1.]])", "'...'"), ("__import__('os').abort()", "expected numbers")]:
    reply = client.predict({"x": value})
    assert reply.err_no == 5000
    assert cause in reply.err_msg
print("done")

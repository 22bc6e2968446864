"""One client that speaks every protocol, on connections that it keeps."""

import io
import re

import grpc
import httpx
import numpy as np

from support.gateway import npy
from tensorgate.formats.paddle_protobuf import PIPELINE_MESSAGES as PADDLE
from tensorgate.formats.v2_grpc import MESSAGES as V2

PATIENCE = 180


class Refused(Exception):
    """The gateway replied with an error."""


class Speaker:
    """Each protocol's method sends a float64 array, and returns the values of the output `y`."""

    PROTOCOLS = ("rest", "npy", "v1", "v2", "v2_grpc", "paddle", "paddle_grpc")

    def __init__(self, gateway, key):
        headers = {"authorization": f"Bearer {key}"}
        # A connection that idles as long as the server allows may be closed under the next request.
        limits = httpx.Limits(keepalive_expiry=1)
        self._http = httpx.Client(
            base_url=gateway.url,
            headers=headers,
            timeout=PATIENCE,
            limits=limits,
            verify=False,
            trust_env=False,
        )
        self._channel = grpc.insecure_channel(gateway.grpc_address)
        self._metadata = tuple(headers.items())

    def close(self):
        self._http.close()
        self._channel.close()

    def rest(self, model, name, array):
        return self._post(f"/models/{model}/predict", json={"inputs": {name: array.tolist()}}).json()[
            "outputs"
        ]["y"]

    def npy(self, model, name, array):
        accept = {"accept": "application/x-npy"}
        reply = self._post(f"/models/{model}/predict", files={name: npy(array)}, headers=accept)
        return np.load(io.BytesIO(reply.content))

    def v1(self, model, name, array):
        rows = [{name: row} for row in array.tolist()]
        return self._post(f"/v1/models/{model}:predict", json={"instances": rows}).json()["predictions"]

    def v2(self, model, name, array):
        tensor = {"name": name, "datatype": "FP64", "shape": array.shape, "data": array.ravel().tolist()}
        return self._post(f"/v2/models/{model}/infer", json={"inputs": [tensor]}).json()["outputs"][0]["data"]

    def file(self, model, name, content):
        return self._post(f"/models/{model}/predict", files={name: content}).json()["outputs"]["y"]

    def v2_grpc(self, model, name, array, compression=None):
        tensor = {"name": name, "datatype": "FP64", "shape": array.shape}
        return self._infer(model, tensor, array.tobytes(), compression)

    def v2_grpc_gzip(self, model, name, array):
        return self.v2_grpc(model, name, array, grpc.Compression.Gzip)

    def v2_grpc_file(self, model, name, content):
        tensor = {"name": name, "datatype": "BYTES", "shape": [1, 1]}
        return self._infer(model, tensor, len(content).to_bytes(4, "little") + content)

    def _infer(self, model, tensor, raw, compression=None):
        message = V2.new("ModelInferRequest", model_name=model, inputs=[tensor], raw_input_contents=[raw])
        reply = self._call("/inference.GRPCInferenceService/ModelInfer", message, compression)
        return np.frombuffer(V2.parse("ModelInferResponse", reply).raw_output_contents[0], np.float32)

    def paddle(self, model, name, array):
        reply = self._post(
            f"/{model}/prediction", json={"key": [name], "value": [str(array.tolist())]}
        ).json()
        return _printed(reply["err_msg"], reply["value"])

    def paddle_grpc(self, model, name, array):
        tensor = {"name": name, "elem_type": 3, "shape": array.shape, "float64_data": array.ravel().tolist()}
        message = PADDLE.new("Request", name=model, tensors=[tensor])
        reply = PADDLE.parse("Response", self._call(f"/{PADDLE.name}.PipelineService/inference", message))
        return _printed(reply.err_msg, reply.value)

    def _post(self, path, **request):
        reply = self._http.post(path, **request)
        if reply.status_code != 200:
            raise Refused(f"{reply.status_code} {reply.text}")
        return reply

    def _call(self, method, message, compression=None):
        try:
            return self._channel.unary_unary(method)(
                message.SerializeToString(), PATIENCE, self._metadata, compression=compression
            )
        except grpc.RpcError as error:
            raise Refused(f"{error.code().name} {error.details()}") from None


def _printed(error, values):
    if error:
        raise Refused(error)
    return list(map(float, re.findall(r"[^\s\[\]]+", values[0])))

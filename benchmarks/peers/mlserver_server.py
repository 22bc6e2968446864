"""MLServer, for the gRPC comparison. Its worker processes only slow a model of this size down."""

import asyncio
import sys

import numpy as np
import uvloop
from mlserver import MLModel, MLServer, ModelSettings, Settings
from mlserver.codecs import NumpyCodec
from mlserver.types import InferenceResponse
from work import SETTINGS, load_model


class Model(MLModel):
    async def load(self):
        self.engine_call = load_model()
        return True

    async def predict(self, payload):
        outputs = self.engine_call(np.float32(NumpyCodec.decode_input(payload.inputs[0])))
        return InferenceResponse(
            model_name="model", outputs=[NumpyCodec.encode_output(*entry) for entry in outputs.items()]
        )


if __name__ == "__main__":
    from mlserver_server import Model

    ports = {"http_port": int(sys.argv[-1]), "grpc_port": SETTINGS.grpc_port}
    settings = Settings(host="127.0.0.1", **ports, parallel_workers=0, debug=False, metrics_endpoint=None)
    uvloop.install()
    asyncio.run(MLServer(settings).start([ModelSettings(name="model", implementation=Model)]))

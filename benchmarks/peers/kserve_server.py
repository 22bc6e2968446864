import logging
import sys

import kserve
import numpy as np
from kserve.utils.numpy_codec import from_np_dtype
from work import SETTINGS, decode, encode, load_model


class Model(kserve.Model):
    engine_call = None

    def predict(self, payload, headers=None):
        if self.engine_call is None:  # in each worker process, after it has started
            self.engine_call = load_model()
            if SETTINGS.tuned:
                logging.disable(logging.INFO)
        if isinstance(payload, kserve.InferRequest):
            outputs = self.engine_call(payload.inputs[0].as_numpy()).items()
            tensors = [
                kserve.InferOutput(name, list(a.shape), from_np_dtype(a.dtype), a) for name, a in outputs
            ]
            return kserve.InferResponse(payload.id or "0", self.name, tensors)
        row = decode(payload) if isinstance(payload, bytes) else np.float32(payload["inputs"][0])
        return encode(self.engine_call([row]))


if __name__ == "__main__":
    model = Model("model")
    model.ready = True
    tuning = {"workers": SETTINGS.processes, "enable_latency_logging": False} if SETTINGS.tuned else {}
    kserve.ModelServer(
        http_port=int(sys.argv[-1]),
        enable_grpc=bool(SETTINGS.grpc_port),
        grpc_port=SETTINGS.grpc_port,
        **tuning,
    ).start([model])

import logging
import sys

import kserve
import numpy as np
from work import SETTINGS, decode, encode, load_model


class Model(kserve.Model):
    engine_call = None

    def predict(self, payload, headers=None):
        if self.engine_call is None:  # in each worker process, after it has started
            self.engine_call = load_model()
            if SETTINGS.tuned:
                logging.disable(logging.INFO)
        row = decode(payload) if isinstance(payload, bytes) else np.float32(payload["inputs"][0])
        return encode(self.engine_call([row]))


if __name__ == "__main__":
    model = Model("model")
    model.ready = True
    tuning = {"workers": SETTINGS.processes, "enable_latency_logging": False} if SETTINGS.tuned else {}
    kserve.ModelServer(http_port=int(sys.argv[-1]), enable_grpc=False, **tuning).start([model])

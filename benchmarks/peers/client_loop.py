"""Calls a second from one thread: `client_loop.py LIBRARY ADDRESS ARRAY.npy INPUT SECONDS`."""

import sys
import time

import numpy as np

library, address, file, name, seconds = sys.argv[1:]
array = np.load(file)
if library == "tensorgate":
    from tensorgate import Client

    client = Client(address)

    def call():
        return client.predict("model", {name: array})

else:
    from tritonclient import http

    client = http.InferenceServerClient(address)

    def call():
        tensor = http.InferInput(name, list(array.shape), "FP32").set_data_from_numpy(array)
        result = client.infer("model", [tensor])
        return {out["name"]: result.as_numpy(out["name"]) for out in result.get_response()["outputs"]}


call()
count, started = 0, time.perf_counter()
while (elapsed := time.perf_counter() - started) < float(seconds):
    call()
    count += 1
print(count / elapsed)

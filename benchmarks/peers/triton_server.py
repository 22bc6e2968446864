"""Triton's Python backend. Paddle holds the GIL, so each further instance gets a process."""

import multiprocessing
import os
import sys
import sysconfig
from concurrent.futures import ProcessPoolExecutor
from functools import cache

import numpy as np
from work import CLASSIFIES, SETTINGS, load_model, picture

model = cache(load_model)


def infer(x):
    return model()([picture(file) for (file,) in x] if SETTINGS.form == "jpeg" else x)


if __name__ == "__main__":
    from pytriton.decorators import batch
    from pytriton.model_config import DynamicBatcher, ModelConfig, Tensor
    from pytriton.triton import Triton, TritonConfig

    os.environ["LD_LIBRARY_PATH"] = sysconfig.get_config_var(
        "LIBDIR"
    )  # its stub must find this very libpython

    def instance(index):
        if index == 0:
            return batch(lambda x: infer(x))
        pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        return batch(lambda x: pool.submit(infer, x).result())

    source = (np.object_, (1,)) if SETTINGS.form == "jpeg" else (np.float32, tuple(SETTINGS.shape))
    results = {"label": np.int64, "prob": np.float32} if CLASSIFIES else {"scores": np.float32}
    largest = SETTINGS.batch if SETTINGS.tuned else 128
    with Triton(
        config=TritonConfig(
            http_port=int(sys.argv[-1]),
            allow_grpc=bool(SETTINGS.grpc_port),
            grpc_port=SETTINGS.grpc_port,
            allow_metrics=False,
        )
    ) as triton:
        triton.bind(
            model_name="model",
            infer_func=[instance(index) for index in range(SETTINGS.processes)],
            inputs=[Tensor(name="x", dtype=source[0], shape=source[1])],
            outputs=[Tensor(name=name, dtype=dtype, shape=(-1,)) for name, dtype in results.items()],
            config=ModelConfig(max_batch_size=largest, batcher=DynamicBatcher()),
        )
        triton.serve()

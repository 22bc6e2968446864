"""Answers, over its standard streams, what an export's own tool makes of a picture.

It reads a pickled path and picture. It writes the model's inputs and outputs, the result and the tool's
own seconds, or else its error. Where no graph lies beside the file, a stand-in gives the outputs.
"""

import contextlib
import importlib
import logging
import os
import pickle
import sys
import time
import traceback
import warnings
from copy import deepcopy
from pathlib import Path

import cv2
import numpy as np
import yaml
from stand_ins import outputs_for


class Model:
    def __init__(self, file, pixels):
        self.file, self.size, self.seconds = file, pixels.shape[:2], 0

    def __call__(self, inputs):
        started = time.perf_counter()
        self.inputs = deepcopy(inputs)
        if weights := next(self.file.parent.glob("*.pdiparams"), None):
            self.outputs = run_graph(weights, inputs)
        else:
            rng = np.random.default_rng(self.size)
            self.outputs = outputs_for(read(self.file), inputs["image"].shape[2:], self.size, rng)
        outputs = deepcopy(self.outputs)
        self.seconds -= time.perf_counter() - started
        return outputs

    @contextlib.contextmanager
    def timed(self):
        started = time.perf_counter()
        yield
        self.seconds += time.perf_counter() - started


def run_graph(weights, inputs):
    from paddle import inference

    config = inference.Config(str(weights.with_suffix(".json")), str(weights))
    config.disable_onednn()
    config.disable_glog_info()
    predictor = inference.create_predictor(config)
    for name in predictor.get_input_names():
        predictor.get_input_handle(name).copy_from_cpu(
            np.ascontiguousarray(inputs.get(name, inputs["image"]))
        )
    predictor.run()
    return [predictor.get_output_handle(name).copy_to_cpu() for name in predictor.get_output_names()]


def read(file):
    return yaml.load(file.read_text(), yaml.CSafeLoader)


replies = os.fdopen(os.dup(1), "wb")
os.dup2(2, 1)
cv2.setNumThreads(1)  # as in a worker. Its bicubic pixels depend on the number.
logging.disable()
warnings.simplefilter("ignore")
while sys.stdin.buffer.peek():
    path, pixels = pickle.load(sys.stdin.buffer)
    model = Model(Path(path), pixels)
    document = read(model.file)
    tool = importlib.import_module("by_paddlex" if "Global" in document else "by_toolkits")
    try:
        result = tool.answer(document, pixels, model)
        reply = {"inputs": model.inputs, "outputs": model.outputs, "result": result, "seconds": model.seconds}
    except Exception:
        reply = {"error": traceback.format_exc()}
    pickle.dump(reply, replies)
    replies.flush()

"""A model that keeps a core busy, so that it slows down if the gateway takes that core from it."""

import time


def predict(x):
    end = time.process_time() + 0.002
    while time.process_time() < end:
        pass
    return {"y": x}

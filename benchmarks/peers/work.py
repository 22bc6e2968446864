"""What every peer does with a request: decode, run the engine, post-process.

Tuned, it uses the fastest libraries and the engine settings that tensorgate chooses. Otherwise it is
written as the quick starts show. Run as a script, it prints its answer and its CPU time per request.
"""

from settings import SETTINGS  # isort: skip

import io
import json
import time
from pathlib import Path

import numpy as np
import orjson
import services
import simdjson
from engines import load_engine

CLASSIFIES = SETTINGS.workload not in ("housing", "digits")

parser = simdjson.Parser()


def decode(body):
    if SETTINGS.form == "jpeg":
        return picture(body)
    if SETTINGS.form == "text":
        return orjson.loads(body)["inputs"]
    if SETTINGS.form == "npy":
        if SETTINGS.tuned:
            return np.frombuffer(body, np.float32, offset=128).reshape(SETTINGS.shape)
        return np.load(io.BytesIO(body))[0]
    if SETTINGS.tuned:
        values = np.frombuffer(parser.parse(body)["inputs"].as_buffer(of_type="d"))
        return values.astype(np.float32).reshape(SETTINGS.shape)
    return np.float32(json.loads(body)["inputs"][0])


def picture(file):
    import cv2
    import simplejpeg

    if SETTINGS.tuned:
        cv2.setNumThreads(1)
        pixels = simplejpeg.decode_jpeg(file)
    else:
        pixels = cv2.cvtColor(
            cv2.imdecode(np.frombuffer(file, np.uint8), cv2.IMREAD_COLOR), cv2.COLOR_BGR2RGB
        )
    if SETTINGS.workload == "ocr":
        return pixels
    scale = 256 / min(pixels.shape[:2])
    pixels = cv2.resize(pixels, (round(pixels.shape[1] * scale), round(pixels.shape[0] * scale)))
    top, left = ((size - 224) // 2 for size in pixels.shape[:2])
    crop = pixels[top : top + 224, left : left + 224]
    if SETTINGS.tuned:
        return services.planes(crop)
    return ((np.float32(crop) / 255 - services.MEAN) / services.STD).transpose(2, 0, 1)


def load_model():
    if SETTINGS.workload in ("text", "ocr"):
        return getattr(services, f"{SETTINGS.workload}_service")()
    engine = load_engine(SETTINGS.paths[0])

    def predict(rows):
        scores = engine(np.ascontiguousarray(np.stack(rows) if isinstance(rows, list) else rows))
        if not CLASSIFIES:
            return {"scores": scores}
        powers = np.exp(scores - scores.max(1, keepdims=True))
        return {"label": scores.argmax(1)[:, None], "prob": 1 / powers.sum(1, keepdims=True)}

    return predict


def encode(outputs, row=0):
    own = {name: array[row : row + 1] for name, array in outputs.items()}
    if SETTINGS.tuned:
        return orjson.dumps({"outputs": own}, option=orjson.OPT_SERIALIZE_NUMPY)
    return json.dumps({"outputs": {name: array.tolist() for name, array in own.items()}}).encode()


def seconds_per_request(predict, body, rows):
    predict([decode(body)] * rows)
    times, started = [], time.monotonic()
    while len(times) < 2 or time.monotonic() - started < 0.3:
        before = time.process_time()
        predict([decode(body) for _ in range(rows)])
        times.append((time.process_time() - before) / rows)
    return min(times)


if __name__ == "__main__":
    model, sample = load_model(), Path(SETTINGS.body).read_bytes()
    answer = np.concatenate([array.ravel() for array in model([decode(sample)]).values()])
    usual = (4, 8, 16) if CLASSIFIES else (16, 32, 64)
    sizes = {"ocr": (1,), "oneflow": (1, 2), "text": (1, 4)}.get(SETTINGS.workload, usual)
    best = min(seconds_per_request(model, sample, rows) for rows in sizes)
    print(json.dumps({"answer": answer.tolist(), "seconds": best}))

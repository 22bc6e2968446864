"""What every peer does with a request: decode, run the engine, post-process.

Tuned, it uses the fastest libraries and the engine settings that tensorgate chooses. Otherwise it is
written as the quick starts show. Run as a script, it prints its answer and its CPU time per request.
"""

import io
import json
import os
import runpy
import time
from pathlib import Path
from types import SimpleNamespace

SETTINGS = SimpleNamespace(**json.loads(os.environ["PEER"]))
if SETTINGS.tuned:
    os.environ |= dict.fromkeys(
        ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), str(SETTINGS.threads)
    )
    os.environ |= SETTINGS.engine_environ
    os.environ |= {
        "FLAGS_eager_delete_tensor_gb": "-1" if SETTINGS.workload in ("housing", "digits") else "0.001"
    }

import numpy as np  # noqa: E402
import orjson  # noqa: E402
import simdjson  # noqa: E402

MEAN, STD = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])
CLASSIFIES = SETTINGS.workload not in ("housing", "digits")

parser = simdjson.Parser()


def decode(body):
    if SETTINGS.form == "jpeg":
        return picture(body)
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
    scale = 256 / min(pixels.shape[:2])
    pixels = cv2.resize(pixels, (round(pixels.shape[1] * scale), round(pixels.shape[0] * scale)))
    top, left = ((size - 224) // 2 for size in pixels.shape[:2])
    crop = pixels[top : top + 224, left : left + 224]
    if not SETTINGS.tuned:
        return ((np.float32(crop) / 255 - MEAN) / STD).transpose(2, 0, 1)
    planes = crop.transpose(2, 0, 1).astype(np.float32, order="C")
    planes *= (1 / 255 / STD)[:, None, None]
    planes -= (MEAN / STD)[:, None, None]
    return planes


def paddle_engine():
    from paddle import inference

    config = inference.Config(f"{SETTINGS.path}/model.json", f"{SETTINGS.path}/model.pdiparams")
    config.disable_glog_info()
    if SETTINGS.tuned:
        config.set_cpu_math_library_num_threads(SETTINGS.threads)
        if SETTINGS.workload == "housing":
            config.disable_onednn()
    predictor = inference.create_predictor(config)
    feed = predictor.get_input_handle(predictor.get_input_names()[0])
    fetch = predictor.get_output_handle(predictor.get_output_names()[0])

    def run(batch):
        feed.copy_from_cpu(batch)
        predictor.run()
        return fetch.copy_to_cpu()

    return run


def oneflow_engine():
    import oneflow as flow
    from safetensors.numpy import load_file

    if SETTINGS.tuned:
        flow.set_num_threads(SETTINGS.threads)
    model = runpy.run_path(SETTINGS.path)["build"]().eval()
    model.load_state_dict(load_file(SETTINGS.weights))

    def run(batch):
        with flow.no_grad():
            return model(flow.from_numpy(batch)).numpy()

    return run


def load_model():
    engine = oneflow_engine() if SETTINGS.weights else paddle_engine()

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
    sizes = (1, 2) if SETTINGS.weights else (4, 8, 16) if CLASSIFIES else (16, 32, 64)
    best = min(seconds_per_request(model, sample, rows) for rows in sizes)
    print(json.dumps({"answer": answer.tolist(), "seconds": best}))

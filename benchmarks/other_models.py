"""Embeddings and scikit-learn, against the servers that are made for them, on varied requests.

`python -m benchmarks.other_models [embeddings] [forest] [linear]` prints the table.
"""

import asyncio
import base64
import json
import os
import re
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from pydoc_data.topics import topics
from statistics import median

import numpy as np

from benchmarks import servers
from benchmarks.mechanisms import SCRIPT
from benchmarks.workloads import FOLDER
from tensorgate.locations import download
from tensorgate.plugin import Requirements
from tensorgate.runtime.environments.interpreters import build

MINILM = "hf://Xenova/all-MiniLM-L6-v2"
JSON = {"Content-Type": "application/json"}
ENVIRON = os.environ | servers.NO_TELEMETRY | servers.ALLOCATOR
ROUNDS, SECONDS = 3, 3
TRAIN = """
import json, sys, joblib
from sklearn import datasets, ensemble, linear_model, pipeline, preprocessing
x, y = datasets.load_breast_cancer(return_X_y=True)
linear = pipeline.make_pipeline(preprocessing.StandardScaler(), linear_model.LogisticRegression())
model = linear if sys.argv[1] == "linear" else ensemble.RandomForestClassifier(random_state=0)
joblib.dump(model.fit(x, y), sys.argv[2])
print(json.dumps(x.tolist()))
"""


def environment(name, *packages, python=">=3.10"):
    return Path(asyncio.run(build(f"peer-{name}", Requirements(packages, python))))


def tensorgate(path):
    (config := FOLDER / "other.yaml").write_text(json.dumps({"models": {"model": str(path)}}))
    return [sys.executable, "-m", "tensorgate", "serve", config]


def embeddings():
    """One text for each request, of 2 to 240 words from Python's reference manual, and most of them short."""
    rng, words = np.random.default_rng(0), re.findall(r"[A-Za-z]+[,.]?", " ".join(topics.values()))
    counts = np.clip(rng.lognormal(2.8, 1, 400), 2, 240).astype(int)
    texts = [" ".join(words[(at := rng.integers(len(words) - 240)) : at + count]) for count in counts]
    bodies = [{"model": "model", "input": text, "encoding_format": "base64"} for text in texts]
    folder = download(MINILM, lambda names: [name for name in names if "quantized" not in name])
    yield "tensorgate", tensorgate(MINILM), {}, "/v1/embeddings", bodies
    mosec = environment("mosec-onnx", "mosec", "onnxruntime", "orjson", "tokenizers<1")
    for batch in (1, 4):
        settings = {"MODEL": str(folder), "BATCH": str(batch)}
        yield (
            f"mosec, batches of {batch}",
            [mosec, servers.PEERS / "embedding_server.py"],
            settings,
            "/inference",
            bodies,
        )
    packages = (
        "infinity-emb[optimum,server,torch]",
        "optimum<2",
        "transformers<4.49",
        "click<8.2",
        "torch<2.9",
    )
    infinity = environment("infinity", *packages, python="==3.12.*").with_name("infinity_emb")
    (copy := FOLDER / "infinity").mkdir(exist_ok=True)  # it writes its optimized graph beside the model
    for file in (folder / "onnx/model.onnx", *folder.glob("*.json")):
        file.copy_into(copy)
    options = f"v2 --model-id {copy} --served-model-name model --engine optimum --device cpu --host 127.0.0.1"
    options += " --log-level error --no-model-warmup --batch-size 4 --pooling-method mean"
    yield "Infinity", [infinity, *options.split()], {"HF_HUB_OFFLINE": "1"}, "/embeddings", bodies


def estimator(kind):
    """One row of the breast cancer data for each request."""
    python = environment("mlserver-sklearn", "mlserver", "mlserver-sklearn", "uvloop<0.22", python="==3.12.*")
    rows = json.loads(subprocess.check_output([python, "-c", TRAIN, kind, file := FOLDER / f"{kind}.joblib"]))
    v2 = [
        {"inputs": [{"name": "features", "shape": [1, 30], "datatype": "FP64", "data": row}]} for row in rows
    ]
    yield "tensorgate", tensorgate(file), {}, "/models/model/predict", [{"inputs": [row]} for row in rows]
    yield "tensorgate, v2", tensorgate(file), {}, "/v2/models/model/infer", v2
    for workers, batch in ((0, 1), (0, 32), (2, 32)):
        settings = {"MODEL": str(file), "WORKERS": str(workers), "BATCH": str(batch)}
        name = f"MLServer, {workers} workers, batches of {batch}"
        yield name, [python, servers.PEERS / "sklearn_server.py"], settings, "/v2/models/model/infer", v2


def answer_of(reply):
    """Returns a unit vector, or a label."""
    if "data" in reply:
        vector = np.frombuffer(base64.b64decode(reply["data"][0]["embedding"]), "<f4")
        return vector / np.linalg.norm(vector)
    return reply["outputs"]["label"] if "label" in reply["outputs"] else reply["outputs"][0]["data"]


def rate(server, bodies, clients, seconds):
    (folder := FOLDER / "varied").mkdir(exist_ok=True)
    for count, body in enumerate(bodies, 1):
        (folder / str(count)).write_text(json.dumps(body))
    script = SCRIPT.format(count=count, folder=folder, headers='["Content-Type"] = "application/json"')
    (folder / "post.lua").write_text(script)
    command = [
        "wrk",
        "-t1",
        f"-c{clients}",
        f"-d{seconds}s",
        "--timeout=60s",
        "-s",
        folder / "post.lua",
        server.url,
    ]
    output = subprocess.check_output(command, text=True)
    assert "Non-2xx" not in output, f"{server.name}: {output}"
    servers.first_reply(server)  # waits out what the closed connections left queued
    return float(re.search(r"Requests/sec:\s*(\S+)", output)[1])


def compare(title, entrants):
    with ExitStack() as stack:
        running, answers, rates = [], [], {}
        for name, command, settings, path, bodies in list(entrants):
            request = path, JSON, json.dumps(bodies[0]).encode()
            server, reply = stack.enter_context(
                servers.launch(name, True, command, ENVIRON | settings, request)
            )
            answers.append(answer_of(reply.json()))
            np.testing.assert_allclose(answers[-1], answers[0], atol=1e-3, err_msg=name)
            running.append((server, bodies))
        for clients in (32, 1):
            for turn in range(1 + ROUNDS):
                for server, bodies in running:
                    with server.alone_among([each for each, _ in running]):
                        found = rate(server, bodies, clients, SECONDS + 2 * (not turn and clients > 1))
                    rates.setdefault(server.name, {}).setdefault(clients, []).append(found)
    for name, found in rates.items():
        print(
            f"| {title} | {name} | {median(found[1][1:]):,.0f} | {median(found[32][1:]):,.0f} |", flush=True
        )


if __name__ == "__main__":
    FOLDER.mkdir(parents=True, exist_ok=True)
    print("| Model | Server | Requests a second, 1 client | 32 clients |\n| --- | --- | --: | --: |")
    for chosen in sys.argv[1:] or ("embeddings", "forest", "linear"):
        compare(chosen, embeddings() if chosen == "embeddings" else estimator(chosen))

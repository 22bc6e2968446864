"""Models as they lie on people's disks and on the hub, and what a failed load says."""

import hashlib
import json
import os
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urljoin

import numpy as np
import onnx
import pytest

from support import MODELS
from support.gateway import load_faults, npy, plain, run, write_config
from support.onnx_models import save_onnx

WEIGHT = np.arange(1200, dtype="f").reshape(6, 200)
COMMIT = "1" * 40


@pytest.fixture(scope="module")
def export(tmp_path_factory):
    folder = tmp_path_factory.mktemp("export")
    model = onnx.load(save_onnx(folder / "model.onnx", "y = MatMul(x, W)", W=WEIGHT))
    onnx.save(model, folder / "model.onnx", save_as_external_data=True, location="weights.blob")
    return folder


@pytest.fixture(scope="module")
def hub_environ(export, tmp_path_factory):
    """A hub of our own, whose repository `team/model` has the export on three revisions."""
    files = {f"onnx/{file.name}": file.read_bytes() for file in export.iterdir()}
    files |= {"script/run.py": b"def predict(x): return x", "pickle/model.joblib": b"."}

    class Hub(BaseHTTPRequestHandler):
        def do_GET(self):
            path = self.path.partition("?")[0]
            asked = re.fullmatch(
                r"(?:/api/models)?/team/(\w+)(?:/(revision|tree|resolve)/([^/]+)/?(.*))?", path
            )
            if not asked or asked[1] != "model":
                return self.answer(401, b"", {"X-Error-Code": "RepoNotFound"})
            if unquote(asked[3] or "main") not in ("main", COMMIT, "refs/pr/3", "release/v2"):
                return self.answer(404, b"", {"X-Error-Code": "RevisionNotFound"})
            if asked[2] == "resolve":
                content = files[unquote(asked[4])]
                return self.answer(
                    200, content, {"X-Repo-Commit": COMMIT, "ETag": hashlib.sha1(content).hexdigest()}
                )
            tree = [
                {"type": "file", "path": n, "size": len(c), "oid": hashlib.sha1(c).hexdigest()}
                for n, c in files.items()
            ]
            about = {"id": "team/model", "sha": COMMIT, "siblings": [{"rfilename": name} for name in files]}
            return self.answer(200, json.dumps(tree if asked[2] == "tree" else about).encode(), {})

        do_HEAD = do_GET

        def answer(self, status, body, headers):
            self.send_response(status)
            for name, value in {**headers, "Content-Length": len(body)}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body * (self.command == "GET"))

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever).start()
        home = tmp_path_factory.mktemp("hub")
        yield {
            "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
            "HF_HOME": str(home),
            "HF_HUB_CACHE": str(home / "hub"),
            "TENSORGATE_CACHE": str(home / "cache"),
            "no_proxy": "*",
        }
        server.shutdown()


@pytest.fixture(scope="module")
def gateway(serve_for_module, export, hub_environ, tmp_path_factory):
    from_mac = tmp_path_factory.mktemp("mac")
    for file in export.iterdir():
        os.link(file, from_mac / file.name)
        (from_mac / f"._{file.name}").write_bytes(b"\0\5\x16\7 Mac OS X")
    vector = {"x": {"dtype": "float32", "shape": ["batch", 8]}}
    models = {
        "from_mac": from_mac,
        "file": "hf://team/model/onnx/model.onnx",
        "openvino": {"path": "hf://team/model@refs/pr/3/onnx/model.onnx", "backend": "openvino"},
        "branch": "hf://team/model@release/v2/onnx",
        "nothing_found": {"path": f"{MODELS}/flexible.py:above_ten", "inputs": vector},
        "counted": {"path": f"{MODELS}/flexible.py:positive_boxes", "inputs": vector},
        "broken": plain("no_such_function"),
    }
    return serve_for_module({"server": {"grpc_port": 0}, "models": models}, env=hub_environ)


@pytest.mark.parametrize("name", ["from_mac", "file", "openvino", "branch"])
def test_a_model_with_external_data(gateway, name):
    assert (gateway.only(name, np.eye(6)) == WEIGHT).all()


def test_a_private_repository_mentions_the_token(hub_environ, tmp_path):
    config = write_config(tmp_path, {"models": {"m": "hf://team/private/model.onnx"}})
    assert "set HF_TOKEN" in run("check", config, env=hub_environ).stderr


def test_a_repositorys_script_or_pickle_is_loaded_only_by_its_name(hub_environ, tmp_path):
    models = {name: f"hf://team/model/{name}" for name in ("script", "pickle")}
    faults = run("check", write_config(tmp_path, {"models": models}), env=hub_environ).stderr
    for file in ("script/run.py", "pickle/model.joblib"):
        assert f"if you trust it, give hf://team/model/{file} as the path" in faults


def test_an_axis_that_counts_findings_is_published_as_free(gateway):
    assert gateway.describe("nothing_found")["outputs"]["found"]["shape"] == ["batch", "found_1"]
    assert gateway.describe("counted")["outputs"]["boxes"]["shape"] == [1, "boxes_1", 4]


def test_a_load_fault_names_its_cause(tmp_path):
    (tmp_path / "script.py").write_text(
        "import argparse\np = argparse.ArgumentParser()\np.add_argument('a')\np.parse_args()"
    )
    signature = "(float[N, 3, 8, 8] x, float[N, 3] size) => (float[N, 3] y)"
    sized = {"x": {"image": "rgb", "steps": [{"resize": 8}], "feeds": {"size": "size"}}}
    models = {
        "script": plain("", path="script.py:predict"),
        "fed": {"path": save_onnx(tmp_path / "fed.onnx", "y = Neg(size)", signature), "inputs": sized},
    }
    faults = load_faults(tmp_path, models)
    assert "script.py, line 4: the script exited with 2" in faults["script"]
    assert "the tensor 'size', which gets each picture's size: expected shape [batch, 3]" in faults["fed"]


def test_a_complex_array_is_refused_as_such(gateway):
    assert "input 'x': the .npy file holds complex" in gateway.refusal(
        "file", content=npy(np.ones((1, 6), complex))
    )


def test_tensorflow_servings_metadata(gateway):
    found = gateway.http.get("/v1/models/file/versions/1/metadata").json()
    signature = found["metadata"]["signature_def"]["signature_def"]["serving_default"]
    dims = [{"size": "-1", "name": ""}, {"size": "6", "name": ""}]
    assert found["model_spec"] == {"name": "file", "signature_name": "", "version": "1"}
    assert signature["inputs"] == {
        "x": {"dtype": "DT_FLOAT", "tensor_shape": {"dim": dims, "unknown_rank": False}, "name": "x"}
    }


def test_the_repository_index_may_list_only_what_is_ready(gateway):
    listed = [
        gateway.http.post("/v2/repository/index", content=body).json() for body in ("", '{"ready": true}')
    ]
    assert [model["name"] for model in listed[0] if model not in listed[1]] == ["broken"]


def test_openapi_names_its_server_behind_any_prefix(gateway):
    (server,) = gateway.http.get("/openapi.json").json()["servers"]
    assert urljoin("https://proxy/team/ml/openapi.json", server["url"]) == "https://proxy/team/ml/"

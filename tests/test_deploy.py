"""The Dockerfile and the manifests, as far as they can be tried without a container engine."""

import json
import os
import re
import subprocess

import pytest
from ruamel.yaml import YAML

from support import ROOT
from support.nodes import BIN, Node
from support.on_node import OnNode, needs_namespaces

MANIFESTS = ROOT / "deploy" / "kubernetes"
DOCKERFILE = (ROOT / "Dockerfile").read_text()


def manifest(name):
    return next(YAML(typ="safe").load_all((MANIFESTS / name).read_text()))


def probes_of(container):
    return [entry["httpGet"]["path"] for key, entry in container.items() if key.endswith("Probe")]


@pytest.fixture
def pod():
    with Node("", {**os.environ, "PATH": f"{BIN}:{os.environ['PATH']}"}) as node:
        yield node


def test_the_manifests_and_the_pods_within_custom_resources_fit_kubernetes_schemas(python_with, tmp_path):
    cluster = manifest("rayservice.yaml")["spec"]["rayClusterConfig"]
    specs = [group["template"]["spec"] for group in (cluster["headGroupSpec"], *cluster["workerGroupSpecs"])]
    specs.append({"containers": manifest("servingruntime.yaml")["spec"]["containers"]})
    specs.append({"containers": [{"name": "misspelt", "readinesProbe": {}}]})
    for number, spec in enumerate(specs):
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": f"pod{number}"}, "spec": spec}
        (tmp_path / f"{number}.yaml").write_text(json.dumps(pod))
    validate = python_with("kubernetes", "kubernetes-validate").replace(
        "bin/python", "bin/kubernetes-validate"
    )
    files = [MANIFESTS / "gateway.yaml", *sorted(tmp_path.iterdir())]
    output = subprocess.run([validate, "--strict", *files], capture_output=True, text=True).stdout
    assert output.count(" passed for resource ") == 7, output
    assert "readinesProbe" in output


def test_the_build_context_has_all_that_the_dockerfile_copies():
    admitted = re.findall(r"(?m)^!(.*)", (ROOT / ".dockerignore").read_text())
    copied = [
        path for line in re.findall(r"(?m)^COPY (?!--from)(.*) \S+$", DOCKERFILE) for path in line.split()
    ]
    assert sorted(copied) == sorted(admitted)
    assert all((ROOT / path).exists() for path in copied)
    packaged = re.findall(r'(?m)^    "(\w+)/[\w/]*tensorgate\w*",$', (ROOT / "pyproject.toml").read_text())
    assert packaged
    assert set(packaged) <= set(copied)


@needs_namespaces
def test_the_images_commands_serve_with_a_key_and_answer_the_probes_without_one(pod, tmp_path):
    script = DOCKERFILE.replace("/srv/service", str(ROOT / "deploy" / "service"))
    assert "No faults" in pod.run("sh", "-c", re.search(r"(?m)^RUN (.*tensorgate check.*)", script)[1]).stdout
    (container,) = manifest("gateway.yaml")["spec"]["template"]["spec"]["containers"]
    environ = {entry["name"]: entry.get("value", "from-the-secret") for entry in container["env"]}
    command = json.loads(re.search(r"(?m)^CMD (.*)", script)[1])
    with OnNode(pod, tmp_path, *command, port=container["ports"][0]["containerPort"], env=environ) as gateway:
        gateway.wait_for_log("Serving at")
        assert [gateway.http.get(path).status_code for path in probes_of(container)] == [200] * 3
        gateway.refusal("double", [1, 2, 3, 4], 401)
        headers = {"authorization": "Bearer from-the-secret", "host": "tensorgate.default.svc:8000"}
        assert gateway.predict("double", [1, 2, 3, 4], headers=headers) == {"y": [[2, 4, 6, 8]]}
        assert gateway.stop() == 0


def on_kserve(pod, folder, models, **environ):
    (container,) = manifest("servingruntime.yaml")["spec"]["containers"]
    command = [
        part.replace("/tmp/", f"{folder}/").replace("/mnt/models", str(models))
        for part in container["command"]
    ]
    environ |= {entry["name"]: entry["value"].replace("{{.Name}}", "my-model") for entry in container["env"]}
    gateway = OnNode(pod, folder, *command, port=container["ports"][0]["containerPort"], env=environ)
    gateway.wait_for_log("Serving at", 180)
    gateway.http.headers["host"] = "my-model-predictor.default.svc.cluster.local"
    assert [gateway.http.get(path).status_code for path in probes_of(container)] == [200] * 2
    return gateway


@needs_namespaces
def test_the_serving_runtime_serves_a_bare_model_under_the_services_name(pod, demo, tmp_path):
    with on_kserve(pod, tmp_path, demo / "housing") as gateway:
        tensor = {"name": "x", "shape": [1, 13], "datatype": "FP32", "data": [0] * 13}
        reply = gateway.http.post("/v2/models/my-model/infer", json={"inputs": [tensor]}).json()
        assert [(output["name"], output["shape"]) for output in reply["outputs"]] == [("price", [1, 1])]


@needs_namespaces
def test_the_serving_runtime_keeps_a_configs_keys(pod, tmp_path):
    with on_kserve(pod, tmp_path, ROOT / "deploy" / "service", TENSORGATE_KEY="secret") as gateway:
        gateway.refusal("double", [1, 2, 3, 4], 401)
        assert gateway.predict("double", [1, 2, 3, 4], headers={"authorization": "Bearer secret"})

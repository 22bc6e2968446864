import shutil
import subprocess

import pytest
from jsonschema import Draft7Validator, Draft202012Validator

from support.contracts import API_TOOLS, every_contract
from support.gateway import plain

JSON = "application/json"


@pytest.fixture(scope="module")
def gateway(serve_for_module, tmp_path_factory, demo):
    folder = tmp_path_factory.mktemp("contracts")
    for version in "12":
        shutil.copytree(demo / "housing", folder / "housing" / version)
    config = every_contract(folder)
    config["models"] |= {"housing": folder / "housing", "unloaded": plain("echo", load="on_demand")}
    gateway = serve_for_module({**config, "server": {"auth": {"keys": ["key"]}, "admin_keys": ["admin"]}})
    gateway.http.headers["authorization"] = "Bearer key"
    return gateway


@pytest.fixture(scope="module")
def api(gateway):
    return gateway.http.get("/openapi.json").json()


def faults(api, holder, document):
    schema = {**holder["content"][JSON]["schema"], "components": api["components"]}
    return [error.message for error in Draft202012Validator(schema).iter_errors(document)]


def test_it_is_valid_openapi(gateway, python_with):
    python = python_with(*API_TOOLS)
    command = [python, "-m", "openapi_spec_validator", "-"]
    subprocess.run(command, input=gateway.http.get("/openapi.json").content, check=True)


def test_every_example_works_and_both_sides_match_their_schemas(gateway, api):
    tried = set()
    for path, operations in api["paths"].items():
        operation = operations.get("post", {})
        for example in (
            operation.get("requestBody", {}).get("content", {}).get(JSON, {}).get("examples", {}).values()
        ):
            body = example.get("value") or gateway.http.get(example["externalValue"]).json()
            reply = gateway.http.post(path.format(version=2), json=body, params={"explain": True})
            assert reply.status_code == 200, (path, reply.text)
            assert not faults(api, operation["requestBody"], body)
            assert not faults(api, operation["responses"]["200"], reply.json())
            tried.add(path)
    names = {model["name"] for model in gateway.http.get("/models").json()["models"]} - {"unloaded"}
    assert tried == {f"/models/{name}/predict" for name in (*names, "housing/versions/{version}")}


@pytest.mark.parametrize(
    ("name", "body", "fits"),
    [
        ("floats", {"inputs": [1, 2, 3, "NaN"]}, True),
        ("floats", {"inputs": {"x": {"data": [1, 2, 3, 4], "shape": [1, 4]}}, "outputs": ["y"]}, True),
        ("floats", {"inputs": {"x": "1,2,3,4"}}, True),
        ("sequences", {"inputs": [[1], [2, 3]]}, True),
        ("floats", {"inputs": {"x": [[1, 2, 3]]}}, False),
        ("floats", {"inputs": {"z": [[1, 2, 3, 4]]}}, False),
        ("route", {"inputs": [1, 2, 3, 4], "outputs": ["z"]}, False),
        ("pipeline", {"inputs": [[1, 2, 3, None]]}, False),
        ("integers", {"inputs": [[10]]}, False),
        ("integers", {"inputs": [[3.5]]}, False),
        ("two", {"inputs": {"a": [[1, 2]]}}, False),
        ("text", {"inputs": {"x": 1}}, False),
    ],
)
def test_the_schema_and_the_gateway_agree(gateway, api, name, body, fits):
    operation = api["paths"][f"/models/{name}/predict"]["post"]
    assert gateway.post(name, json=body).status_code == (200 if fits else 400)
    assert bool(faults(api, operation["requestBody"], body)) != fits


def test_a_model_gains_its_schema_when_it_loads(gateway, api):
    def request(api):
        return api["paths"]["/models/unloaded/predict"]["post"]["requestBody"]

    assert not faults(api, request(api), {"inputs": [[1]]})
    assert gateway.http.get("/models/unloaded/example").status_code == 503
    gateway.predict("unloaded", [1, 2, 3, 4])
    assert faults(api, request(gateway.http.get("/openapi.json").json()), {"inputs": [[1]]})


def test_it_needs_a_key_and_says_so(gateway, api):
    assert (api["security"], api["paths"]["/health/live"]["get"]["security"]) == ([{"key": []}], [])
    for path in ("/openapi.json", "/models/floats/example"):
        assert gateway.http.get(path, headers={"authorization": ""}).status_code == 401


def test_the_config_schema_is_served(gateway):
    validator = Draft7Validator(gateway.http.get("/config.schema.json").json())
    assert validator.is_valid({"models": {"m": {"path": "m", "outputs": {"y": {"steps": ["softmax"]}}}}})
    assert not validator.is_valid({"models": {"m": {"paht": "m"}}})

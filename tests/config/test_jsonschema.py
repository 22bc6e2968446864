"""An editor with the schema agrees with the loader."""

import json
import re

import pytest
from jsonschema import Draft7Validator
from ruamel.yaml import YAML

from support import ROOT
from support.gateway import run
from tensorgate.config.document import ConfigError, Document
from tensorgate.config.loader import load_config
from tensorgate.config.schema import Config, ModelConfig
from tensorgate.config_schema import config_schema
from tensorgate.registry import Registry
from tensorgate.steps.base import Step

REGISTRY = Registry.discover()
SCHEMA = config_schema(REGISTRY)


def faults(config, schema=SCHEMA):
    return [f"{error.json_path}: {error.message}" for error in Draft7Validator(schema).iter_errors(config)]


def whole(text):
    """The config around an excerpt."""
    part = YAML(typ="safe").load(text)
    if part.keys() & {"steps", "image"}:
        part = {"inputs": {"x": part}}
    if part.keys() & ModelConfig.model_fields.keys() and not part.keys() & Config.model_fields.keys():
        part = {"models": {"m": {"path": "m", **part}}}
    return {"models": {"m": "m"}, **part}


def published():
    for file in sorted([*ROOT.glob("examples/*/*.yaml"), *ROOT.glob("gateway/tensorgate/demo/*.yaml")]):
        yield pytest.param(file.read_text(), id=str(file.relative_to(ROOT)))
    for page in sorted([ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("examples/*.md")]):
        for number, block in enumerate(re.findall(r"(?s)```yaml\n(.*?)```", page.read_text())):
            keys = {*Config.model_fields, *ModelConfig.model_fields, "steps"}
            if keys & YAML(typ="safe").load(block).keys():  # some pages also show other programs' YAML
                yield pytest.param(block, id=f"{page.name}-{number}")


@pytest.mark.parametrize("text", list(published()))
def test_every_published_config_is_valid(text):
    assert not faults(whole(text))


@pytest.fixture
def loads(tmp_path, monkeypatch):
    for name, value in {"N": "8", "YES": "true", "COLOR": "rgb", "STEP": "invert", "AUTH": "none"}.items():
        monkeypatch.setenv(name, value)
    (tmp_path / "zoo" / "m").mkdir(parents=True)

    def loads(config):
        (tmp_path / "config.yaml").write_text(json.dumps(config))
        try:
            return bool(load_config(Document.read(tmp_path / "config.yaml"), REGISTRY))
        except ConfigError:
            return False

    return loads


SHORT_FORMS = """
models: zoo
{models: {m: {weights: w}}, defaults: {path: "m.py:build", timeout: 1s}}
{server: null, routes: null, pipelines: null, defaults: null}
server: {port: "8000", grpc_port: "${N}", watch: "no", max_body: 1.5GiB, memory_budget: 1000000}
server: {auth: none, cors: "*", allowed_hosts: [a, b], admin_keys: secret, max_body: 8 mb}
server: {auth: None}
server: {auth: "${AUTH}"}
server: {auth: {keys: [secret, 1234, {key: k, models: m, rate: 1/2}]}, listeners: [{port: 1, protocol: GRPC}]}
{timeout: 500ms, deadline: 2, idle_unload: 1.5 H, max_memory: "${N}GB"}
{timeout: "${N}s", replicas: "${N}", threads: "2", retry: "${YES}"}
{batch: false, device: CUDA, precision: BF16, load: on_demand, backend: Paddle}
{batch: "off", device: ["gpu:0", "gpu:1"], environment: null}
{batch: {max_size: 1e2, max_wait_ms: 1/2}, environment: {requirements: numpy}}
inputs: {x: null, 1: {tensor: 1, dtype: Float32, shape: [batch, "3", 4], range: [0, 1/2]}}
inputs: {x: {text: vocab.txt}}
image: true
image: null
image: GRAY
image: ${COLOR}
steps: invert
steps: {scale: 1/255}
steps: ["${STEP}", invert: null, normalize, normalize: {mean: 0.5, std: [1, 1/2, 1e-1]}]
steps: [resize: 28, resize: [28, "28"], resize: {shorter: 8, filter: OpenCV-Area}, pad: {multiple: 32}]
steps: [classify, classify: labels.txt, classify: [0, b], classify: {as: {label: a}}, classify: {as: [a, b]}]
steps: ["f.py:g", "f.py:g": {gain: 6}, function: "f.py:g", softmax: -1, threshold: 0.1, picture: JPEG]
routes: {r: {split: {m: 1/2}, rules: [{header: X-Tier, equals: 1, to: m}]}}
pipelines: {p: {inputs: x, stages: {s: {model: m, inputs: {x: x}}}, outputs: {y: s.y}}}
"""
MISTAKES = """
modles: {}
models: {}
models: {m: {weights: w}}
models: {m: null}
defaults: {timeuot: 1s}
server: {prot: 1}
server: {port: 70000}
server: {port: eighty}
server: {auth: nnoe}
server: {max_body: 1 gigglebyte}
{path: m, timeuot: 1s}
timeout: 5 sec
replicas: 0
batch: maybe
batch: {max_sise: 8}
load: lazy
inputs: {x: {dtype: flaot32}}
inputs: {x: {range: [0]}}
image: grey
image: {colour: rgb}
steps: [invret]
steps: [resize]
steps: [scale]
steps: [scale: half]
steps: [invert: 1]
steps: [resize: {shortest: 256}]
steps: [resize: [1, 2, 3]]
steps: [resize: {size: 8, filter: bilinear}]
steps: [{scale: 2, invert: null}]
routes: {r: {spilt: {m: 1}}}
pipelines: {p: {inputs: x, stages: {s: {modle: m, inputs: {x: x}}}, outputs: {y: s.y}}}
"""


@pytest.mark.parametrize("text", SHORT_FORMS.strip().splitlines())
def test_what_the_loader_takes_is_valid(loads, text):
    config = json.loads(json.dumps(whole(text)))
    assert loads(config)
    assert not faults(config)


@pytest.mark.parametrize("text", MISTAKES.strip().splitlines())
def test_a_mistake_is_one_for_both(loads, text):
    assert not loads(whole(text))
    assert faults(whole(text))


def test_a_plugins_step_comes_with_its_options_and_their_descriptions():
    class Clip(Step):
        """Limits each value."""

        shorthand = "most"
        most: int
        """The greatest value."""

    schema = config_schema(Registry(steps={"clip": Clip}))
    assert not faults(whole("steps: [clip: 3, clip: {most: 3}]"), schema)
    assert faults(whole("steps: [clip: {mots: 3}]"), schema)
    assert "Limits each value." in str(schema)
    assert "The greatest value." in str(schema)


@pytest.mark.parametrize("section", ["ModelConfig", "InputConfig", "RouteConfig", "StepConfig", "Resize"])
def test_keys_have_descriptions(section):
    (keys,) = (form["properties"] for form in SCHEMA["$defs"][section]["anyOf"] if "properties" in form)
    assert [key for key in keys if not keys[key].get("description")] == []


def test_the_command_prints_a_valid_schema():
    printed = json.loads(run("schema").stdout)
    Draft7Validator.check_schema(printed)
    assert printed == SCHEMA

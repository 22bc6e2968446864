"""Every page's links, configs and commands, found afresh at each run."""

import ast
import json
import os
import pkgutil
import re
import shutil
import subprocess
from pathlib import Path

import click
import numpy as np
import pytest
import trustme
from PIL import Image
from ruamel.yaml import YAML

from support import ROOT
from support.gateway import COMMAND, plain
from support.pages import PAGES, anchors, blocks, commands, name_of, prose, shell_lines
from tensorgate.cli import main
from tensorgate.config.document import Document
from tensorgate.config.loader import load_config
from tensorgate.config.schema import RESERVED_NAMES, Config, ModelConfig
from tensorgate.interface.settings import InputConfig
from tensorgate.registry import Registry

every_page = pytest.mark.parametrize("page", PAGES, ids=name_of)
YAML_BLOCKS = {f"{name_of(page)}-{n}": text for page in PAGES for n, text in enumerate(blocks(page, "yaml"))}


def parse(text):
    return YAML(typ="safe").load(text)


@every_page
def test_links_and_anchors_resolve(page):
    text = re.sub(r"`[^`]*`", "", prose(page))
    for link in re.findall(r"\]\((?!\w+:)([^) ]+)", text):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


def test_the_readme_links_every_page_of_the_manual():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in ROOT.glob("docs/*.md") if f"(docs/{page.name}" not in readme] == []


def test_the_architecture_page_names_real_files_and_functions():
    text, source = prose(ROOT / "docs/architecture.md"), ROOT / "gateway/tensorgate"
    for path in re.findall(r"`(\w+/[\w/.]*)`", text):
        assert (source / path).exists() or (ROOT / path).exists(), path
    steps = re.findall(r"\| `([\w/]+)\.py`, `([\w.]+)` \|", text)
    assert len(steps) > 15
    for module, name in steps:
        assert callable(pkgutil.resolve_name(f"tensorgate.{module.replace('/', '.')}:{name}"))


def flags_of(command):
    options = (item for item in command.get_params(click.Context(command)) if isinstance(item, click.Option))
    return {flag for option in options for flag in (*option.opts, *option.secondary_opts)}


@every_page
def test_commands_and_their_flags_exist(page):
    for words in commands(page):
        command = main
        for word, before in zip(words, ["", *words], strict=False):
            takes_value = any(
                before in item.opts and not getattr(item, "is_flag", True) for item in command.params
            )
            if re.match(r"--?[a-z]", word):
                assert word.partition("=")[0] in flags_of(command), words
            elif isinstance(command, click.Group) and not takes_value and word.islower():
                assert word in command.commands, words
                command = command.commands[word]


def test_every_command_and_flag_is_documented():
    text = (ROOT / "docs" / "commands.md").read_text()
    waiting = [("tensorgate", main)]
    for name, command in waiting:
        assert f"`{name}" in text
        for option in (item for item in command.params if isinstance(item, click.Option)):
            assert any(re.search(rf"(?<![\w-]){flag}\b", text) for flag in option.opts), (name, option.opts)
        waiting += [(f"{name} {word}", child) for word, child in getattr(command, "commands", {}).items()]


@every_page
def test_python_blocks_parse_and_import_what_exists(page):
    for block in blocks(page, "python"):
        for node in ast.walk(ast.parse(block)):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("tensorgate"):
                exec(ast.unparse(node), {})


@pytest.fixture(scope="module")
def named_files(tmp_path_factory):
    """The files that the loader itself looks at."""
    folder = tmp_path_factory.mktemp("docs")
    (folder / "zoo" / "one").mkdir(parents=True)
    (folder / "keys.txt").write_text("a-key-from-a-file\n")
    issued = trustme.CA().issue_cert("localhost")
    issued.cert_chain_pems[0].write_to_path(folder / "cert.pem")
    issued.private_key_pem.write_to_path(folder / "key.pem")
    return folder


def whole_config(excerpt):
    """An excerpt with what it leaves out, or None for another program's YAML."""
    if excerpt.keys() & {*Config.model_fields, "defaults"}:
        config = dict(excerpt)
    elif excerpt.keys() & InputConfig.model_fields:
        config = {"models": {"model": {"path": "model", "inputs": {"x": excerpt}}}}
    elif excerpt.keys() & ModelConfig.model_fields:
        config = {"models": {"model": {"path": "model", **excerpt}}}
    else:
        return None
    if "models" not in config:
        graphs = {**config.get("routes", {}), **config.get("pipelines", {})}
        named = {"model", *re.findall(r'"([A-Za-z][\w-]*)(?:@\d+)?"', json.dumps(excerpt))} - graphs.keys()
        config["models"] = dict.fromkeys(named - {*RESERVED_NAMES}, "model")
    return config


@pytest.mark.parametrize("text", YAML_BLOCKS.values(), ids=YAML_BLOCKS)
def test_yaml_blocks_pass_the_config_loader(text, named_files, monkeypatch):
    for variable in re.findall(r"\$\{(\w+)\}", text):
        monkeypatch.setenv(variable, f"the-value-of-{variable}")
    for excerpt in YAML(typ="safe").load_all(text):
        if isinstance(excerpt, dict) and (config := whole_config(excerpt)):
            (named_files / "config.yaml").write_text(json.dumps(config))
            assert load_config(Document.read(named_files / "config.yaml"), Registry.discover()).models


@pytest.fixture(scope="module")
def desk(demo, tmp_path_factory):
    """A reader's folder, with the files that the pages speak of."""
    folder = tmp_path_factory.mktemp("desk")
    for name in ("models", "photos"):
        (folder / name).mkdir()
    for name, model in (("housing", "housing"), ("resnet18", "resnet-paddle")):
        (folder / "models" / name).symlink_to(demo / model)
    shutil.copy(demo / "imagenet.txt", folder)
    Image.open(demo / "chelsea.png").save(folder / "cat.jpg", quality=95)
    Image.open(demo / "coffee.png").save(folder / "photos" / "coffee.jpg", quality=95)
    np.savetxt(folder / "rows.csv", np.ones((2, 13)), delimiter=",")
    (folder / "double.py").write_text(re.search(r"# (def predict.*)", blocks("docs/config.md", "yaml")[0])[1])
    return folder


@pytest.fixture(scope="module")
def gateway(serve_for_module, desk):
    """Serves the first config of the README and of the config page, as they are."""
    models = {}
    for page in ("README.md", "docs/config.md"):
        models |= parse(blocks(page, "yaml")[0])["models"]
    vector = {"dtype": "float32", "shape": ["batch", 2]}
    models["subtract"] = plain("subtract", inputs={"a": vector, "b": vector}, outputs=None)
    config = {"models": models, "routes": {"classify": {"split": {"resnet": 1}}}}
    (desk / "config.yaml").write_text(json.dumps(config))
    return serve_for_module(desk / "config.yaml")


@pytest.fixture
def shell(gateway, desk):
    """Runs a line as a reader would paste it, with only the port changed."""
    if not shutil.which("curl"):
        pytest.skip("needs curl")
    path = f"{Path(COMMAND).parent}{os.pathsep}{os.environ['PATH']}"
    environ = {**os.environ, "PATH": path, "TENSORGATE_URL": gateway.url, "no_proxy": "*"}
    return lambda line: subprocess.check_output(
        line.replace(":8000", f":{gateway.port}"), shell=True, cwd=desk, env=environ, text=True
    )


def line_with(page, text):
    return next(line for line in shell_lines(page) if text in line)


def test_the_readmes_request_names_the_cat(shell):
    assert "cat" in json.loads(shell(line_with("README.md", "@cat.jpg")))["outputs"]["label"][0][0]


def test_the_config_pages_function_serves(gateway):
    assert gateway.predict("double", [1, 2, 3, 4]) == {"y": [[2, 4, 6, 8]]}


def test_the_rest_pages_reply_and_error_are_the_real_ones(gateway):
    reply, error = (
        json.loads(re.search(rf'`(\{{"{key}":.*?)`', prose(ROOT / "docs/rest.md"))[1])
        for key in ("model", "error")
    )
    found = gateway.post("housing", {"x": [[0] * 13]}).json()
    assert np.shape(found["outputs"]["price"]) == np.shape(reply["outputs"]["price"])
    assert {**found, "outputs": None} == {**reply, "outputs": None}
    assert gateway.post("housing", np.zeros((2, 12))).json() == error


def test_every_documented_get_answers(gateway):
    paths = {path for page in PAGES for path in re.findall(r"`GET (/[\w/.-]+)`", prose(page))}
    assert "/health/ready" in paths
    for path in paths:
        assert gateway.http.get(path.replace("NAME", "housing"), follow_redirects=True).status_code == 200, (
            path
        )


def test_paddle_servings_request(shell):
    reply = json.loads(shell(line_with("docs/protocols.md", "/prediction").replace(", ...", ", 0" * 11)))
    assert (reply["err_no"], reply["key"]) == (0, ["price"])


def test_the_client_pages_script(gateway, desk, monkeypatch, capsys):
    monkeypatch.chdir(desk)
    names = {}
    exec(blocks("docs/client.md", "python")[0].replace(":8000", f":{gateway.port}"), names)
    names["client"].close()
    assert "espresso" in capsys.readouterr().out


def test_the_client_pages_commands(shell):
    photos, rows, named, top = map(shell, shell_lines("docs/client.md"))
    assert re.search(r"(?s)coffee\.jpg +espresso.*cat\.jpg +\w+ cat", photos)
    assert len(re.findall(r"0\.\d+", top)) == 3
    assert np.shape(json.loads(rows)["outputs"]["price"]) == (2, 1)
    assert re.search(r"\[4.0, ?2.0\] +\[6.0, ?4.0\]", named)

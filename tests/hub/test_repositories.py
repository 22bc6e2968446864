"""What is read from a repository's files, what is downloaded, and what is refused."""

import json
import shutil

import pytest
from ruamel.yaml import YAML

from support.gateway import load_faults, run
from tensorgate.config.loader import read_target
from tensorgate.locations import download
from tensorgate.runner import LoadError, Signature, TensorSpec
from tensorgate_hub.configs.reader import read_repository
from tensorgate_hub.files import settings_among
from tensorgate_hub.plugin import HubBackend, HubOnnxBackend
from tensorgate_hub.tasks import task_in

MINILM = "sentence-transformers/all-MiniLM-L6-v2"


def settings_of(name, folder):
    return shutil.copytree(
        download(f"hf://{name}", settings_among),
        folder / "model",
        ignore=shutil.ignore_patterns("*.safetensors"),
    )


def read(folder, classes=2):
    inputs = (TensorSpec("pixel_values", "float32", ("batch", 3, "h", "w")),)
    return read_repository(
        folder, task_in(folder), Signature(inputs, (TensorSpec("logits", "float32", ("batch", classes)),))
    )


@pytest.mark.parametrize(
    ("name", "task", "length"),
    [
        (MINILM, "embedding", 256),
        ("intfloat/e5-small-v2", "embedding", 512),
        ("FacebookAI/roberta-base", "embedding", 512),
        ("cross-encoder/ms-marco-MiniLM-L6-v2", "reranking", 512),
        ("facebook/bart-large-mnli", "text_classification", 1024),
        ("dslim/bert-base-NER", "entities", 512),
        ("timm/resnet50.a1_in1k", "image_classification", None),
        ("facebook/detr-resnet-50", "detection", None),
        ("distilbert/distilgpt2", None, None),
        ("openai/whisper-tiny", None, None),
        ("facebook/dinov2-small", None, None),
    ],
)
def test_published_settings_give_the_task_and_the_limit(name, task, length, tmp_path):
    folder = settings_of(name, tmp_path)
    assert task_in(folder) == task
    if task:
        (entry,) = read(folder)["inputs"].values()
        assert entry.get("text", {}).get("max_length") == length


@pytest.mark.parametrize(
    ("name", "file", "key", "value"),
    [
        (MINILM, "tokenizer_config.json", "truncation_side", "left"),
        (MINILM, "tokenizer_config.json", "auto_map", {"AutoTokenizer": "own.Tokenizer"}),
        (MINILM, "sentence_bert_config.json", "query_length", 32),
        (MINILM, "1_Pooling/config.json", "pooling_mode_median", True),
        ("microsoft/resnet-50", "preprocessor_config.json", "do_flip_channel_order", True),
        ("microsoft/resnet-50", "preprocessor_config.json", "resample", 5),
    ],
)
def test_a_setting_that_is_not_honoured_is_refused_by_name(name, file, key, value, tmp_path):
    file = (folder := settings_of(name, tmp_path)) / file
    file.write_text(json.dumps(json.loads(file.read_text()) | {key: value}))
    with pytest.raises(LoadError, match=key):
        read(folder)


def test_only_the_needed_files_are_picked():
    others = ["README.md", "tf_model.h5", "modeling.py", "training_args.bin", "onnx/model_qint8.onnx"]
    names = [
        "config.json",
        "pytorch_model.bin",
        "model.safetensors",
        "onnx/model.onnx",
        "onnx/model.onnx_data",
        *others,
    ]
    assert HubBackend().needed_files(names) == ["model.safetensors", "config.json"]
    assert HubOnnxBackend().needed_files(names) == ["onnx/model.onnx", "onnx/model.onnx_data", "config.json"]
    assert HubBackend().needed_files([*names, "inference.pdiparams"]) == []


def test_a_model_is_named_after_its_repository():
    assert [*read_target("hf://timm/resnet18.a1_in1k@main").data["models"]] == ["resnet18.a1_in1k"]


def test_inspect_prints_a_config_that_serves_and_fetches_one_graph(tmp_path):
    places = {"HF_HUB_CACHE": str(tmp_path / "hub")}
    result = run("inspect", "hf://Xenova/all-MiniLM-L6-v2", env=places)
    assert [file.name for file in tmp_path.rglob("*.onnx")] == ["model.onnx"], result.stderr
    config = YAML().load(result.stdout[result.stdout.index("# A config") :])
    entry = config["models"]["all-MiniLM-L6-v2"]
    assert entry["inputs"]["text"]["text"]["tokenizer"] == "hf://Xenova/all-MiniLM-L6-v2/tokenizer.json"
    assert load_faults(tmp_path, config["models"]) == {}


def test_code_is_not_run_and_unknown_files_get_a_next_step(tmp_path):
    folder = settings_of(MINILM, tmp_path)
    (folder / "model.safetensors").touch()
    (folder / "model.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    (folder / "config.json").write_text(json.dumps({"auto_map": {"AutoModel": "model.Own"}}))
    files = {"a.safetensors": b"", "b.gguf": b"GGUF", "c.bin": b"version https://git-lfs", "d.keras": b""}
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    faults = load_faults(tmp_path, {"own": folder, **{name[0]: tmp_path / name for name in files}})
    assert "never run" in faults["own"]
    assert not (tmp_path / "ran").exists()
    for name, advice in zip("abcd", ("as `weights`", "llama.cpp", "git lfs pull", "tf2onnx"), strict=True):
        assert advice in faults[name]

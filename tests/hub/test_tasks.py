"""Published models with no config, against their own library's pipeline."""

import numpy as np
import onnxruntime
import pytest

from support.gateway import load_faults
from support.references import ask
from support.texts import TEXTS
from tensorgate.locations import download
from tensorgate.testing import BackendConformance, Case

pytestmark = pytest.mark.soak

MINILM = "sentence-transformers/all-MiniLM-L6-v2"


@pytest.fixture(scope="module")
def library(python_with):
    python = python_with("pipelines", "sentence-transformers", "timm", "pillow")
    return lambda task, name, inputs, **options: ask(python, "by_pipelines", task, name, inputs, options)


@pytest.fixture(scope="module")
def photos(package_files):
    folder = package_files("scikit-image==0.26.0") / "skimage/data"
    return [folder / name for name in ("chelsea.png", "coffee.png", "rocket.jpg", "camera.png")]


@pytest.fixture
def start(serve):
    return lambda name, **entry: serve(
        {"models": {"m": {"path": f"hf://{name}" if type(name) is str else name, **entry}}}
    )


@pytest.mark.parametrize(
    "name",
    [
        MINILM,
        "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
        "sentence-transformers/all-mpnet-base-v2",
    ],
)
def test_embeddings(start, library, name):
    gateway = start(name)
    reply = gateway.predict("m", TEXTS)
    np.testing.assert_allclose(reply["embedding"], library("SentenceTransformer", name, TEXTS), atol=2e-5)
    assert reply["truncated"] == [False] * 6 + [True]
    assert gateway.describe("m")["batching"]["enabled"]


def test_a_saved_folder_with_a_prompt_and_every_pooling(start, library, tmp_path):
    modes = ["cls", "max", "mean", "mean_sqrt_len_tokens", "weightedmean", "lasttoken"]
    expected = library("SentenceTransformer", MINILM, TEXTS, save=tmp_path / "saved", pooling=modes)
    np.testing.assert_allclose(
        start(tmp_path / "saved").predict("m", TEXTS)["embedding"], expected, atol=2e-5
    )


def test_an_engine_gives_the_same_embeddings(start, library):
    found = start(MINILM, engine="onnxruntime").predict("m", TEXTS)["embedding"]
    np.testing.assert_allclose(found, library("SentenceTransformer", MINILM, TEXTS), atol=2e-5)


def test_reranking(start, library):
    name, pairs = "cross-encoder/ms-marco-MiniLM-L6-v2", [["Who went to Paris?", text] for text in TEXTS]
    gateway, expected = start(name), library("CrossEncoder", name, [*pairs, [TEXTS[-1]] * 2])
    np.testing.assert_allclose(gateway.predict("m", [*pairs, [TEXTS[-1]] * 2])["score"], expected, atol=1e-4)
    results = gateway.http.post("/v1/rerank", json={"query": pairs[0][0], "documents": TEXTS}).json()[
        "results"
    ]
    assert [each["index"] for each in results] == np.argsort(expected[:-1])[::-1].tolist()


def assert_classes(reply, expected, tolerance):
    assert [row[0] for row in reply["label"]] == [row[0]["label"] for row in expected]
    np.testing.assert_allclose(
        reply["prob"], [[each["score"] for each in row] for row in expected], atol=tolerance
    )


def test_text_classification(start, library):
    name = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
    assert_classes(
        start(name).predict("m", TEXTS), library("text-classification", name, TEXTS, truncation=True), 1e-5
    )


def test_entities(start, library):
    name = "dslim/bert-base-NER"
    reply = start(name).predict("m", [*TEXTS, ""])
    for row, found in enumerate([*library("ner", name, TEXTS, aggregation_strategy="simple"), []]):
        for ours, theirs in (("label", "entity_group"), ("start", "start"), ("end", "end")):
            assert reply[ours][row] == [each[theirs] for each in found]
        np.testing.assert_allclose(reply["score"][row], [each["score"] for each in found], atol=1e-4)
    assert reply["word"][0] == ["Angela Merkel", "Emmanuel Macron", "Paris"]


@pytest.mark.parametrize(
    "name", ["timm/resnet18.a1_in1k", "microsoft/resnet-50", "google/vit-base-patch16-224"]
)
def test_image_classification(start, library, photos, name):
    reply = start(name).predict("m", files=[("image", photo.read_bytes()) for photo in photos])
    # transformers resizes with torchvision, whose pixels differ from Pillow's by a level here and there.
    assert_classes(reply, library("image-classification", name, photos), 1e-4 if "timm" in name else 1e-2)


def test_detection(start, library, photos):
    name = "facebook/detr-resnet-50"
    reply = start(name).predict("m", files=[("image", photo.read_bytes()) for photo in photos[:2]])
    for row, found in enumerate(library("object-detection", name, photos[:2])):
        found.sort(key=lambda each: -each["score"])
        assert reply["label"][row] == [each["label"] for each in found] != []
        np.testing.assert_allclose(reply["score"][row], [each["score"] for each in found], atol=1e-2)
        boxes = np.array([list(each["box"].values()) for each in found]).clip(0)
        np.testing.assert_allclose(reply["boxes"][row], boxes, atol=1.5)


def test_weights_that_lack_the_tasks_head_are_refused(tmp_path):
    entry = {"path": f"hf://{MINILM}", "options": {"task": "text_classification"}}
    assert "no 'classifier.bias'" in load_faults(tmp_path, {"m": entry})["m"]


@pytest.fixture(scope="class")
def case():
    ids = np.random.default_rng(0).integers(1000, 9000, (3, 7))
    inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": ids % 2}
    session = onnxruntime.InferenceSession(download("hf://Xenova/all-MiniLM-L6-v2/onnx/model.onnx"))
    entry = {"path": download(f"hf://{MINILM}"), "outputs": {"last_hidden_state": {}}}
    return Case(entry, inputs, {"last_hidden_state": session.run(None, inputs)[0]})


class TestHub(BackendConformance):
    pass

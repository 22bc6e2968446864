"""`/v1/embeddings` and `/v1/rerank`, for a hub model with no config, a route, a pipeline and plain code."""

import numpy as np
import onnxruntime
import pytest
from tokenizers import Tokenizer

from support.references import ask
from support.texts import TEXTS
from tensorgate.locations import download

MINILM = "Xenova/all-MiniLM-L6-v2"
OVERLAP = """
def predict(pairs):
    return [float(len({*query.split()} & {*text.split()})) for query, text in pairs]
"""


@pytest.fixture(scope="module")
def gateway(serve_for_module, tmp_path_factory):
    (script := tmp_path_factory.mktemp("rank") / "overlap.py").write_text(OVERLAP)
    rank = {
        "path": script,
        "inputs": {"pairs": {"dtype": "bytes", "shape": ["batch", 2]}},
        "outputs": {"score": {}},
    }
    stages = {"one": {"model": "embed", "inputs": {"text": "text"}}}
    config = {
        "server": {"auth": {"keys": ["all", {"key": "ranker", "models": ["rank"]}]}},
        "models": {"embed": f"hf://{MINILM}", "rank": rank},
        "routes": {"route": {"split": {"embed": 1}}},
        "pipelines": {
            "chain": {"inputs": ["text"], "stages": stages, "outputs": {"embedding": "one.embedding"}}
        },
    }
    gateway = serve_for_module(config)
    gateway.http.headers["authorization"] = "Bearer all"
    return gateway


@pytest.fixture(scope="module")
def reference():
    """The ids of the short texts, and their mean vectors from ONNX Runtime, one text at a time."""
    tokenizer = Tokenizer.from_file(str(download(f"hf://{MINILM}/tokenizer.json"))).compile()
    ids = [list(each.ids) for each in tokenizer.encode_batch(TEXTS[:-1], padding=None)]
    session = onnxruntime.InferenceSession(download(f"hf://{MINILM}/onnx/model.onnx"))
    feeds = (
        {"input_ids": a, "attention_mask": a * 0 + 1, "token_type_ids": a * 0}
        for a in (np.array([r]) for r in ids)
    )
    return ids, np.array([session.run(None, feed)[0][0].mean(0) for feed in feeds])


def test_the_real_clients(gateway, reference, python_with):
    ids, vectors = reference
    found = ask(python_with("retrieval", "openai", "cohere"), "by_clients", gateway.url, TEXTS[:-1], ids)
    for form in ("base64", "float", "ids"):
        np.testing.assert_allclose(found[form]["vectors"], vectors, atol=1e-5)
        assert (found[form]["tokens"], found[form]["model"]) == (sum(map(len, ids)), "embed")
    np.testing.assert_allclose(found["short"]["vectors"], vectors[:, :64], atol=1e-5)
    np.testing.assert_allclose(found["one row of ids"]["vectors"], vectors[:1], atol=1e-5)
    assert found["models"] == gateway.http.get("/v1/models").json()["models"]
    assert found["unknown"] == ["NotFoundError", "no model 'embde'; did you mean 'embed'?"]
    assert "not from this model's tokenizer" in found["foreign"][1]
    assert found["cohere"] == [[1, 2.0, "a b c"], [2, 1.0, "a"]]
    assert found["cohere v2"] == [1, 2]


@pytest.mark.parametrize("name", ["route", "chain", "embed@1", MINILM])
def test_any_name_of_the_task_answers(gateway, reference, name):
    reply = gateway.http.post("/v1/embeddings", json={"model": name, "input": TEXTS[0]}).json()
    np.testing.assert_allclose(reply["data"][0]["embedding"], reference[1][0], atol=1e-5)


def test_a_cut_text_says_so_and_the_file_is_named(gateway):
    (item,) = gateway.http.post("/models/embed/v1/embeddings", json={"input": TEXTS[-1]}).json()["data"]
    assert item["truncated"]
    assert "onnx/model.onnx" in gateway.describe("embed")["notes"][0]


@pytest.mark.parametrize(
    ("path", "body", "cause"),
    [
        ("embeddings", {"model": "embed", "input": []}, "input"),
        ("embeddings", {"model": "embed", "input": ["a", 1]}, "input"),
        ("embeddings", {"model": "embed", "input": [[-1]]}, "token ids"),
        # OpenAI's ids for "hello world", which are two other words here.
        ("embeddings", {"model": "embed", "input": [[15339, 1917]]}, "token ids"),
        ("embeddings", {"model": "embed", "input": "a", "dimensions": 385}, "have 384"),
        ("embeddings", {"model": "embed", "input": "a", "dimension": 3}, "dimension: this key"),
        ("embeddings", {"model": "chain", "input": [101, 102]}, "no token ids"),
        ("embeddings", {"model": "rank", "input": "a"}, "does not have the outputs"),
        ("rerank", {"model": "embed", "query": "a", "documents": ["b"]}, "does not have the outputs"),
        ("rerank", {"model": 7, "query": "a", "documents": ["b"]}, "model"),
        ("rerank", {"query": "a", "documents": [{"title": "b"}]}, "documents"),
        ("rerank", {"query": "a" * 10**5, "documents": ["b"] * 1000}, "too long"),
        ("rerank", [], "the body"),
    ],
)
def test_a_bad_request_names_its_cause(gateway, path, body, cause):
    reply = gateway.http.post(f"/v1/{path}", json=body)
    assert (reply.status_code, cause in reply.text) == (400, True), reply.text


def test_keys_and_metrics_apply(gateway):
    def call(key, path, **body):
        return gateway.http.post(f"/v1/{path}", json=body, headers={"authorization": f"Bearer {key}"})

    assert call("none", "embeddings", model="embed", input="a").status_code == 401
    assert call("ranker", "embeddings", model="embed", input="a").status_code == 403
    assert call("ranker", "embeddings", model=MINILM, input="a").status_code == 403
    assert "no loaded model" in call("ranker", "embeddings", input="a").text
    jina = call("ranker", "rerank", query="a", documents=[{"text": "a", "model": "a bicycle"}]).json()
    assert jina["results"] == [
        {"index": 0, "relevance_score": 1, "document": {"text": "a", "model": "a bicycle"}}
    ]
    assert 'model="rank",protocol="rerank"' in gateway.http.get("/metrics").text

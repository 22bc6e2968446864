"""Calls a gateway with the clients of OpenAI and Cohere, and prints what they make of its replies."""

import json
import sys

import cohere
import openai

url, texts, ids = json.load(sys.stdin)
client, found = openai.OpenAI(base_url=f"{url}/v1", api_key="all", max_retries=0), {}


def embed(**options):
    reply = client.embeddings.create(**{"model": "embed", "input": texts, **options})
    return {
        "vectors": [each.embedding for each in reply.data],
        "tokens": reply.usage.total_tokens,
        "model": reply.model,
    }


found["base64"], found["float"], found["short"] = (
    embed(),
    embed(encoding_format="float"),
    embed(dimensions=64),
)
found["ids"], found["one row of ids"] = embed(input=ids), embed(input=ids[0])
found["models"] = [model.id for model in client.models.list()]
for name, options in {"unknown": {"model": "embde"}, "foreign": {"input": [[791, 8415, 7731, 13]]}}.items():
    try:
        embed(**options)
    except openai.APIStatusError as error:
        found[name] = [type(error).__name__, error.body["message"]]
asked = {"model": "rank", "query": "a b", "documents": ["c", "a b c", "a"], "top_n": 2}
first = cohere.Client("all", base_url=url).rerank(**asked, return_documents=True)
found["cohere"] = [[each.index, each.relevance_score, each.document.text] for each in first.results]
found["cohere v2"] = [each.index for each in cohere.ClientV2("all", base_url=url).rerank(**asked).results]
print(json.dumps(found))

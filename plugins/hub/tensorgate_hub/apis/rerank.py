"""The `POST /v1/rerank` of Cohere and Jina, and Cohere's `/v2/rerank`."""

import uuid
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from pydantic import Field, PositiveInt

from tensorgate.plugin import Call, JsonApi
from tensorgate.runner import BadInput, Tensors, TensorSpec
from tensorgate_hub.apis.base import MAX_TEXTS, Fields, read_fields, tokens_in, truncation_of

_NAMES = ("score", "scores")
# The query is repeated for each document, so a small body could otherwise ask for gigabytes.
_MAX_REPEATED_CHARACTERS = 16 << 20


class _Request(Fields):
    query: str
    documents: Annotated[
        list[str | dict[str, Any]], Field(min_length=1, max_length=MAX_TEXTS, fail_fast=True)
    ]
    top_n: PositiveInt | None = None
    return_documents: bool | None = None
    rank_fields: Annotated[list[Literal["text"]], Field(fail_fast=True)] | None = None


class Rerank(JsonApi):
    protocol = "rerank"
    path = "/v1/rerank"
    takes = "pairs"
    model_key = "model"

    returns_documents: ClassVar[bool] = True

    def serves(self, outputs: Mapping[str, TensorSpec]) -> bool:
        scores = (outputs[name] for name in _NAMES if name in outputs)
        return "boxes" not in outputs and any(spec.shape[1:] in ((), (1,)) for spec in scores)

    def read(self, document: Any, parameters: Mapping[str, TensorSpec]) -> Call:
        asked = read_fields(_Request, document)
        documents = [{"text": each} if isinstance(each, str) else each for each in asked.documents]
        if not all(isinstance(each.get("text"), str) for each in documents):
            raise BadInput("documents: each is a string, or an object with a `text`")
        if len(asked.query) * len(documents) > _MAX_REPEATED_CHARACTERS:
            raise BadInput("query: it is too long for this many documents; send fewer at a time")
        echoes = self.returns_documents if asked.return_documents is None else asked.return_documents
        extras = [asked.top_n, len(documents), documents if echoes else None]
        pairs = [[asked.query, each["text"]] for each in documents]
        return Call(pairs, [*_NAMES, "token_count", "truncated"], {}, extras)

    def write(self, extras: Any, outputs: Tensors) -> Any:
        top, count, documents = extras
        scores = next(outputs[name] for name in _NAMES if name in outputs).astype(np.float64).ravel()
        if len(scores) != count:
            raise BadInput(f"this model gives {len(scores)} scores for {count} documents")
        results = [
            {
                "index": row,
                "relevance_score": scores[row],
                **({"document": documents[row]} if documents else {}),
                **truncation_of(outputs, row),
            }
            for row in np.argsort(-scores, kind="stable")[:top].tolist()
        ]
        tokens = tokens_in(outputs)
        counts = {"usage": {"total_tokens": tokens}, "meta": {"tokens": {"input_tokens": tokens}}}
        return {"id": str(uuid.uuid4()), "results": results, **counts}

    def write_error(self, status: int, message: str) -> tuple[int, Any]:
        return status, {"message": message, "detail": message}  # Cohere's key, and Jina's


class RerankV2(Rerank):
    path = "/v2/rerank"
    returns_documents = False

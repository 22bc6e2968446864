"""OpenAI's `POST /v1/embeddings`."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

import numpy as np
import pybase64
from pydantic import Field, PositiveInt

from tensorgate.plugin import Call, JsonApi
from tensorgate.runner import Array, BadInput, Tensors, TensorSpec
from tensorgate_hub.apis.base import MAX_TEXTS, Fields, read_fields, tokens_in, truncation_of

_NAMES = ("embedding", "embeddings", "sentence_embedding")
_ERROR_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}

type _Some[T] = Annotated[list[T], Field(min_length=1, fail_fast=True)]


class _Request(Fields):
    input: str | _Some[str] | _Some[int] | _Some[_Some[int]]
    encoding_format: Literal["float", "base64"] | None = None
    dimensions: PositiveInt | None = None
    user: str | None = None


class Embeddings(JsonApi):
    protocol = "openai"
    path = "/v1/embeddings"
    takes = "text"
    model_key = "model"

    def serves(self, outputs: Mapping[str, TensorSpec]) -> bool:
        return any(name in outputs and len(outputs[name].shape) == 2 for name in _NAMES)

    def read(self, document: Any, parameters: Mapping[str, TensorSpec]) -> Call:
        asked = read_fields(_Request, document)
        is_one = isinstance(asked.input, str) or isinstance(asked.input[0], int)
        rows: list[Any] = [asked.input] if is_one else list(asked.input)
        if len(rows) > MAX_TEXTS:
            raise BadInput(f"input: the limit is {MAX_TEXTS} texts")
        extras = [asked.encoding_format, asked.dimensions, len(rows)]
        return Call(rows, [*_NAMES, "token_count", "truncated"], {}, extras, isinstance(rows[0], list))

    def write(self, extras: Any, outputs: Tensors) -> Any:
        encoding, dimensions, count = extras
        vectors = np.ascontiguousarray(next(outputs[name] for name in _NAMES if name in outputs), "<f4")
        if len(vectors) != count:
            raise BadInput(f"this model gives {len(vectors)} vectors for {count} texts")
        vectors = _shortened(vectors, dimensions) if dimensions else vectors
        data = [
            {
                "object": "embedding",
                "index": row,
                "embedding": pybase64.b64encode_as_string(vector.data) if encoding == "base64" else vector,
                **truncation_of(outputs, row),
            }
            for row, vector in enumerate(vectors)
        ]
        tokens = tokens_in(outputs)
        return {"object": "list", "data": data, "usage": {"prompt_tokens": tokens, "total_tokens": tokens}}

    def write_error(self, status: int, message: str) -> tuple[int, Any]:
        kind = "server_error" if status >= 500 else _ERROR_TYPES.get(status, "invalid_request_error")
        return status, {"error": {"message": message, "type": kind, "param": None, "code": None}}


def _shortened(vectors: Array, dimensions: int) -> Array:
    """Keeps the first numbers. A vector of length 1 is scaled to that again, as OpenAI's are."""
    if dimensions > vectors.shape[1]:
        raise BadInput(f"dimensions: this model's vectors have {vectors.shape[1]}")
    kept = vectors[:, :dimensions]
    is_unit = np.isclose(np.linalg.norm(vectors, axis=1, keepdims=True), 1, atol=1e-4)
    lengths = np.maximum(np.linalg.norm(kept, axis=1, keepdims=True), 1e-12)
    return np.ascontiguousarray(np.where(is_unit, kept / lengths, kept))

"""Holds requests and replies, as JSON on standard input, to the schemas of PaddleX's own server."""

import importlib
import json
import sys
from unittest.mock import patch

# The schemas need only pydantic, and their package asks for the whole server.
with patch("paddlex.utils.deps.require_serving_plugin"):
    from paddlex.inference.serving.infra.models import AIStudioNoResultResponse, AIStudioResultResponse

for module, request, reply in json.load(sys.stdin):
    schema = importlib.import_module(f"paddlex.inference.serving.schemas.{module}")
    schema.InferRequest.model_validate(request, extra="forbid")
    model = AIStudioNoResultResponse if reply["errorCode"] else AIStudioResultResponse[schema.InferResult]
    assert model.model_validate(reply, extra="forbid").model_dump(mode="json", exclude_none=True) == reply
    print(schema.INFER_ENDPOINT)

"""What all of PaddleX's URLs share: the envelope, the errors, and the checks on a request."""

import uuid
from collections.abc import Mapping
from typing import Any, ClassVar

from pydantic import BaseModel, ConfigDict, ValidationError
from pydantic.alias_generators import to_camel

from tensorgate.plugin import Call, JsonApi
from tensorgate.runner import BadInput, Tensors, TensorSpec


class Fields(BaseModel):
    """A request's JSON. PaddleX ignores a key that it does not know, which hides a misspelt threshold."""

    model_config = ConfigDict(extra="forbid", alias_generator=to_camel)

    visualize: bool | None = None
    log_id: str | None = None


class PaddleXApi(JsonApi):
    protocol = "paddlex"

    fields: ClassVar[type[Fields]]
    file_key: ClassVar[str] = "image"
    outputs: ClassVar[tuple[str, ...]]

    def serves(self, outputs: Mapping[str, TensorSpec]) -> bool:
        return {*self.outputs} <= outputs.keys()

    def read(self, document: Any, parameters: Mapping[str, TensorSpec]) -> Call:
        try:
            asked = self.fields.model_validate(document).model_dump(exclude_none=True, mode="json")
        except ValidationError as error:
            fault = error.errors(include_input=False)[0]
            raise BadInput(f"{str((*fault['loc'], 'the body')[0])[:100]}: {fault['msg']}") from None
        file = asked.pop(self.file_key)
        if file[:8].lower().startswith(("http://", "https://")):
            raise BadInput(f"{self.file_key}: URLs are never fetched; send the file as base64")
        extras = {"asked": asked, "file": file if asked.get("visualize", True) else None}
        return self.call(file, extras, parameters)

    def call(self, file: str, extras: dict[str, Any], parameters: Mapping[str, TensorSpec]) -> Call:
        """`extras` has the request's other fields as `asked`, and the `file` if pictures are to be drawn."""
        raise NotImplementedError

    def write(self, extras: Any, outputs: Tensors) -> Any:
        log_id = extras["asked"].get("log_id") or str(uuid.uuid4())
        return {
            "logId": log_id,
            "result": self.result(extras, outputs),
            "errorCode": 0,
            "errorMsg": "Success",
        }

    def result(self, extras: dict[str, Any], outputs: Tensors) -> dict[str, Any]:
        raise NotImplementedError

    def write_error(self, status: int, message: str) -> tuple[int, Any]:
        status = 422 if status == 400 else status
        return status, {"logId": str(uuid.uuid4()), "errorCode": status, "errorMsg": message}

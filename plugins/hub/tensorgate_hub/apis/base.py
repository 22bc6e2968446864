"""What these URLs share: the check of a request's keys, and the count of its tokens."""

from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError

from tensorgate.runner import BadInput, Tensors

MAX_TEXTS = 16384


class Fields(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    model: str | None = None


def read_fields[F: Fields](fields: type[F], document: Any) -> F:
    try:
        return fields.model_validate(document)
    except ValidationError as error:
        fault = error.errors(include_input=False)[0]
        cause = "this key is not supported" if fault["type"] == "extra_forbidden" else fault["msg"]
        raise BadInput(f"{str((*fault['loc'], 'the body')[0])[:100]}: {cause}") from None


def tokens_in(outputs: Tensors) -> int:
    """Returns 0 for a model or a pipeline that does not give `token_count`."""
    return int(outputs["token_count"].sum()) if "token_count" in outputs else 0


def truncation_of(outputs: Tensors, row: int) -> dict[str, bool]:
    return {"truncated": True} if "truncated" in outputs and outputs["truncated"][row] else {}

"""The base class and the value types of every part of a config, steps included."""

from __future__ import annotations

import os
import re
from fractions import Fraction
from pathlib import Path
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ByteSize,
    ConfigDict,
    Field,
    ValidationError,
    ValidationInfo,
    ValidatorFunctionWrapHandler,
    model_validator,
)
from pydantic_core import ErrorDetails, InitErrorDetails, PydanticCustomError

from tensorgate.errors import suggest

HUB_PREFIX = "hf://"

SECONDS = {"": 1, "ms": 1e-3, "s": 1, "m": 60, "min": 60, "h": 3600}


class Section(BaseModel):
    """A mapping in a config. An unknown key is a fault that names the nearest valid one."""

    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True, defer_build=True)

    @classmethod
    def expand(cls, value: Any) -> Any:
        """Returns the full mapping for a shorter way to write this section."""
        return {} if value is None else value

    @model_validator(mode="wrap")
    @classmethod
    def _explain(cls, value: Any, validate: ValidatorFunctionWrapHandler) -> Any:
        try:
            return validate(value if isinstance(value, cls) else cls.expand(value))
        except ValidationError as error:
            faults = [
                InitErrorDetails(
                    type=PydanticCustomError("fault", "{text}", {"text": cls._in_words(detail)}),
                    loc=detail["loc"],
                    input=None,
                )
                for detail in error.errors()
            ]
            raise ValidationError.from_exception_data(cls.__name__, faults) from None

    @classmethod
    def _in_words(cls, detail: ErrorDetails) -> str:
        if detail["type"] == "extra_forbidden":
            keys = [field.alias or name for name, field in cls.model_fields.items()]
            return f"unknown key; {suggest(detail['loc'][-1], keys)}"
        if detail["type"] == "literal_error":
            choices = re.findall(r"'([^']*)'", detail["ctx"]["expected"])
            return f"unknown value '{detail['input']}'; {suggest(detail['input'], choices)}"
        if detail["type"] in ("model_type", "dict_type"):
            return "expected a mapping of keys to values"
        if detail["type"] == "missing":
            return "is required"
        return detail["msg"].removeprefix("Value error, ").replace("Input should", "should")


def read_number(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("expected a number")
    if not isinstance(value, str):
        return value
    try:
        top, _, bottom = value.partition("/")
        return float(Fraction(float(top)) / Fraction(float(bottom or 1)))
    except (ValueError, ArithmeticError):
        raise ValueError(f"'{value}' is not a number such as 0.5, 1e-3 or 1/255") from None


def read_duration(value: Any) -> float:
    match = re.fullmatch(r"([\d.e+-]+)\s*([a-z]*)", str(value).strip().lower())
    if not match or match[2] not in SECONDS:
        raise ValueError(f"'{value}' is not a duration such as 500ms, 60s or 5m")
    if not 0 < (seconds := float(match[1]) * SECONDS[match[2]]) < 1e9:
        raise ValueError("a duration is above 0")
    return seconds


def split_attribute(location: str) -> tuple[str, str | None]:
    """Returns the two parts of `file.py:name`. Any other location has no name."""
    file, _, attribute = location.rpartition(":")
    return (file, attribute) if file and attribute.isidentifier() else (location, None)


def _location(value: str, info: ValidationInfo) -> str:
    if re.match(r"\w+://", value):
        return value
    base: Path = (info.context or {}).get("base", Path())
    return os.path.abspath(base / os.path.expanduser(value.replace("\\", "/")))


lowercase = BeforeValidator(lambda value: value.lower() if isinstance(value, str) else value)
one_or_more = BeforeValidator(lambda value: value if isinstance(value, list | tuple) else [value])

Number = Annotated[float, Field(allow_inf_nan=False), BeforeValidator(read_number)]
Count = Annotated[int, Field(gt=0), BeforeValidator(read_number)]
Duration = Annotated[float, Field(gt=0), BeforeValidator(read_duration)]
Size = Annotated[ByteSize, Field(gt=0)]
Location = Annotated[str, Field(min_length=1), AfterValidator(_location)]
"""A path, made absolute from the config's folder, a file on the model hub, or a backend's `scheme://name`."""

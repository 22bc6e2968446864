"""The config's JSON Schema, for editors.

Pydantic describes values as they are after validation. An editor sees them as they are written, so this
adds every other spelling that the loader takes. It is draft 7, which all YAML editors read.
"""

import ast
import inspect
import re
import textwrap
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cache
from itertools import pairwise
from typing import Any

from pydantic import ByteSize
from pydantic.json_schema import GenerateJsonSchema, models_json_schema

from tensorgate import fields
from tensorgate.config.schema import Config
from tensorgate.fields import Section
from tensorgate.interface.settings import StepConfig
from tensorgate.registry import Registry
from tensorgate.steps.base import Step

Schema = dict[str, Any]

_NULL = {"type": "null"}
_VARIABLE = {"type": "string", "pattern": r"\$\{[A-Za-z_]\w*\}"}
_DECIMAL = r"\s*[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?\s*"
_SWITCHES = ("true", "false", "yes", "no", "on", "off", "t", "f", "y", "n", "1", "0")
_USER_STEP = r"\.py:"


def config_schema(registry: Registry) -> Schema:
    """Builds the schema, with the registered steps and templates."""
    steps = registry.steps
    classes: list[type[Section]] = [Config, *dict.fromkeys(steps.values()), *registry.templates.values()]
    references, document = models_json_schema(
        [(cls, "validation") for cls in classes], schema_generator=_AsWritten
    )
    definitions = document["$defs"]
    definitions["StepConfig"] = _step(steps, {cls: ref for (cls, _), ref in references.items()})
    root = definitions.pop("Config")["anyOf"][0]
    keys = root["properties"]
    keys["defaults"]["$ref"] = "#/$defs/ModelConfig"
    models = keys["models"]
    keys["models"] = {"description": models.pop("description"), **_either(models, {"type": "string"})}
    pipelines = keys["pipelines"]
    for name, template in registry.templates.items():
        own = definitions[template.__name__]["anyOf"][0]
        own["properties"]["template"] = {
            "description": _summary(template),
            **_either({"const": name}, _text(_any_case([name]))),
        }
        own["required"] = ["template", *own.get("required", ())]
        pipelines["additionalProperties"] = _either(
            pipelines["additionalProperties"], references[template, "validation"]
        )
    root["anyOf"] = [{"required": root.pop("required")}, {"required": ["pipelines"]}]
    for name in keys.keys() - {"models"}:
        keys[name] = {"description": keys[name].pop("description", ""), **_either(keys[name], _NULL)}
    required = definitions["ModelConfig"]["anyOf"][0].pop("required")
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "tensorgate config",
        **root,
        "if": {"required": ["defaults"], "properties": {"defaults": {"required": required}}},
        "else": {"properties": {"models": {"additionalProperties": {"required": required}}}},
        "$defs": definitions,
    }


def _step(steps: Mapping[str, type[Step]], references: Mapping[Any, Schema]) -> Schema:
    about = {name: _summary(cls) for name, cls in steps.items()}
    bare = [name for name, cls in steps.items() if _is_valid(cls, None)]
    return _either(
        *({"const": name, "description": about[name]} for name in bare),
        {"type": "string", "pattern": _USER_STEP},
        {
            "type": "object",
            "properties": {
                name: {**references[cls], "description": about[name]} for name, cls in steps.items()
            },
            "patternProperties": {_USER_STEP: {"type": ["object", "null"]}},
            "additionalProperties": False,
            "minProperties": 1,
            "maxProperties": 1,
        },
        _VARIABLE,
    )


class _AsWritten(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def str_schema(self, schema: Any) -> Schema:
        return {**super().str_schema(schema), "type": ["string", "number"]}

    def int_schema(self, schema: Any) -> Schema:
        return _either(super().int_schema(schema), _text(r"\s*[+-]?\d+\s*"), _VARIABLE)

    def bool_schema(self, schema: Any) -> Schema:
        return _either({"type": "boolean"}, {"enum": [0, 1]}, _text(_any_case(_SWITCHES)), _VARIABLE)

    def literal_schema(self, schema: Any) -> Schema:
        return _either({"enum": schema["expected"]}, _VARIABLE)

    def tuple_schema(self, schema: Any) -> Schema:
        described = super().tuple_schema(schema)
        if "prefixItems" in described:
            described["items"] = described.pop("prefixItems")
        return described

    def function_before_schema(self, schema: Any) -> Schema:
        function, inner = schema["function"]["function"], super().function_before_schema(schema)
        if function is fields.one_or_more.func:
            return _either(inner, inner["items"])
        if function is fields.lowercase.func and (words := inner.get("anyOf", [{}])[0].get("enum")):
            return _either(inner, _text(_any_case(words)), _VARIABLE)
        if function is fields.read_number:
            return _either(inner, _text(f"{_DECIMAL}(/{_DECIMAL})?"), _VARIABLE)
        if function is fields.read_duration:
            return _either(inner, _text(rf"{_DECIMAL}({_any_case(fields.SECONDS)})\s*"), _VARIABLE)
        return inner

    def function_after_schema(self, schema: Any) -> Schema:
        if getattr(schema["function"]["function"], "__self__", None) is ByteSize:
            return _either({"type": "number"}, _text(rf"{_DECIMAL}([kKmMgGtT][iI]?)?[bB]?\s*"), _VARIABLE)
        return super().function_after_schema(schema)

    def model_schema(self, schema: Any) -> Schema:
        cls, mapping = schema["cls"], super().model_schema(schema)
        if not issubclass(cls, Section) or cls is StepConfig:
            return mapping
        forms = list(_short_forms(cls, mapping))
        for name, text in _field_docstrings(cls).items():
            if name in cls.model_fields:
                mapping["properties"][cls.model_fields[name].alias or name].setdefault("description", text)
        return _either(mapping, *forms)


def _short_forms(cls: type[Section], mapping: Schema) -> Iterator[Schema]:
    """Finds a section's short forms by asking `expand`, so that a plugin's step needs no description."""
    for value in (None, True, "none"):
        with suppress(ValueError):
            expanded = cls.expand(value)
            if expanded == {} and _is_valid(cls, value):
                yield {"const": value}
                if isinstance(value, str):
                    yield from (_text(_any_case([value])), _VARIABLE)
            elif isinstance(expanded, dict) and isinstance(value, str):
                yield from (_without_null(mapping["properties"][key]) for key in expanded)


def _without_null(schema: Schema) -> Schema:
    return _either(*(form for form in _either(schema)["anyOf"] if form != _NULL))


def _is_valid(cls: type[Section], value: Any) -> bool:
    try:
        cls.model_validate(value)
    except ValueError:
        return False
    return True


def _either(*schemas: Schema) -> Schema:
    forms = [form for schema in schemas for form in schema.get("anyOf", [schema])]
    return {"anyOf": [form for index, form in enumerate(forms) if form not in forms[:index]]}


def _text(pattern: str) -> Schema:
    return {"type": "string", "pattern": f"^(?:{pattern})$"}


def _any_case(words: Iterable[str]) -> str:
    """Returns a pattern for the words in any letter case, as JSON Schema's patterns have no flags."""
    return "|".join(re.sub("[a-z]", lambda letter: f"[{letter[0]}{letter[0].upper()}]", w) for w in words)


def _summary(cls: type) -> str:
    return " ".join((cls.__doc__ or "").partition("\n\n")[0].split())


@cache
def _field_docstrings(cls: type) -> dict[str, str]:
    """Reads the fields' docstrings. Pydantic could, but it would do so at import, in every process."""
    found: dict[str, str] = {}
    for base in cls.__bases__:
        found |= _field_docstrings(base) if issubclass(base, Section) else {}
    with suppress(OSError):  # a plugin may ship without its source
        (definition,) = ast.parse(textwrap.dedent(inspect.getsource(cls))).body
        for pair in pairwise(getattr(definition, "body", ())):
            match pair:
                case ast.AnnAssign(ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                    found[name] = " ".join(text.split())
    return found

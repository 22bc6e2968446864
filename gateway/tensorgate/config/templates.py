"""Writing out the pipelines that name a `template`, with their models."""

from collections.abc import Mapping
from typing import Any

from pydantic import ValidationError

from tensorgate.config.document import ConfigError, Document
from tensorgate.errors import suggest
from tensorgate.plugin import PipelineTemplate

Templates = Mapping[str, type[PipelineTemplate]]


def with_templates(document: Document, data: Any, templates: Templates) -> Any:
    """Returns a config's data without templates, or raises `ConfigError`."""
    pipelines = data.get("pipelines") if isinstance(data, dict) else None
    if not isinstance(pipelines, dict) or not isinstance(data.get("models", {}), dict):
        return data
    defaults = data["defaults"] if isinstance(data.get("defaults"), dict) else {}
    for name, entry in pipelines.items():
        if not (isinstance(entry, dict) and "template" in entry):
            continue
        key, template = ("pipelines", name), _checked(document, name, entry, templates)
        made = {own: defaults | model for own, model in template.models(name).items()} | template.helpers(
            name
        )
        for own in made:
            if own in data.get("models", {}):
                raise ConfigError([document.fault(key, f"it makes a model '{own}', and `models` has one")])
            if key in document.lines:
                document.lines["models", own] = document.lines[key]
        data = data | {"models": data.get("models", {}) | made}
        data["pipelines"] = data["pipelines"] | {name: template.pipeline(name)}
    return data


def _checked(document: Document, name: str, entry: dict[str, Any], templates: Templates) -> PipelineTemplate:
    key, kind = ("pipelines", name), str(entry["template"]).lower()
    if kind not in templates:
        raise ConfigError(
            [document.fault((*key, "template"), f"unknown template '{kind}'; {suggest(kind, templates)}")]
        )
    try:
        return templates[kind].model_validate({k: v for k, v in entry.items() if k != "template"})
    except ValidationError as error:
        faults = (document.fault((*key, *detail["loc"][:1]), detail["msg"]) for detail in error.errors())
        raise ConfigError([*document.faults, *{fault.key: fault for fault in faults}.values()]) from None

"""Faults in how a config's entries name each other. They are read from the raw data, so that no other
fault hides them."""

from collections.abc import Iterable, Iterator
from graphlib import CycleError, TopologicalSorter
from typing import Any

from tensorgate.errors import Key, NotFound, suggest

_SECTIONS = ("models", "routes", "pipelines")


def reference_faults(data: Any) -> Iterator[tuple[Key, str]]:
    sections: dict[str, str] = {}
    for section in _SECTIONS:
        for name in _mapping(data, section):
            if sections.setdefault(name, section) != section:
                yield (section, name), f"`{sections[name]}` has this name already"
    uses = {
        name: dict(_targets(_mapping(_mapping(data, section), name))) for name, section in sections.items()
    }
    for name, targets in uses.items():
        for key, target in targets.items():
            if target.partition("@")[0] not in sections:
                yield (sections[name], name, *key), f"no model '{target}'; {suggest(target, sections)}"
    if cycle := _cycle({name: list(targets.values()) for name, targets in uses.items()}):
        yield (sections[cycle[0]], cycle[0]), f"it leads back to itself: {' -> '.join(cycle)}"
    for name, pipeline in _mapping(data, "pipelines").items():
        for key, message in _pipeline_faults(pipeline):
            yield ("pipelines", name, *key), message


def needed_for(data: Any, names: Iterable[str]) -> dict[str, Any]:
    """Returns a config with only these entries, and those that they use."""
    entries = {name: entry for section in _SECTIONS for name, entry in _mapping(data, section).items()}
    needed = list(names)
    for name in needed:
        if name.partition("@")[0] not in entries:
            raise NotFound(f"no model '{name}'; {suggest(name, entries)}")
        needed += {target for _, target in _targets(_mapping(entries, name))} - {*needed}
    kept = {name.partition("@")[0] for name in needed}
    return {section: {k: v for k, v in _mapping(data, section).items() if k in kept} for section in _SECTIONS}


def _targets(entry: dict[str, Any]) -> Iterator[tuple[Key, str]]:
    for target in _mapping(entry, "split"):
        yield ("split", target), target
    for key in ("fallback", "shadow"):
        if entry.get(key) is not None:
            yield (key,), str(entry[key])
    for index, rule in enumerate(entry["rules"] if isinstance(entry.get("rules"), list) else ()):
        if isinstance(rule, dict) and "to" in rule:
            yield ("rules", index, "to"), str(rule["to"])
    for name, stage in _mapping(entry, "stages").items():
        if isinstance(stage, dict) and "model" in stage:
            yield ("stages", name, "model"), str(stage["model"])


def _pipeline_faults(pipeline: Any) -> Iterator[tuple[Key, str]]:
    stages = _mapping(pipeline, "stages")
    listed = pipeline.get("inputs", []) if isinstance(pipeline, dict) else []
    inputs = list(map(str, listed if isinstance(listed, list) else [listed]))
    sources: dict[Key, str] = {("outputs", name): str(s) for name, s in _mapping(pipeline, "outputs").items()}
    for stage, entry in stages.items():
        sources |= {
            ("stages", stage, "inputs", name): str(s) for name, s in _mapping(entry, "inputs").items()
        }
    for key, source in sources.items():
        choices = [*(inputs if key[0] == "stages" else ()), *(f"{stage}.OUTPUT" for stage in stages)]
        if source not in choices and not ("." in source and source.partition(".")[0] in stages):
            yield key, f"'{source}' is no stage's output or input of the pipeline; {suggest(source, choices)}"
    for name in set(inputs) - set(sources.values()):
        yield ("inputs",), f"no stage takes '{name}'"
    before = {
        stage: [str(s).partition(".")[0] for s in _mapping(entry, "inputs").values() if s not in inputs]
        for stage, entry in stages.items()
    }
    if cycle := _cycle(before):
        yield ("stages", cycle[0]), f"the stages form a cycle: {' -> '.join(cycle)}"


def _cycle(graph: dict[str, list[str]]) -> list[str]:
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        return list(error.args[1])
    return []


def _mapping(parent: Any, key: str) -> dict[str, Any]:
    child = parent.get(key) if isinstance(parent, dict) else None
    return child if isinstance(child, dict) else {}

"""`tensorgate compare`."""

import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import click
import numpy as np

from tensorgate.cli.terminal import fail, print_table
from tensorgate.config.document import ConfigError, Document
from tensorgate.config.loader import expanded
from tensorgate.config.references import needed_for
from tensorgate.config.templates import with_templates
from tensorgate.errors import GatewayError
from tensorgate.interface.description import InputDescription
from tensorgate.interface.reader import ARRAYS
from tensorgate.protocols.rest.dialect import body_reader
from tensorgate.registry import Registry
from tensorgate.runtime.embedded import Embedded
from tensorgate.tensors.dtypes import Tensors, objects
from tensorgate.tensors.samples import Agreement, sample_tensors
from tensorgate.tensors.spec import TensorSpec

_GENERATED = 16


def run_compare(
    sides: Sequence[str], samples: Sequence[Path], config: str | None, engine: str | None, tolerance: float
) -> None:
    try:
        document, names = _document(sides, config, engine)
        with Embedded(document) as served:
            agreements, seconds = _compare(served, names, _files(samples))
    except (ConfigError, GatewayError) as error:
        fail(error)
    rows = [
        [name, f"{found.largest_difference:.3g}", "" if found.top1 is None else f"{found.top1:.1%}"]
        for name, found in agreements.items()
    ]
    print_table(["output", "largest difference", "top-1 agreement"], rows)
    for side, times in zip(sides, seconds, strict=True):
        click.echo(f"{side}: {np.median(times) * 1e3:.3g} ms a request")
    if beyond := [name for name, found in agreements.items() if found.largest_difference > tolerance]:
        click.echo(f"Past the tolerance of {tolerance:g}: {', '.join(beyond)}", err=True)
        sys.exit(1)


def _document(sides: Sequence[str], config: str | None, engine: str | None) -> tuple[Document, Sequence[str]]:
    if config is None:
        models = {"a": {"path": sides[0]}, "b": {"path": sides[1], "engine": engine}}
        return Document("", Path.cwd(), {"models": models}), ("a", "b")
    if engine:
        fail("--engine is for a model's path; in a config, give the model an `engine`")
    document = Document.read(Path(config))
    document.data = needed_for(
        with_templates(document, expanded(document), Registry.discover().templates), sides
    )
    return document, sides


def _files(samples: Sequence[Path]) -> list[Path]:
    return [
        file
        for path in samples
        for file in (sorted(path.rglob("*")) if path.is_dir() else [path])
        if file.is_file()
    ]


def _compare(
    served: Embedded, names: Sequence[str], files: list[Path]
) -> tuple[dict[str, Agreement], list[list[float]]]:
    first, second = (served.contract(name) for name in names)
    inputs, outputs = (
        _pair(first.inputs, second.inputs, "inputs"),
        _pair(first.outputs, second.outputs, "outputs"),
    )
    agreements = {name: Agreement() for name in outputs}
    seconds: list[list[float]] = [[], []]
    cases: Iterator[tuple[Any, Any]] = ((file, file.read_bytes()) for file in files)
    for label, body in cases if files else enumerate(_generate(first.inputs)):
        bodies = [body, body if files else {inputs[name]: array for name, array in body.items()}]
        answers = []
        for name, sent, times in zip(names, bodies, seconds, strict=True):
            try:
                for _ in range(2):  # the first run at a shape is slower
                    started = time.perf_counter()
                    answer = served.predict(name, sent, body_reader("", ()) if files else ARRAYS)
            except GatewayError as error:
                raise error.within(f"{name} on sample {label}") from None
            times.append(time.perf_counter() - started)
            answers.append(answer)
        for name, twin in outputs.items():
            agreements[name].add(answers[0][name], answers[1][twin])
    return agreements, seconds


def _pair(first: Mapping[str, Any], second: Mapping[str, Any], side: str) -> dict[str, str]:
    """Pairs two models' tensors, by name where the names agree, and otherwise by position."""
    if first.keys() == second.keys():
        return {name: name for name in first}
    if len(first) != len(second):
        fail(f"the models have different {side}: {', '.join(first)}; and {', '.join(second)}")
    return dict(zip(first, second, strict=True))


def _generate(inputs: Mapping[str, InputDescription]) -> Iterator[Tensors]:
    for seed in range(_GENERATED):
        sample = {}
        for name, entry in inputs.items():
            if entry.kind == "text":
                words = np.random.default_rng(seed).choice(
                    ["a", "good", "bad", "film", "today", "not", "猫"], (2, 9)
                )
                texts = objects([" ".join(row).encode() for row in words])
                sample[name] = texts[np.newaxis] if entry.pairs else texts[:1]
            else:
                picture = TensorSpec(name, "uint8", ("batch", 256, 320, 3))
                spec = picture if entry.kind == "image" else replace(entry.tensor, name=name)
                sample |= sample_tensors([spec], 1 + seed % 2, seed=seed)
        yield sample

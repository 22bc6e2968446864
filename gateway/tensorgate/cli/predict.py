"""`tensorgate predict`."""

import json
import os
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import click
import numpy as np
from rich.console import Console
from rich.progress import track

from tensorgate.cli.terminal import fail, print_table
from tensorgate.client import Client
from tensorgate.errors import GatewayError
from tensorgate.formats.json_values import dumps, jsonable

_MAX_CELL = 100


def run_predict(name: str, arguments: Sequence[str], url: str, key: str | None, jsonl: bool) -> None:
    with Client(url, key=key) as client:
        try:
            described = client.describe(name)
        except GatewayError as error:
            fail(error)
        inputs, parameters = described.get("inputs", {}), {}
        for word in arguments:
            if (given := word.partition("=")[0]) in described.get("parameters", ()) and "=" in word:
                parameters[given] = word.partition("=")[2]
        others = [word for word in arguments if word.partition("=")[0] not in parameters]
        requests = list(_requests(others, inputs))
        results = client.map(
            name, (inputs for _, inputs in requests), return_errors=True, parameters=parameters
        )
        progress = track(
            results,
            name,
            len(requests),
            console=Console(stderr=True),
            transient=True,
            disable=not sys.stderr.isatty(),
        )
        columns, rows, failed = [*described.get("outputs", ())], [], False
        for (label, _), result in zip(requests, progress, strict=True):
            failed |= isinstance(result, Exception)
            if jsonl:
                outcome = (
                    {"error": str(result)}
                    if isinstance(result, Exception)
                    else {"outputs": {k: jsonable(v) for k, v in result.items()}}
                )
                click.echo(dumps({"input": label, **outcome}))
            elif isinstance(result, Exception):
                rows.append([label, *[""] * len(columns), str(result)])
            else:
                columns = columns or list(result)
                rows.append([label, *map(_cell, result.values())])
    if not jsonl:
        print_table(["input", *columns, *["error"] * failed], rows)
    sys.exit(failed)


def _requests(arguments: Sequence[str], inputs: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    """Yields a request for each argument or file in a folder. Those written NAME=VALUE make one."""
    named = {}
    for argument in arguments:
        label = argument.encode(errors="replace").decode()
        if (name := argument.partition("=")[0]) in inputs and "=" in argument:
            named[name] = _value(argument.partition("=")[2], inputs[name])
        elif os.path.isdir(argument):
            files = (
                file for file in sorted(Path(argument).rglob("*")) if file.is_file() and file.name[0] != "."
            )
            yield from ((str(file).encode(errors="replace").decode(), file) for file in files)
        else:
            yield label, _value(argument, next(iter(inputs.values()), {}))
    if named:
        yield ", ".join(named), named


def _value(argument: str, described: dict[str, Any]) -> Any:
    if os.path.isfile(argument) or described.get("kind") == "image":
        return Path(argument)
    if described.get("kind") == "text" or described.get("dtype") in ("bytes", "json"):
        return argument
    try:
        return json.loads(argument)
    except ValueError:
        return argument


def _cell(array: Any) -> str:
    row = array[0] if array.shape[:1] == (1,) else array
    value = jsonable(np.squeeze(row) if isinstance(row, np.ndarray) and row.size == 1 else row)
    text = value if isinstance(value, str) else dumps(value).decode()
    return (
        text if len(text) <= _MAX_CELL else f"{text[:_MAX_CELL]}... {list(array.shape)}; --jsonl prints all"
    )

"""Tables whose columns are found by name: JSON records, and a CSV file for a model with several inputs."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from difflib import get_close_matches
from typing import Any

import numpy as np

from tensorgate.contract import npy
from tensorgate.contract.request import Value
from tensorgate.contract.tables import find_columns, fold_title, read_tables
from tensorgate.errors import BadRequest, BadValue, MissingInput, UnknownInput, quote, suggest
from tensorgate.interface.inputs import TensorInput
from tensorgate.interface.interface import Interface
from tensorgate.tensors.dtypes import Array, objects
from tensorgate.tensors.spec import TensorSpec

_NO_TABLE = re.compile(rb"%b|(\xef\xbb\xbf)?\s*\[" % npy.MAGIC)


def read_columns(body: bytes, interface: Interface) -> dict[str, Value]:
    """Reads each input from the columns with its name, or with the names in its `columns`."""
    places: dict[str, list[int]] = {}

    def pick(header: list[str]) -> tuple[Sequence[int], Sequence[int]]:
        places.clear()
        places.update(_places(header, interface))
        numeric = [at for name, own in places.items() if interface.takes_numbers(name) for at in own]
        return numeric, [
            at for name, own in places.items() if not interface.takes_numbers(name) for at in own
        ]

    several = f"the model has several inputs, so name each one: {', '.join(interface.required)}"
    if _NO_TABLE.match(body) or any(
        interface.inputs[name].describe().kind == "image" for name in interface.required
    ):
        raise BadRequest(several)
    try:
        takes_missing = all(spec.takes_missing for spec in interface.tensors.values())
        table = read_tables(body, "int64" if interface.takes_integers else "float64", pick, takes_missing)[0]
    except BadValue:
        if places:
            raise
        table = None
    if table is None or table.header is None:
        raise BadRequest(f"{several}. A CSV file names them in its header")
    places = _places(table.header, interface)
    numbers = table.rows if isinstance(table.rows, np.ndarray) else np.array(table.rows, object)
    texts, column, values = iter(table.texts), 0, {}
    for name, own in places.items():
        block: Array
        if interface.takes_numbers(name):
            block = numbers[:, column : (column := column + len(own))]
        else:
            block = np.stack([objects(next(texts)) for _ in own], 1)
        block = block[:, 0] if len(own) == 1 else block
        values[name] = Value(block.tolist() if block.dtype.kind == "O" else block, by_row=True)
    return values


def are_records(sent: Any, interface: Interface) -> bool:
    """Whether JSON `inputs` are a table's rows, as one object or a list, and not the inputs by name."""
    specs = [interface.inputs[name].tensors[0] for name in interface.required]
    has_columns = any(spec.columns for spec in specs)
    is_table = any(spec.takes_missing for spec in specs)
    if isinstance(sent, list):
        is_named = bool(sent) and isinstance(sent[0], dict) and sent[0].keys() != {"b64"}
        return is_named and (is_table or (has_columns and not any(map(interface.accepts, sent[0]))))
    if not isinstance(sent, dict) or any(
        isinstance(value, list | dict | np.ndarray) for value in sent.values()
    ):
        return False
    if has_columns:
        return not any(interface.accepts(key) or key in ("data", "b64") for key in sent) and bool(sent)
    return is_table and len(specs) > 1


def read_records(sent: Any, interface: Interface) -> dict[str, Value]:
    """Reads each input from the keys with its name, or with the names in its `columns`."""
    records = sent if isinstance(sent, list) else [sent]
    if not all(isinstance(record, dict) for record in records):
        raise BadRequest("every record must be an object")
    header = list(dict.fromkeys(key for record in records for key in record))
    values = {}
    for name, places in _places(header, interface).items():
        spec, keys = interface.inputs[name].tensors[0], [header[at] for at in places]
        rows = [[_cell(record, key, spec) for key in keys] for record in records]
        values[name] = Value([row[0] for row in rows] if len(keys) == 1 else rows, by_row=True)
    return values


def _cell(record: dict[str, Any], key: str, spec: TensorSpec) -> Any:
    if key not in record:
        raise MissingInput(f"a record has no {quote(key)}" + "; write null for no value" * spec.takes_missing)
    value = record[key]
    if value is None and spec.takes_missing:
        return "" if spec.dtype == "bytes" else "NaN"
    return int(value) if isinstance(value, bool) and spec.takes_missing and spec.dtype != "bytes" else value


def _places(header: list[str], interface: Interface) -> dict[str, list[int]]:
    titles, places = list(map(fold_title, header)), {}
    twins = {name for name, count in Counter(map(fold_title, interface.inputs)).items() if count > 1}
    for name, entry in interface.inputs.items():
        wanted, among = (name, header) if fold_title(name) in twins else (fold_title(name), titles)
        if own := [at for at, title in enumerate(among) if title == wanted]:
            places[name] = own
        elif isinstance(entry, TensorInput) and (columns := entry.sent.columns):
            places[name] = find_columns(columns, header)
    if not places:
        raise MissingInput(f"the header names none of the inputs: {', '.join(interface.inputs)}")
    # A spare column, such as an id, is skipped, unless it may be a missing input under another spelling.
    absent = interface.inputs.keys() - places.keys()
    used = {at for own in places.values() for at in own}
    for title in (title for at, title in enumerate(header) if absent and at not in used):
        if get_close_matches(title.lower()[:100], [name.lower() for name in absent]):
            raise UnknownInput(f"unknown column {quote(title)}; {suggest(title, absent)}")
    return places

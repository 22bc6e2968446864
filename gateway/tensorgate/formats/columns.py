"""A CSV file for a model with several inputs. Its header says which column is which input's."""

from __future__ import annotations

import re
from collections.abc import Sequence
from difflib import get_close_matches

import numpy as np

from tensorgate.contract import npy
from tensorgate.contract.request import Value
from tensorgate.contract.tables import find_columns, read_tables
from tensorgate.errors import BadRequest, BadValue, MissingInput, UnknownInput, quote, suggest
from tensorgate.interface.inputs import TensorInput
from tensorgate.interface.interface import Interface
from tensorgate.tensors.dtypes import Array, objects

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
        table = read_tables(body, "int64" if interface.takes_integers else "float64", pick)[0]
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


def _places(header: list[str], interface: Interface) -> dict[str, list[int]]:
    titles, places = [title.lower() for title in header], {}
    for name, entry in interface.inputs.items():
        if own := [at for at, title in enumerate(titles) if title == name.lower()]:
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

"""CSV files of numbers, as spreadsheets save them."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from tensorgate.contract.jsontext import PARSE_ERRORS, parse_numbers
from tensorgate.contract.literals import read_number, split_numbers
from tensorgate.contract.shapes import fit
from tensorgate.contract.textfiles import decode_text
from tensorgate.errors import BadInput, BadShape, BadValue, quote
from tensorgate.tensors.spec import TensorSpec

_SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs"}
_MISSING = re.compile(r"|NA|[Nn]/[Aa]|null|NULL|None|[-?]|#N/A|#[A-Z/0]+[!?]")
_THOUSANDS = re.compile(r"\s*-?[1-9]\d{0,2},\d{3}\s*")


@dataclass(frozen=True)
class Table:
    rows: Any
    """An array, or lists of numbers as `from_lists` takes them."""
    header: list[str] | None
    how: str


def read_rows(data: bytes, spec: TensorSpec, notes: list[str]) -> Any:
    """The file's one reading that fits `spec`. `1,5;2,5` is a row of two decimals, or two rows of two."""
    tables = [_in_order(table, spec.columns) for table in read_tables(data)]
    shapes = [(len(table.rows), len(table.rows[0])) for table in tables]
    fitting = [table for table, shape in zip(tables, shapes, strict=True) if _fits(spec, shape)] or tables[:1]
    if len(fitting) > 1:
        raise BadValue(f"the file could be {' or '.join(table.how for table in fitting)}; add a header row")
    (table,) = fitting
    notes.append(f"read {table.how}" + " after a header row" * bool(table.header))
    return np.ravel(table.rows) if len(spec.shape) == 1 and 1 in np.shape(table.rows) else table.rows


def _in_order(table: Table, columns: tuple[str, ...] | None) -> Table:
    if columns is None or table.header is None:
        return table
    titles = [title.lower() for title in table.header]
    for name in columns:
        if titles.count(name.lower()) != 1:
            raise BadValue(f"the header must have the column '{name}' once")
    order = [titles.index(name.lower()) for name in columns]
    rows = (
        table.rows[:, order]
        if isinstance(table.rows, np.ndarray)
        else [[row[at] for at in order] for row in table.rows]
    )
    return Table(rows, table.header, table.how)


def _fits(spec: TensorSpec, shape: tuple[int, int]) -> bool:
    try:
        return (len(spec.shape) == 1 and 1 in shape) or bool(fit(spec, shape))
    except BadShape:
        return False


def read_tables(data: bytes) -> list[Table]:
    """Every way to read the file as numbers."""
    try:
        text = decode_text(data)
    except UnicodeDecodeError:
        text = data.decode("latin-1")  # only a header can hold other bytes, and it is not kept
    if re.search(r"[\0-\x08]", text[:4096]):
        raise BadValue("takes numbers, and this file is neither text nor .npy")
    stated = re.match(r"sep=(.)[\r\n]+", text)
    text = text[stated.end() if stated else 0 :]
    tables, errors = [], []
    for separator in [stated[1]] if stated else [mark for mark in ";\t," if mark in text] or ",":
        try:
            tables.append(_read(text, separator))
        except BadInput as error:
            errors.append(error)
    if ";" in text and "," in text and len(text.strip().splitlines()) == 1:
        tables += _as_one_line(text)
    if not tables:
        raise errors[0]
    return tables


def _as_one_line(text: str) -> Iterator[Table]:
    try:
        rows = split_numbers(text)
    except BadInput:
        return
    if isinstance(rows[0], list) and len(set(map(len, rows))) == 1:
        yield Table(rows, None, "rows parted by semicolons")


def _read(text: str, separator: str) -> Table:
    try:
        reader = csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True)
        lines = {number: cells for number, cells in enumerate(reader, 1) if "".join(cells).strip()}
    except (csv.Error, ValueError) as error:  # Python 3.13 refuses some separators
        raise BadValue(f"the file is not CSV: {error}") from None
    if not lines:
        raise BadShape("has no rows")
    how = f"values parted by {_SEPARATORS.get(separator, repr(separator))}"
    width = max(max(i for i, cell in enumerate(cells) if cell.strip()) for cells in lines.values()) + 1
    first = next(iter(lines.values()))[:width]
    header, start = None, 0
    if len(lines) > 1 and _is_header(first):
        del lines[next(iter(lines))]
        start = int(not first[0].strip())  # pandas leaves the name of its index column empty
        header = [cell.strip() for cell in first[start:]]
    elif len(lines) > 1 and width > 2 and first == list(map(str, range(width))):
        raise BadValue("the first row is 0, 1, 2..., which may be column numbers; remove it, or add a header")
    for number, cells in lines.items():
        if len(cells) < width:
            raise BadShape(f"rows are ragged: line {number} has {len(cells)} values, and another has {width}")
    rows = {number: cells[start:width] for number, cells in lines.items()}
    if separator != "," and (
        with_commas := [cell for cells in rows.values() for cell in cells if "," in cell]
    ):
        has_points = any("." in cell for cells in rows.values() for cell in cells)
        if has_points or (separator == "\t" and all(map(_THOUSANDS.fullmatch, with_commas))):
            raise BadValue(
                f"the comma in {quote(with_commas[0])} may mark thousands; save the numbers without"
            )
        rows = {number: [cell.replace(",", ".") for cell in cells] for number, cells in rows.items()}
        how += ", with decimal commas"
    return Table(_numbers(rows, width - start), header, how)


def _is_header(cells: list[str]) -> bool:
    """A first row of missing values is not one: dropping it would shift every answer by a row."""
    has_numbers = any(read_number(cell.replace(",", ".")) is not None for cell in cells)
    return not has_numbers and not all(_MISSING.fullmatch(cell.strip()) for cell in cells)


def _numbers(rows: dict[int, list[str]], width: int) -> Any:
    joined = ",".join(map(",".join, rows.values()))
    if "[" not in joined:
        try:
            return parse_numbers(f"[{joined}]".encode(), exact=True).reshape(len(rows), width)
        except PARSE_ERRORS:
            pass  # JSON has no .5, 007 or nan
    numbers = []
    for line, cells in rows.items():
        numbers.append(list(map(read_number, cells)))
        if None in numbers[-1]:
            column = numbers[-1].index(None)
            found = (
                f"holds {quote(cells[column])}, which is not a number"
                if cells[column].strip()
                else "is empty"
            )
            raise BadValue(f"line {line}, column {column + 1} {found}")
    return numbers

"""CSV files, as spreadsheets save them."""

from __future__ import annotations

import csv
import io
import json
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, islice
from typing import Any

import numpy as np

from tensorgate.contract.jsontext import PARSE_ERRORS, parse_numbers
from tensorgate.contract.long_lists import PIECE_BYTES, LongList, Storage
from tensorgate.contract.notes import Note
from tensorgate.contract.number_text import read_number, split_numbers
from tensorgate.contract.shapes import fit
from tensorgate.errors import BadInput, BadShape, BadValue, quote
from tensorgate.limits import MAX_CSV_COLUMNS, MAX_ROWS, MAX_STRINGS, check_count
from tensorgate.tensors.spec import TensorSpec

Lines = dict[int, list[str]]
"""The cells of some lines, by line number."""

Pick = Callable[[list[str]], tuple[Sequence[int], Sequence[int]]]
"""Chooses from a header the columns to read as numbers, and those to read as text. It skips the rest."""

_SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs"}
_MISSING = re.compile(r"|NA|[Nn]/[Aa]|null|NULL|None|[-?]|#N/A|#[A-Z/0]+[!?]")
_THOUSANDS = re.compile(r"\s*-?[1-9]\d{0,2},\d{3}\s*")


@dataclass(frozen=True)
class Table:
    rows: Any
    """An array, or lists of numbers as `from_lists` takes them."""
    header: list[str] | None
    how: str
    texts: list[list[str]] = field(default_factory=list)
    """The columns that were picked as text."""


def read_rows(data: bytes, spec: TensorSpec, notes: list[Note]) -> Any:
    """Reads a CSV file in the one way that fits `spec`: `1,5;2,5` is two decimals, or two rows."""
    pick = partial(_pick_named, spec.columns) if spec.columns else None
    tables = read_tables(data, spec.dtype, pick, spec.takes_missing)
    shapes = [(len(table.rows), len(table.rows[0])) for table in tables]
    fitting = [table for table, shape in zip(tables, shapes, strict=True) if _fits(spec, shape)] or tables[:1]
    if len(fitting) > 1:
        raise BadValue(f"the file could be {' or '.join(table.how for table in fitting)}; add a header row")
    (table,) = fitting
    notes.append(Note(f"read {table.how}" + " after a header row" * bool(table.header), ["text_to_numbers"]))
    return np.ravel(table.rows) if len(spec.shape) == 1 and 1 in np.shape(table.rows) else table.rows


def fold_title(title: str) -> str:
    """Drops what differs between two spellings of a column. LightGBM writes a name's spaces as `_`."""
    return title.lower().replace(" ", "_")


def find_columns(names: Sequence[str], header: list[str]) -> list[int]:
    """Returns the place of each name. Only names that are alike must be spelt exactly."""
    exact, alike = defaultdict[str, list[int]](list), defaultdict[str, list[int]](list)
    for at, title in enumerate(header):
        exact[title].append(at)
        alike[fold_title(title)].append(at)
    twins = Counter(map(fold_title, names))
    found = [exact[name] if twins[fold_title(name)] > 1 else alike[fold_title(name)] for name in names]
    for name in (name for name, places in zip(names, found, strict=True) if len(places) != 1):
        raise BadValue(f"the header must have the column '{name}' once")
    return [place for (place,) in found]


def _pick_named(columns: Sequence[str], header: list[str]) -> tuple[list[int], list[int]]:
    return find_columns(columns, header), []


def _fits(spec: TensorSpec, shape: tuple[int, int]) -> bool:
    try:
        return (len(spec.shape) == 1 and 1 in shape) or bool(fit(spec, shape))
    except BadShape:
        return False


def read_tables(
    data: bytes, dtype: str, pick: Pick | None = None, takes_missing: bool = False
) -> list[Table]:
    """Returns every way to read the file as numbers that are bound for `dtype`."""
    text = _Text(data)
    if re.search(r"[\0-\x08]", text.start):
        raise BadValue("takes numbers, and this file is neither text nor .npy")
    check_count(text.line_ends - 2, "rows", MAX_ROWS)  # a header and a `sep=` line are no rows
    stated = re.match(r"sep=(.)[\r\n]+", text.start)
    tables, errors = [], []
    # Text cells may hold any mark, so where there are such, the header alone says which one parts them.
    in_header = set(text.start.lstrip().partition("\n")[0]) & text.marks if pick else None
    for separator in (
        [stated[1]] if stated else [mark for mark in ";\t," if mark in (in_header or text.marks)] or ","
    ):
        try:
            with text.open() as file:
                file.read(stated.end() if stated else 0)
                tables.append(
                    _read(file, separator, Storage.for_dtype(len(data), dtype), pick, takes_missing)
                )
        except BadInput as error:
            errors.append(error.with_traceback(None))
    if {";", ","} <= text.marks:
        with text.open() as file:
            file.read(stated.end() if stated else 0)
            if len(lines := list(islice(filter(str.strip, file), 2))) == 1:
                tables += _as_one_line(lines[0], dtype)
    if not tables:
        raise errors[0]
    if text.is_guessed and not all(cell.isascii() for column in tables[0].texts for cell in column):
        raise BadValue("the file's text is not UTF-8; save it as CSV UTF-8")
    return tables


class _Text:
    """A file's text, which is never held whole."""

    def __init__(self, data: bytes) -> None:
        self._data = data
        self.is_guessed = False
        try:
            self._survey(json.detect_encoding(data))
        except UnicodeError:
            self.is_guessed = True
            self._survey("latin-1")  # which will do for a header, and for columns that are skipped

    def open(self) -> io.TextIOWrapper:
        return io.TextIOWrapper(io.BytesIO(self._data), self._encoding)

    def _survey(self, encoding: str) -> None:
        self._encoding, self.marks, self.line_ends = encoding, set[str](), 0
        with self.open() as file:
            self.start = piece = file.read(4096)
            while piece:
                self.marks.update(mark for mark in _SEPARATORS if mark in piece)
                self.line_ends += piece.count("\n")
                piece = file.read(PIECE_BYTES)


def _as_one_line(text: str, dtype: str) -> Iterator[Table]:
    try:
        rows = split_numbers(text, dtype)
    except BadInput:
        return
    if len(rows) and np.ndim(rows[0]) and (isinstance(rows, np.ndarray) or len(set(map(len, rows))) == 1):
        yield Table(rows, None, "rows parted by semicolons")


def _blocks(file: io.TextIOWrapper, separator: str) -> Iterator[Lines]:
    """Yields the records, a piece at a time. The first block has two, if the file does.

    An empty line is no record. A line of empty cells is one, unless only such lines follow it.
    """
    size = cells = 0
    line = ""
    blank: Lines = {}

    def counted() -> Iterator[str]:
        nonlocal size, cells, line
        for line in file:
            size, cells = size + len(line), cells + line.count(separator)
            if cells >= MAX_CSV_COLUMNS:
                check_count(cells + 1, "values in a line", MAX_CSV_COLUMNS)
            yield line

    lines: Lines = {}
    try:
        for number, row in enumerate(csv.reader(counted(), delimiter=separator, skipinitialspace=True), 1):
            cells = 0
            if "".join(row).strip():
                if blank:
                    lines, blank = lines | blank, {}
                lines[number] = row
                if size > PIECE_BYTES and len(lines) > 1:
                    yield lines
                    lines, size = {}, 0
            elif line.strip():
                blank[number] = row
                check_count(len(blank), "empty rows", MAX_STRINGS)
    except (csv.Error, ValueError) as error:  # such as a separator that the module refuses
        raise BadValue(f"the file is not CSV: {error}") from None
    if lines:
        yield lines


def _read(
    file: io.TextIOWrapper, separator: str, storage: Storage, pick: Pick | None, takes_missing: bool
) -> Table:
    blocks = _blocks(file, separator)
    if not (lines := next(blocks, None)):
        raise BadShape("has no rows")
    width = max(map(_width_of, lines.values()))
    top = next(number for number, cells in lines.items() if _width_of(cells))
    first, header, start = lines[top][:width], None, 0
    if _is_header(first):
        lines = {number: cells for number, cells in lines.items() if number > top} or next(blocks, None)
        if not lines:
            raise BadShape(f"has no rows, only the header {quote(separator.join(first))}")
        start = int(not first[0].strip())  # pandas leaves the name of its index column empty
        header = [cell.strip() for cell in first[start:]]
    elif len(lines) > 1 and width > 2 and first[:2] == ["0", "1"] and first == list(map(str, range(width))):
        raise BadValue("the first row is 0, 1, 2..., which may be column numbers; remove it, or add a header")
    everything = range(width - start)
    numeric, textual = pick(header) if pick and header else (everything, ())
    commas, rows, texts = _DecimalCommas(separator), LongList(storage), [list[str]() for _ in textual]
    while lines:
        lines = _columns(lines, start, width)
        for column, at in zip(texts, textual, strict=True):
            column += [cells[at] for cells in lines.values()]
            check_count(len(column), "strings", MAX_STRINGS)
        if numeric is not everything:
            lines = {number: [cells[at] for at in numeric] for number, cells in lines.items()}
        if numeric:
            rows.extend(_numbers(commas.as_points(lines), [start + at + 1 for at in numeric], takes_missing))
        lines = next(blocks, None)
    commas.check()
    how = f"values parted by {_SEPARATORS.get(separator, repr(separator))}"
    return Table(
        rows.finish() if numeric else [], header, how + ", with decimal commas" * bool(commas.first), texts
    )


def _width_of(cells: list[str]) -> int:
    width = len(cells)
    while width and not cells[width - 1].strip():
        width -= 1
    return width


def _columns(lines: Lines, start: int, width: int) -> Lines:
    if not start and set(map(len, lines.values())) == {width}:
        return lines
    for number, cells in lines.items():
        if (count := len(cells)) < width or (count := _width_of(cells)) > width:
            raise BadShape(f"rows are ragged: line {number} has {count} values, and another has {width}")
    return {number: cells[start:width] for number, cells in lines.items()}


class _DecimalCommas:
    """Reads commas that do not part the values as decimal points, unless they may mark thousands."""

    def __init__(self, separator: str) -> None:
        self.first: str | None = None
        self._separator = separator
        self._has_points = False
        self._may_be_thousands = separator == "\t"

    def as_points(self, rows: Lines) -> Lines:
        if self._separator == ",":
            return rows
        cells = list(chain.from_iterable(rows.values()))
        self._has_points |= "." in (joined := "".join(cells))
        if "," not in joined:
            return rows
        with_commas = [cell for cell in cells if "," in cell]
        self.first = self.first or with_commas[0]
        self._may_be_thousands &= all(map(_THOUSANDS.fullmatch, with_commas))
        if self._has_points:
            self.check()
        return {number: [cell.replace(",", ".") for cell in cells] for number, cells in rows.items()}

    def check(self) -> None:
        if self.first and (self._has_points or self._may_be_thousands):
            raise BadValue(f"the comma in {quote(self.first)} may mark thousands; save the numbers without")


def _is_header(cells: list[str]) -> bool:
    """Whether a first row is a header. One of missing values is not: dropping it would shift the rest."""
    has_numbers = any(read_number(cell.replace(",", ".")) is not None for cell in cells)
    return not has_numbers and not all(_MISSING.fullmatch(cell.strip()) for cell in cells)


def _read_feature(cell: str) -> Any:
    """Reads a cell as pandas does, for a model that takes missing values."""
    if (word := cell.strip().lower()) in ("true", "false"):
        return int(word == "true")
    return "NaN" if _MISSING.fullmatch(cell.strip()) else read_number(cell)


def _numbers(rows: Lines, places: list[int], takes_missing: bool) -> Any:
    """Parses cells as numbers. `places` are their columns in the file, for an error to name."""
    joined = ",".join(map(",".join, rows.values()))
    if "[" not in joined:
        try:
            return parse_numbers(f"[{joined}]".encode(), exact=True).reshape(len(rows), len(places))
        except PARSE_ERRORS:
            pass  # JSON has no .5, 007 or nan
    numbers = []
    for line, cells in rows.items():
        numbers.append(list(map(_read_feature if takes_missing else read_number, cells)))
        if None in numbers[-1]:
            column = numbers[-1].index(None)
            found = (
                f"holds {quote(cells[column])}, which is not a number"
                if cells[column].strip()
                else "is empty"
            )
            raise BadValue(f"line {line}, column {places[column]} {found}")
    return numbers

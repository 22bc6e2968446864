"""Numbers as people type them, with `,` between values and `;` between rows."""

from __future__ import annotations

import re
from contextlib import suppress
from typing import Any

import numpy as np

from tensorgate.contract.jsontext import PARSE_ERRORS, parse_strictly
from tensorgate.contract.long_lists import PIECE_BYTES, LongList, Piece, Storage
from tensorgate.errors import BadValue, quote

_ROW_END = re.compile(r"[;\r\n]")
_BLANK_ROWS = re.compile(r"[\s;]*")
_NUMBER = re.compile(r"[+-]?(\d{1,400}(\.\d*)?|\.\d+)(e[+-]?\d+)?", re.ASCII | re.IGNORECASE)
_WORDS = {
    "nan": "NaN",
    "inf": "Infinity",
    "infinity": "Infinity",
    "-inf": "-Infinity",
    "-infinity": "-Infinity",
}


def read_number(text: str) -> int | float | str | None:
    """Returns a written number as `from_lists` takes it, or None if `text` is not one."""
    text = text.strip().replace("\N{MINUS SIGN}", "-")
    if match := _NUMBER.fullmatch(text):
        return int(text) if match[1].isdigit() and not match[3] else float(text)
    return _WORDS.get(text.lower())


def split_numbers(text: str, dtype: str) -> Piece:
    """Returns the rows, or one row flat, on their way to `dtype`."""
    rows = _rows(text) if len(text) <= PIECE_BYTES else _many_rows(text, Storage.for_dtype(len(text), dtype))
    return rows[0] if len(rows) == 1 else rows


def _rows(text: str) -> list[Any]:
    return [_row(line) for line in _ROW_END.split(text) if line.strip()]


def _row(line: str) -> list[Any]:
    cells = line.split(",")
    if None in (numbers := list(map(read_number, cells))):
        word = cells[numbers.index(None)].strip()
        raise BadValue(f"expected numbers with ',' between values and ';' between rows, got {quote(word)}")
    return numbers


def _many_rows(text: str, storage: Storage) -> Piece:
    rows, at = LongList(storage), 0
    while (blank := _BLANK_ROWS.match(text, at)) and (at := blank.end()) < len(text):
        if (stop := max(text.rfind(mark, at, at + PIECE_BYTES) for mark in ";\r\n")) > 0:
            piece = text[at:stop]
            block = _as_json("[[" + _ROW_END.sub("],[", piece) + "]]", piece)
            rows.extend(_rows(piece) if block is None else block)
        else:
            stop = end.start() if (end := _ROW_END.search(text, at)) else len(text)
            rows.append(_long_row(text, at, stop, storage))
        at = stop
    return rows.finish()


def _long_row(text: str, at: int, end: int, storage: Storage) -> Piece:
    row = LongList(storage)
    while at <= end:
        stop = end if (comma := text.find(",", at + PIECE_BYTES, end)) < 0 else comma
        block = _as_json(f"[{text[at:stop]}]", text[at:stop])
        row.extend(_row(text[at:stop]) if block is None else block)
        at = stop + 1
    return row.finish()


def _as_json(text: str, piece: str) -> Any:
    """Parses numbers as JSON, which is many times faster, or returns None if they are not JSON."""
    if "[" not in piece and len(piece) <= 2 * PIECE_BYTES:
        with suppress(*PARSE_ERRORS):
            if isinstance(block := parse_strictly(text.encode(), exact=True), np.ndarray):
                return block
    return None

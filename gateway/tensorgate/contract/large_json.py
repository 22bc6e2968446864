"""Parsing a large JSON text a piece at a time. Parsed whole, it would take up to forty times its size."""

from __future__ import annotations

import json
import re
from collections.abc import Callable
from typing import Any

import numpy as np

from tensorgate.contract.long_lists import PIECE_BYTES, LongList, Piece, Storage
from tensorgate.errors import BadRequest, quote
from tensorgate.limits import MAX_JSON_DEPTH

ParsePiece = Callable[[bytes, int], Any]
"""Parses a short text that lies at this depth. It raises `json.JSONDecodeError` for a fault in the syntax."""

_SPACE = re.compile(rb"[ \t\r\n]*")
_SCALAR = re.compile(rb"[^\s,\]}]{0,5000}")
_STRING = re.compile(rb'"(?:[^"\\]++|\\.)*+"', re.DOTALL)


def syntax_error(line: int, column: int, fault: str) -> BadRequest:
    return BadRequest(f"invalid JSON at line {line}, column {column}: {fault}")


def too_deep() -> BadRequest:
    return BadRequest(f"the JSON is nested more than {MAX_JSON_DEPTH} deep, the limit")


def repeated_key(key: str) -> BadRequest:
    return BadRequest(f"the JSON has the key {quote(key)} twice in one object")


class LargeJson:
    def __init__(self, text: bytes, parse_piece: ParsePiece, storage: Storage, by_column: str | None) -> None:
        """The outer object's member `by_column`, if a long list of objects, becomes an object of lists."""
        self._text = text
        self._parse_piece = parse_piece
        self._storage = storage
        self._by_column = by_column

    def parse(self) -> Any:
        document, end = self._value(3 * self._text.startswith(b"\xef\xbb\xbf"), 0)
        if end < len(self._text):
            raise self._fault(end, "Extra data")
        return document

    def _value(self, at: int, depth: int, key: str | None = None) -> tuple[Any, int]:
        """Returns the value that starts at or after `at`, and where the next token starts."""
        if depth > MAX_JSON_DEPTH:
            raise too_deep()
        at = self._skip_space(at)
        value: Any
        if (first := self._text[at : at + 1]) == b"[":
            items = (_Columns if depth == 1 and key == self._by_column is not None else LongList)(
                self._storage
            )
            end = self._members(at, depth, items.extend, lambda at: self._item(at, depth, items))
            value = items.finish()
        elif first == b"{":
            value = {}
            end = self._members(
                at, depth, lambda piece: self._merge(value, piece), lambda at: self._member(at, depth, value)
            )
        elif first == b'"':
            value, end = self._string(at)
        else:
            end = _end_of(_SCALAR, self._text, at)
            value = self._piece(self._text[at:end], at, depth)
        return value, self._skip_space(end)

    def _members(
        self, at: int, depth: int, add_piece: Callable[[Any], None], add_one: Callable[[int], int]
    ) -> int:
        """Goes through an array or an object, a piece's worth of members at a time. Returns its end."""
        text = self._text
        opening, closing = (b"[", b"]") if text[at : at + 1] == b"[" else (b"{", b"}")
        if text[(stop := self._skip_space(at + 1)) : stop + 1] == closing:
            return stop + 1
        while True:
            start = self._skip_space(at + 1)
            if length := _whole_members(text[start : start + PIECE_BYTES]):
                add_piece(
                    self._piece(opening + text[start : (at := start + length)] + closing, start - 1, depth)
                )
            else:
                at = add_one(start)
            if text[at : at + 1] == closing:
                return at + 1
            if text[at : at + 1] != b",":
                raise self._fault(at, "Expecting ',' delimiter")

    def _item(self, at: int, depth: int, items: LongList | _Columns) -> int:
        item, end = self._value(at, depth + 1)
        items.append(item)
        return end

    def _member(self, at: int, depth: int, members: dict[str, Any]) -> int:
        if self._text[at : at + 1] != b'"':
            raise self._fault(at, "Expecting property name enclosed in double quotes")
        key, at = self._value(at, depth)
        if self._text[at : at + 1] != b":":
            raise self._fault(at, "Expecting ':' delimiter")
        if key in members:
            raise repeated_key(key)
        members[key], end = self._value(at + 1, depth + 1, key)
        return end

    def _merge(self, members: dict[str, Any], piece: dict[str, Any]) -> None:
        for key in members.keys() & piece.keys():
            raise repeated_key(key)
        self._storage.charge_for([list(piece), piece])
        members |= piece

    def _string(self, at: int) -> tuple[str, int]:
        text = self._text
        end = text.find(b'"', at + 1)
        codes = np.frombuffer(text, np.int8)[at + 1 : end]
        if end > 0 and text.find(b"\\", at, end) < 0 and codes.min(initial=127) >= ord(" "):  # such as base64
            return str(codes.data, "ascii"), end + 1
        if not (end := _end_of(_STRING, text, at)) > at:
            raise self._fault(at, "Unterminated string starting at")
        if not (written := text[at:end]).isascii() or b"\\u" in written:
            self._storage.charge(4 * len(written))  # one wide character makes all of them wide
        return self._piece(written, at, 0), end

    def _piece(self, piece: bytes, at: int, depth: int) -> Any:
        try:
            return self._parse_piece(piece, depth)
        except json.JSONDecodeError as error:
            raise self._fault(at + len(error.doc[: error.pos].encode(errors="replace")), error.msg) from None

    def _skip_space(self, at: int) -> int:
        return _end_of(_SPACE, self._text, at)

    def _fault(self, at: int, fault: str) -> BadRequest:
        return syntax_error(self._text.count(b"\n", 0, at) + 1, at - self._text.rfind(b"\n", 0, at), fault)


def _end_of(pattern: re.Pattern[bytes], text: bytes, at: int) -> int:
    return match.end() if (match := pattern.match(text, at)) else at


def _whole_members(text: bytes) -> int:
    """Returns the length of the whole members at the text's start, up to a comma or their container's end."""
    text = text.replace(b"\\\\", b"__").replace(b'\\"', b"__") if b"\\" in text else text
    codes = np.frombuffer(text, np.uint8)
    braces = codes | 0x20  # which brackets then are too
    marks = np.flatnonzero((braces == ord("{")) | (braces == ord("}")) | (codes == ord('"')))
    in_string = np.logical_xor.accumulate(codes[marks] == ord('"'))
    steps = (braces[marks] == ord("{")).astype(np.int32) - (braces[marks] == ord("}"))
    depths = np.cumsum(steps * ~in_string)
    if len(closing := np.flatnonzero(depths < 0)):
        return int(marks[closing[0]])
    bounds = np.concatenate([[-1], marks, [len(text)]])
    for gap in np.flatnonzero(np.concatenate([[True], (depths == 0) & ~in_string]))[::-1]:
        if (comma := text.rfind(b",", bounds[gap] + 1, bounds[gap + 1])) >= 0:
            return comma
    return 0


class _Columns:
    """A long list, which ends as one object of lists if its items are objects with the same keys."""

    def __init__(self, storage: Storage) -> None:
        self._storage = storage
        self._plain = LongList(storage)
        self._columns: dict[str, LongList] | None = None

    def extend(self, piece: Piece) -> None:
        if not (columns := self._columns_for(piece)):
            self._plain.extend(piece)
        for key, column in columns.items():
            column.extend([row[key] for row in piece])

    def append(self, item: Any) -> None:
        if not (columns := self._columns_for([item])):
            self._plain.append(item)
        for key, column in columns.items():
            column.append(item[key])

    def _columns_for(self, rows: Piece) -> dict[str, LongList]:
        if self._columns is None:
            keys = rows[0].keys() if isinstance(rows[0], dict) and rows[0].keys() != {"b64"} else ()
            self._columns = {key: LongList(self._storage) for key in keys}
        if self._columns:
            self._storage.charge_for([[]] * len(self._columns))
            if not all(isinstance(row, dict) and row.keys() == self._columns.keys() for row in rows):
                raise BadRequest("every instance must name the same inputs")
        return self._columns

    def finish(self) -> Any:
        return (
            {key: column.finish() for key, column in self._columns.items()}
            if self._columns
            else self._plain.finish()
        )

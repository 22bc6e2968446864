"""Parsing JSON so that a block of numbers becomes an array without one Python float being built."""

from __future__ import annotations

import json
import math
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import simdjson

from tensorgate.contract.large_json import LargeJson, repeated_key, syntax_error, too_deep
from tensorgate.contract.literals import EXACT_FLOAT_LIMIT
from tensorgate.contract.long_lists import PIECE_BYTES, Storage
from tensorgate.errors import BadRequest
from tensorgate.limits import MAX_AXES, MAX_JSON_DEPTH
from tensorgate.tensors.dtypes import Array

# simdjson reports bad text and values that are not numbers with all of these.
PARSE_ERRORS = (ValueError, TypeError, RuntimeError)

# A text of up to this size, and with up to this many lists and objects, is parsed whole.
_MAX_WHOLE_BYTES = 4 << 20
_MAX_WHOLE_CONTAINERS = 1 << 17
# A parser keeps buffers several times the size of the largest text that it has read.
_MAX_SHARED_PARSER_BYTES = 8 << 20
# simdjson finds a key by scanning, which is quadratic over a whole object.
_MAX_SCANNED_KEYS = 256

_NOT_UTF8 = "invalid JSON: the text is not UTF-8"

_parser = simdjson.Parser()


def parse_json(text: bytes, exact: bool, as_float32: bool = False, by_column: str | None = None) -> Any:
    """Parses JSON into Python values, with arrays in place of rectangular lists of numbers.

    With `exact`, no integer is rounded to a float. The other two only save memory on a large text, and
    `Storage` and `LargeJson` explain them.
    """
    if len(text) <= PIECE_BYTES:
        try:
            return _parse_piece(exact, text, 0)
        except json.JSONDecodeError as error:
            raise syntax_error(error.lineno, error.colno, error.msg) from None
    if len(text) <= _MAX_WHOLE_BYTES:
        with suppress(*PARSE_ERRORS):
            return parse_strictly(text, exact)
    if not (encoding := json.detect_encoding(text)).startswith("utf-8"):
        try:
            text = text.decode(encoding).encode()
        except UnicodeError:
            raise BadRequest(_NOT_UTF8) from None
    return LargeJson(
        text, partial(_parse_piece, exact), Storage(len(text), exact, as_float32), by_column
    ).parse()


def _parse_piece(exact: bool, text: bytes, depth: int) -> Any:
    try:
        if len(text) <= _MAX_WHOLE_BYTES:
            return parse_strictly(text, exact, depth)
    except PARSE_ERRORS:
        pass
    return _parse_leniently(text, depth)


def parse_strictly(text: bytes, exact: bool, depth: int = 0) -> Any:
    """Parses standard JSON quickly, and raises one of `PARSE_ERRORS` at anything unusual."""
    walk = _Walk(exact)
    document = walk.convert(_parse(text), depth)
    # Only the count shows a list hiding among the innermost numbers, which simdjson would flatten.
    if walk.lists != _count_lists(text, walk.lists):
        raise ValueError("lists of uneven depth")
    return document


def parse_numbers(text: bytes, exact: bool) -> Array:
    """Returns every number in one JSON array, or raises one of `PARSE_ERRORS` at anything else."""
    return _flatten(_parse(text), exact)


def read_member(text: bytes, key: str) -> str | None:
    """Returns a string that a JSON object has under `key`, or None, without building the rest of it."""
    try:
        document = _parse(text)
    except PARSE_ERRORS:
        document = parse_json(text, exact=False)
    found = document.get(key) if isinstance(document, simdjson.Object | dict) else None
    return found if isinstance(found, str) else None


def _parse(text: bytes) -> Any:
    return (_parser if len(text) <= _MAX_SHARED_PARSER_BYTES else simdjson.Parser()).parse(text)


def _flatten(node: simdjson.Array, exact: bool) -> Array:
    values = np.frombuffer(node.as_buffer(of_type="d"), np.float64)
    if exact and np.abs(values).max() >= EXACT_FLOAT_LIMIT:
        raise ValueError("a number may have been rounded")
    return values


def _count_lists(text: bytes, expected: int) -> int:
    """Counts the lists in a text, and may stop at any number above `expected`."""
    if len(text) < 4096:
        return text.count(b"[")
    if len(text) > 2000 * expected:
        count = position = 0
        while count <= expected and (position := text.find(b"[", position) + 1):
            count += 1
        return count
    return int(np.count_nonzero(np.frombuffer(text, np.uint8) == ord("[")))


class _Walk:
    """Turns a parsed document into values. Anything unusual raises, and is left to the lenient parser."""

    def __init__(self, exact: bool) -> None:
        self.exact = exact
        self.lists = self._objects = 0

    def convert(self, node: Any, depth: int) -> Any:
        if depth > MAX_JSON_DEPTH:
            raise ValueError("nested too deeply")
        if self.lists + self._objects > _MAX_WHOLE_CONTAINERS:
            raise ValueError("too many containers")
        if isinstance(node, simdjson.Object):
            self._objects += 1
            keys = list(node.keys())
            if len(keys) > _MAX_SCANNED_KEYS or len(set(keys)) < len(keys) or "\0" in "".join(keys):
                raise ValueError("keys that cannot be looked up")
            return {key: self.convert(node[key], depth + 1) for key in keys}
        if not isinstance(node, simdjson.Array):
            return node
        shape: list[int] = []
        first: Any = node
        while isinstance(first, simdjson.Array) and len(first) and len(shape) < MAX_AXES:
            shape.append(len(first))
            first = first[0]
        if type(first) in (int, float):
            return self._block(node, shape)
        self.lists += 1
        return [self.convert(item, depth + 1) for item in node]

    def _block(self, node: simdjson.Array, shape: list[int]) -> Array:
        self.lists += sum(math.prod(shape[:axis]) for axis in range(len(shape)))
        if self.lists > _MAX_WHOLE_CONTAINERS:
            raise ValueError("too many containers")
        level: list[Any] = [node]
        for size in shape[1:]:
            level = [row for rows in level for row in rows]
            if set(map(len, level)) != {size}:
                raise ValueError("ragged")
        return _flatten(node, self.exact).reshape(shape)


def _parse_leniently(text: bytes, depth: int) -> Any:
    """Parses JSON, and what clients write beyond it: UTF-16, bare NaN, integers of any size."""
    try:
        document = json.loads(text, parse_constant=str, object_pairs_hook=_without_repeats)
        _check_values(document, depth)
    except json.JSONDecodeError:
        raise
    except UnicodeDecodeError:
        raise BadRequest(_NOT_UTF8) from None
    except UnicodeEncodeError:
        raise BadRequest("invalid JSON: a string holds half of a surrogate pair") from None
    except ValueError:
        raise BadRequest("invalid JSON: a number has too many digits") from None
    except RecursionError:
        raise too_deep() from None
    return document


def _check_values(document: Any, depth: int) -> None:
    level = [document]
    for _ in range(MAX_JSON_DEPTH + 1 - depth):
        "".join([node for node in level if type(node) is str]).encode()  # a reply may have to repeat one
        nested = [
            node.values() if type(node) is dict else node for node in level if type(node) in (dict, list)
        ]
        level = [item for items in nested for item in items]
    if level:
        raise RecursionError


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members: dict[str, Any] = {}
    for key, value in pairs:
        if key in members:
            raise repeated_key(key)
        members[key] = value
    return members

"""Parsing JSON so that a block of numbers becomes an array without one Python float being built."""

from __future__ import annotations

import json
import math
from typing import Any

import numpy as np
import simdjson

from tensorgate.contract.literals import EXACT_FLOAT_LIMIT
from tensorgate.errors import BadRequest, quote
from tensorgate.limits import MAX_AXES, MAX_JSON_DEPTH
from tensorgate.tensors.dtypes import Array

# simdjson reports bad text and values that are not numbers with all of these.
PARSE_ERRORS = (ValueError, TypeError, RuntimeError)

# A parser keeps buffers several times the size of the largest text that it has read.
_MAX_SHARED_PARSER_BYTES = 8 << 20
# simdjson finds a key by scanning, which is quadratic over a whole object.
_MAX_SCANNED_KEYS = 256

_parser = simdjson.Parser()


def parse_json(text: bytes, exact: bool) -> Any:
    """Python values, with float64 arrays in place of rectangular lists of numbers.

    With `exact`, numbers that a float64 may have rounded stay in lists, as Python ints.
    """
    try:
        walk = _Walk(exact)
        document = walk.convert(_parse(text), 0)
        # Only the count shows a list hiding among the innermost numbers, which simdjson would flatten.
        if walk.lists == _count_lists(text, walk.lists):
            return document
    except PARSE_ERRORS:
        pass
    return _parse_leniently(text)


def parse_numbers(text: bytes, exact: bool) -> Array:
    """Every number in one JSON array, in order. Raises one of `PARSE_ERRORS` if there is anything else."""
    return _flatten(_parse(text), exact)


def _parse(text: bytes) -> Any:
    return (_parser if len(text) <= _MAX_SHARED_PARSER_BYTES else simdjson.Parser()).parse(text)


def _flatten(node: simdjson.Array, exact: bool) -> Array:
    values = np.frombuffer(node.as_buffer(of_type="d"), np.float64)
    if exact and np.abs(values).max() >= EXACT_FLOAT_LIMIT:
        raise ValueError("a number may have been rounded")
    return values


def _count_lists(text: bytes, expected: int) -> int:
    """The count, or any higher number if it is above `expected`. Each way is the quickest in its range."""
    if len(text) < 4096:
        return text.count(b"[")
    if len(text) > 2000 * expected:
        count = position = 0
        while count <= expected and (position := text.find(b"[", position) + 1):
            count += 1
        return count
    return int(np.count_nonzero(np.frombuffer(text, np.uint8) == ord("[")))


class _Walk:
    """Raises one of `PARSE_ERRORS` at anything unusual, which the lenient parser then reads or explains."""

    def __init__(self, exact: bool) -> None:
        self.exact = exact
        self.lists = 0

    def convert(self, node: Any, depth: int) -> Any:
        if depth > MAX_JSON_DEPTH:
            raise ValueError("nested too deeply")
        if isinstance(node, simdjson.Object):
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
        level: list[Any] = [node]
        for size in shape[1:]:
            level = [row for rows in level for row in rows]
            if set(map(len, level)) != {size}:
                raise ValueError("ragged")
        self.lists += sum(math.prod(shape[:axis]) for axis in range(len(shape)))
        return _flatten(node, self.exact).reshape(shape)


def _parse_leniently(text: bytes) -> Any:
    """Also reads what clients write beyond strict JSON: UTF-16, bare NaN, integers of any size."""
    try:
        document = json.loads(text, parse_constant=str, object_pairs_hook=_without_repeats)
        _check_values(document)
    except json.JSONDecodeError as error:
        raise BadRequest(f"invalid JSON at line {error.lineno}, column {error.colno}: {error.msg}") from None
    except UnicodeDecodeError:
        raise BadRequest("invalid JSON: the text is not UTF-8") from None
    except UnicodeEncodeError:
        raise BadRequest("invalid JSON: a string holds half of a surrogate pair") from None
    except ValueError:
        raise BadRequest("invalid JSON: a number has too many digits") from None
    except RecursionError:
        raise BadRequest(f"the JSON is nested more than {MAX_JSON_DEPTH} deep, the limit") from None
    return document


def _check_values(document: Any) -> None:
    level = [document]
    for _ in range(MAX_JSON_DEPTH + 1):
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
            raise BadRequest(f"the JSON has the key {quote(key)} twice in one object")
        members[key] = value
    return members

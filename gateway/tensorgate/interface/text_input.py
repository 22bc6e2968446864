"""An input that takes text, and feeds a model its tokens."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from tensorgate.contract.normalize import check_values, normalize
from tensorgate.contract.notes import Note
from tensorgate.contract.request import TokenIds, Value
from tensorgate.contract.textfiles import decode_text
from tensorgate.errors import BadValue, Key, LoadError, TooLarge
from tensorgate.interface.description import InputDescription
from tensorgate.interface.inputs import Input
from tensorgate.interface.settings import TextConfig
from tensorgate.limits import MAX_TEXT_BYTES, MAX_TEXTS, check_count
from tensorgate.tensors.dtypes import Array, Tensors, objects
from tensorgate.tensors.spec import BATCH, TensorSpec, show_shape

if TYPE_CHECKING:
    from tensorgate.interface.offsets import Offsets
    from tensorgate.interface.tokens import Tokens

Rows = Sequence[Sequence[int]]

USUAL_NAMES = {
    "ids": ("input_ids", "src_ids", "token_ids", "ids"),
    "segments": ("token_type_ids", "segment_ids", "sent_ids"),
    "positions": ("position_ids", "pos_ids"),
    "mask": ("attention_mask", "input_mask", "mask"),
}

_DEFAULT_MAX_LENGTH = 512


class TextInput(Input):
    heavy = True

    def __init__(self, name: str, feeds: Mapping[str, TensorSpec], config: TextConfig, key: Key) -> None:
        self.name = name
        self.tensors = tuple(feeds.values())
        self.truncated = f"@truncated:{name}"
        self.count = f"@count:{name}"
        self.sides = ("@mask", self.truncated, self.count)
        if not (config.pairs or config.prefix):
            self.sides += ("@text", "@offsets")
        self._feeds = feeds
        self._config = config
        self._key = (*key, "text")
        self._sent = TensorSpec(name, "bytes", (BATCH, 2) if config.pairs else (BATCH,))
        for spec in self.tensors:
            if len(spec.shape) < 2 or any(dim != 1 for dim in spec.shape[2:]) or spec.ragged:
                raise LoadError(f"'{spec.name}' is {show_shape(spec.shape)}, not [batch, length]", self._key)
        fixed = {length for spec in self.tensors if isinstance(length := spec.shape[1], int)}
        if config.length and fixed - {config.length}:
            raise LoadError(f"the model takes a length of {min(fixed)}", (*self._key, "length"))
        self._length = config.length or min(fixed, default=None)
        self._max_length = self._length or config.max_length or _DEFAULT_MAX_LENGTH

    @cached_property
    def _tokens(self) -> Tokens:
        from tensorgate.interface.tokens import Tokens  # keeps the library out of the gateway's own process

        return Tokens(self._config, self._max_length)

    @cached_property
    def _offsets(self) -> Offsets:
        from tensorgate.interface.offsets import Offsets

        return Offsets(self._tokens)

    def prepare(self, value: Value, notes: list[Note], parameters: Mapping[str, Any] = {}) -> Tensors:
        if isinstance(value.data, TokenIds):
            check_count(len(value.data.rows), "texts", MAX_TEXTS)
            if self._config.prefix or {"@offsets", "@text"} & {*self.needed}:
                raise BadValue("this model takes text, and no token ids")
            rows, cut = zip(*map(self._tokens.framed, value.data.rows), strict=True)
            return self._padded(rows, None, cut, notes)
        texts = self._texts(value)
        prefix = self._config.prefix
        encodings, cuts = self._tokens.encode([prefix + text for text in texts] if prefix else texts)
        ids = [encoding.ids for encoding in encodings]
        tensors = self._padded(ids, [encoding.type_ids for encoding in encodings], cuts, notes)
        if "@offsets" in self.needed:
            tensors["@offsets"] = self._locate(texts, ids, tensors["@mask"].shape)
        if "@text" in self.needed:
            tensors["@text"] = objects([text.encode() for text in texts])
        return tensors

    def _texts(self, value: Value) -> list[Any]:
        files = normalize(self._sent, _as_batch(value, self._config.pairs), [])
        if len(files) > MAX_TEXTS or max(map(len, files.flat)) > MAX_TEXT_BYTES:
            raise TooLarge(f"the limit is {MAX_TEXTS} texts of {MAX_TEXT_BYTES >> 20} MiB each")
        try:
            return [tuple(map(decode_text, row)) if files.ndim == 2 else decode_text(row) for row in files]
        except UnicodeDecodeError:
            raise BadValue("the text is not UTF-8") from None

    def _locate(self, texts: list[str], ids: list[list[int]], shape: tuple[int, ...]) -> Array:
        before, after = map(len, self._tokens.frame)
        offsets = np.full((*shape, 2), -1, np.int32)
        for row, (text, own) in enumerate(zip(texts, ids, strict=True)):
            if spans := self._offsets.of(text, own[before : len(own) - after]):
                offsets[row, before : before + len(spans)] = spans
        return offsets

    def _padded(self, rows: Rows, type_ids: Rows | None, cut: Sequence[bool], notes: list[Note]) -> Tensors:
        lengths = np.array(list(map(len, rows)))
        step = self._config.multiple if "mask" in self._feeds else 1
        length = self._length or min(-(-max(int(lengths.max()), 1) // step) * step, self._max_length)
        mask = np.arange(length) < lengths[:, np.newaxis]
        ids, segments = np.full(mask.shape, self._tokens.pad_id), np.zeros(mask.shape, np.int64)
        ids[mask] = list(chain.from_iterable(rows))
        segments[mask] = list(chain.from_iterable(type_ids)) if type_ids else 0
        first = self._tokens.first_position  # such models give padding the position before it
        positions = np.where(mask, first + np.arange(length), max(first - 1, 0))
        made = {"ids": ids, "segments": segments, "positions": positions, "mask": mask}
        truncated = np.array(cut)
        padded, limit = f"tokenized, and padded to {length}", self._tokens.limit
        cut_short = Note(f"{padded}; cut to {limit} tokens", ["tokenize", "truncate"])
        notes.append(cut_short if any(cut) else Note(padded, ["tokenize"]))
        tensors = {spec.name: _shaped(spec, made[role]) for role, spec in self._feeds.items()}
        return {**tensors, "@mask": mask, self.truncated: truncated, self.count: lengths}

    def complete_raw(self, tensors: Tensors) -> Tensors:
        shape = tensors[self._feeds["ids"].name].shape[:2]
        sent = tensors.get(self._feeds["mask"].name) if "mask" in self._feeds else None
        mask = np.ones(shape, bool) if sent is None else sent.reshape(sent.shape[:2]) != 0
        places = np.add.outer(np.arange(mask.shape[1]), [0, 1]).astype(
            np.int32
        )  # with no text, they count tokens
        return {
            "@mask": mask,
            "@text": objects([b""] * shape[0]),
            "@offsets": np.where(mask[..., np.newaxis], places, np.int32(-1)),
            self.truncated: np.zeros(shape[:1], bool),
            self.count: mask.sum(1),
        }

    def try_out(self) -> None:
        try:
            words = self._tokens.count
            self.prepare(Value(self.example()), [])
        except Exception as error:  # the library raises bare Exceptions
            raise LoadError(f"{Path(self._config.tokenizer).name}: {error}", self._key) from None
        for role, needed in (("ids", words), ("positions", self._tokens.first_position + self._max_length)):
            if role in self._feeds and (bounds := self._feeds[role].range) and needed > bounds[1] + 1:
                found = f"the model's table has {bounds[1] + 1} rows"
                raise LoadError(f"the text's {role} run to {needed}, and {found}", self._key)

    def describe(self) -> InputDescription:
        return InputDescription(
            "text",
            [spec.as_sent() for spec in self.tensors],
            pairs=self._config.pairs,
            max_length=self._max_length,
        )

    def example(self) -> Any:
        return [["What is it?", "It is a text."]] if self._config.pairs else "This is a text."


def _as_batch(value: Value, pairs: bool) -> Value:
    data = value.data
    if isinstance(data, np.ndarray):  # v2 clients send [batch, 1]
        return Value(data if pairs else data.ravel())
    if isinstance(data, list) and value.shape and pairs:
        return Value(data, value.shape)
    return Value(data if isinstance(data, list) else [data])


def _shaped(spec: TensorSpec, array: Array) -> Array:
    return normalize(
        spec,
        Value(check_values(spec, array).reshape(array.shape + (1,) * len(spec.shape[2:])), by_row=True),
        [],
    )

"""Messages between the gateway and one worker: JSON and records, with arrays and bytes as raw buffers.

A message lies in shared memory, and the socket carries only its place. A slot has room for a call and its
reply, and the second slot is for a call lined up behind a running one. The memory has no name, and goes
when both processes do.
"""

from __future__ import annotations

import ctypes
import json
import math
import mmap
import os
import socket
import struct
import sys
import tempfile
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from tensorgate.records import Record, import_string, record_class
from tensorgate.tensors.dtypes import Array, dtype_name, numpy_dtype, objects

_PLACE = struct.Struct("<QQQ")
_TAG = "\0"
_ALIGNMENT = 64
_MFD_CLOEXEC = 1
# More than these travel as one buffer, since each would otherwise cost several times its size.
_FEW_STRINGS = 4096
# Pages within this size are reused from message to message. Those beyond it go back to the system.
_KEPT_BYTES = 32 << 20


class Rows:
    """Arrays that arrive as one, joined along their first axis with a single copy."""

    __slots__ = ("parts",)

    def __init__(self, parts: Sequence[Array]) -> None:
        self.parts = parts


def create_memory() -> list[int]:
    """Creates the shared memory, and returns the descriptors of each slot's call and reply."""
    return [shared_memory(_KEPT_BYTES) for _ in range(4)]


def shared_memory(size: int) -> int:
    """Opens a file in memory that has no name."""
    if sys.platform == "linux":
        # Builds of Python for an old glibc, such as conda-forge's, have no os.memfd_create.
        descriptor: int = ctypes.CDLL(None, use_errno=True).memfd_create(b"tensorgate", _MFD_CLOEXEC)
        if descriptor < 0:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    else:
        with tempfile.TemporaryFile() as file:
            descriptor = os.dup(file.fileno())
    os.ftruncate(descriptor, size)
    return descriptor


class _Memory:
    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor
        self._kept = self.map = mmap.mmap(descriptor, _KEPT_BYTES)

    def reach(self, size: int, grow: bool) -> None:
        if size <= _KEPT_BYTES:
            self.map = self._kept
            return
        if grow:
            os.ftruncate(self.descriptor, size)
        try:
            self.map = mmap.mmap(self.descriptor, size)
        except OSError as error:
            raise MemoryError from error

    def shrink(self) -> None:
        if self.map is not self._kept:
            self.map = self._kept
            os.ftruncate(self.descriptor, _KEPT_BYTES)


class Channel:
    def __init__(self, connection: socket.socket, memory: Sequence[int], is_worker: bool) -> None:
        """The arrays that a worker receives are views, which last until it replies."""
        self.connection = connection
        self._memories = [_Memory(descriptor) for descriptor in memory]
        calls, replies = self._memories[::2], self._memories[1::2]
        self._outgoing, self._incoming = (replies, calls) if is_worker else (calls, replies)
        self._is_worker = is_worker
        self._slot = 0
        self._reading = self._incoming[0]
        self._buffers: list[tuple[int, Any, Any]] = []
        self._size = 0
        self._encode = json.JSONEncoder(default=self._place, check_circular=False).encode
        self._decode = json.JSONDecoder(object_hook=self._restore).raw_decode

    def send(self, message: Any, is_behind: bool = False) -> None:
        if not self._is_worker:
            self._slot = 1 - self._slot if is_behind else 0
        outgoing, self._size = self._outgoing[self._slot], 0
        try:
            text = self._encode(message).encode()
            start, end = self._size, self._size + len(text)
            outgoing.reach(end, grow=True)
            memory = outgoing.map
            for offset, data, shape in self._buffers:
                if shape is None:
                    memory[offset : offset + len(data)] = data
                else:
                    np.concatenate(data, out=np.ndarray(shape, data[0].dtype, memory, offset))
        finally:
            self._buffers.clear()
        memory[start:end] = text
        self.connection.sendall(_PLACE.pack(self._slot, start, end))

    def receive(self) -> Any:
        """Returns the next message. Raises `EOFError` when the other side has gone."""
        place = self.connection.recv(_PLACE.size, socket.MSG_WAITALL)
        if len(place) < _PLACE.size:
            raise EOFError
        slot, start, end = _PLACE.unpack(place)
        incoming = self._reading = self._incoming[slot]
        incoming.reach(end, grow=False)
        message = self._decode(incoming.map[start:end].decode())[0]
        if self._is_worker:
            self._slot = slot
        else:  # the exchange is over, and nothing refers to its memory
            incoming.shrink()
            self._outgoing[slot].shrink()
        return message

    def unmap_pages(self) -> None:
        """Takes its pages out of this process's memory. They keep their contents, and return when used."""
        for memory in self._memories:
            memory.map.madvise(mmap.MADV_DONTNEED)

    def close(self) -> None:
        self.connection.close()
        for memory in self._memories:
            os.close(memory.descriptor)
        del self._memories, self._outgoing, self._incoming, self._reading

    def _place(self, value: Any) -> Any:
        if isinstance(value, bytes | memoryview):
            return {
                _TAG: [
                    "bytes" if isinstance(value, bytes) else "memoryview",
                    len(value),
                    self._reserve(len(value), value, None),
                ]
            }
        if isinstance(value, Rows):
            parts = value.parts
            shape = (sum(map(len, parts)), *parts[0].shape[1:])
        elif isinstance(value, np.ndarray):
            shape = value.shape
            parts = [np.atleast_1d(value if value.dtype.isnative else value.astype(value.dtype.name))]
        elif isinstance(value, Record):
            return {_TAG: ["record", import_string(type(value)), vars(value)]}
        else:
            return str(value) if isinstance(value, os.PathLike) else vars(value)
        if parts[0].dtype.kind == "O":
            items = [item for part in parts for item in part.flat]
            if len(items) > _FEW_STRINGS and set(map(type, items)) == {bytes}:
                return {
                    _TAG: ["strings", shape, [np.cumsum([0, *map(len, items)]), memoryview(b"".join(items))]]
                }
            return {_TAG: ["objects", shape, items]}
        offset = self._reserve(math.prod(shape) * parts[0].itemsize, parts, shape or (1,))
        return {_TAG: [dtype_name(parts[0].dtype), shape, offset]}

    def _reserve(self, size: int, data: Any, shape: Any) -> int:
        offset = self._size
        self._buffers.append((offset, data, shape))
        self._size += size + -size % _ALIGNMENT
        return offset

    def _restore(self, members: dict[str, Any]) -> Any:
        if _TAG not in members:
            return members
        kind, shape, place = members[_TAG]
        if kind == "record":
            return record_class(shape)(**place)
        if kind == "memoryview" and self._is_worker:
            return memoryview(self._reading.map)[place : place + shape]
        if kind in ("bytes", "memoryview"):
            return self._reading.map[place : place + shape]
        if kind == "strings":
            ends, text = place
            return objects([bytes(text[start:end]) for start, end in pairwise(ends.flat)]).reshape(shape)
        if kind == "objects":
            return objects(place).reshape(shape)
        view: Array = np.ndarray(shape, numpy_dtype(kind), self._reading.map, place)
        return view if self._is_worker else view.copy()

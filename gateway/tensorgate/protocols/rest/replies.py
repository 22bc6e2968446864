"""Writing a predict reply or an error."""

from __future__ import annotations

import io
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tensorgate.contract.dtypes import Array, Tensors, is_ragged
from tensorgate.errors import BadRequest, GatewayError
from tensorgate.protocols.jsonvalues import dumps, jsonable, row_texts
from tensorgate.runtime.calls import Answer

JSON = "application/json"
NPY = "application/x-npy"
NPZ = "application/x-npz"
_PICTURES = {"image/png": b"\x89PNG", "image/jpeg": b"\xff\xd8"}
MEDIA_TYPES = (JSON, NPY, NPZ, *_PICTURES)

_ERROR_HEADERS = {401: {"www-authenticate": "Bearer"}, 503: {"retry-after": "1"}}


def write_reply(media: str, facts: dict[str, Any], tensors: Tensors) -> bytes:
    if media == JSON:
        return dumps({**facts, "outputs": {name: jsonable(array) for name, array in tensors.items()}})
    if media in _PICTURES:
        return _picture(media, tensors)
    if media == NPY and len(tensors) > 1:
        raise BadRequest(f"a .npy file holds one output; pick one with ?outputs=, or accept {NPZ}")
    arrays = {name: _storable(name, array) for name, array in tensors.items()}
    if media == NPY:
        return _npy(*arrays.values())
    import zipfile

    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for name, array in arrays.items():
            archive.writestr(f"{name}.npy", _npy(array))
    return file.getvalue()


def write_rows(answer: Answer, outputs: Sequence[str]) -> list[bytes]:
    """What `write_reply` would give each one-row request of a batch as JSON."""
    envelope = dumps({"model": answer.model, "version": answer.version, "outputs": None})[: -len("null}")]
    members = b",".join(dumps(name).replace(b"%", b"%%") + b":[%b]" for name in outputs)
    template = envelope + b"{" + members + b"}}"
    return [
        template % row for row in zip(*[row_texts(answer.tensors[name]) for name in outputs], strict=True)
    ]


def write_error(error: GatewayError) -> tuple[int, Mapping[str, str], bytes]:
    headers = {"content-type": JSON, **_ERROR_HEADERS.get(error.status, {})}
    message = error.message
    while len(body := dumps({"error": message, "code": error.code})) >= 1000:  # escapes make text longer
        message = message[:-100]
    return error.status, headers, body


def _picture(media: str, tensors: Tensors) -> bytes:
    items = [item for array in tensors.values() if array.dtype.kind == "O" for item in array.flat]
    files = [item for item in items if isinstance(item, bytes) and item.startswith(_PICTURES[media])]
    if len(files) != 1:
        raise BadRequest(f"{media} needs exactly one such picture in the reply, and it has {len(files)}")
    return files[0]


def _npy(array: Array) -> bytes:
    file = io.BytesIO()
    np.save(file, array, allow_pickle=False)
    return file.getvalue()


def _storable(name: str, array: Array) -> Array:
    if array.dtype.kind != "O":
        return array.astype(np.float32) if array.dtype.name == "bfloat16" else array
    if is_ragged(array):
        raise BadRequest(f"output '{name}' has rows of different sizes, which .npy cannot hold; accept JSON")
    if any(item.endswith(b"\0") for item in array.flat):
        raise BadRequest(f"output '{name}' has bytes that end in NUL, which .npy would drop; accept JSON")
    return array.astype(bytes)

"""Writing a predict reply or an error."""

import io

import numpy as np

from tensorgate.errors import BadRequest
from tensorgate.formats.json_values import dumps, reply_value, row_texts
from tensorgate.interface.prepared import RequestMeta
from tensorgate.protocols.http import JSON, Reply
from tensorgate.protocols.responder import ReplyMeta
from tensorgate.runtime.requests import BatchResult
from tensorgate.tensors.dtypes import Array, Tensors, dense

NPY = "application/x-npy"
NPZ = "application/x-npz"
_PICTURES = {"image/png": b"\x89PNG", "image/jpeg": b"\xff\xd8"}
MEDIA_TYPES = (JSON, NPY, NPZ, *_PICTURES)


def write_reply(meta: ReplyMeta, tensors: Tensors) -> Reply:
    if meta.options["media"] != JSON:
        return {"content-type": meta.options["media"], "tensorgate-model": meta.model}, _file(
            meta.options["media"], tensors
        )
    reply: dict[str, object] = {"model": meta.model, "version": meta.version}
    if meta.options["explain"]:
        reply["normalized"] = {
            name: list(dict.fromkeys(note.text for note in notes))
            for name, notes in meta.request.notes.items()
        }
    return {}, dumps(
        {
            **reply,
            "outputs": {name: reply_value(name, array, meta.request) for name, array in tensors.items()},
        }
    )


def _file(media: str, tensors: Tensors) -> bytes:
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


def write_rows(result: BatchResult, meta: RequestMeta) -> list[bytes]:
    """Returns what `write_reply` would give each one-row request of a batch as JSON."""
    outputs = meta.outputs
    envelope = dumps({"model": result.model, "version": result.version, "outputs": None})[: -len("null}")]
    members = b",".join(dumps(name).replace(b"%", b"%%") + b":[%b]" for name in outputs)
    template = envelope + b"{" + members + b"}}"
    return [
        template % row for row in zip(*[row_texts(result.tensors[name]) for name in outputs], strict=True)
    ]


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
    if (array := dense(name, array)).dtype.kind != "O":
        return array.astype(np.float32) if array.dtype.name == "bfloat16" else array
    if any(item.endswith(b"\0") for item in array.flat):
        raise BadRequest(f"output '{name}' has bytes that end in NUL, which .npy would drop; accept JSON")
    return array.astype(bytes)

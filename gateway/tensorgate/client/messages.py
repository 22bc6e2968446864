"""A call's inputs as a version 2 request with binary tensors, and the reply as arrays."""

import io
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import orjson

from tensorgate.formats import v2_tensors as tensors
from tensorgate.tensors.dtypes import Array, cast, dtype_name, objects
from tensorgate.tensors.json_rows import from_json_rows, to_json_rows


class Outputs(dict[str, Array]):
    """Arrays by output name. Text is bytes, JSON is Python values, and a ragged row is an array."""

    model: str
    """The model that answered, also behind a route."""
    version: str


def write_request(
    inputs: Any, outputs: Sequence[str] | None, parameters: Mapping[str, Any] = {}
) -> tuple[int, list[bytes]]:
    """Encodes a request, and returns the length of its JSON and the body in pieces."""
    described, raws = [], []
    for name, value in inputs.items() if isinstance(inputs, Mapping) else [("", inputs)]:
        array = _as_array(value)
        if array is None:  # lists go as they are, so that the gateway judges ragged rows and large integers
            described.append({"name": name, "data": _spelled_out(value)})
            continue
        raws.append(tensors.to_raw(array))
        tensor = {"name": name, "datatype": tensors.datatype_of(array), "shape": array.shape}
        described.append({**tensor, "parameters": {"binary_data_size": len(raws[-1])}})
    wanted = [{"name": name} for name in outputs or ()]
    head = orjson.dumps(
        {
            "inputs": described,
            "outputs": wanted,
            "parameters": {**_spelled_out(dict(parameters)), "binary_data_output": True, "row_shapes": True},
        }
    )
    return len(head), [head, *raws]


def _as_array(value: Any) -> Array | None:
    if isinstance(value, np.ndarray) and value.dtype.kind != "O":
        if dtype_name(value.dtype) not in tensors.DATATYPES:
            raise TypeError(f"an array of {value.dtype} cannot be sent")
        return cast(value, "bytes") if value.dtype.kind in "SU" else value
    items = list(value) if isinstance(value, list | tuple | np.ndarray) else [value]
    if items and all(isinstance(item, Mapping) for item in items):
        return to_json_rows(items)
    if items and all(isinstance(item, np.ndarray) for item in items) and items[0].ndim >= 2:
        return (
            np.stack(items)
            if len({item.shape for item in items}) == 1
            else _files(items)
            if items[0].dtype == np.uint8
            else None
        )
    if items and all(
        isinstance(item, str | bytes | os.PathLike) or hasattr(item, "getbands") for item in items
    ):
        return _files(items)
    return np.asarray(value) if hasattr(value, "__array__") and not isinstance(value, np.ndarray) else None


def _files(items: Sequence[Any]) -> Array:
    return objects(list(map(_as_file, items)))


def _as_file(item: Any) -> bytes:
    if isinstance(item, str | bytes):
        return item.encode() if isinstance(item, str) else item
    if isinstance(item, os.PathLike):
        return Path(item).read_bytes()
    file = io.BytesIO()
    if isinstance(item, np.ndarray):
        np.save(file, item)
    else:  # a PIL image. TIFF holds every mode, and takes no time to write
        from PIL import ImageOps

        upright = ImageOps.exif_transpose(item)
        (upright.convert("RGBA") if upright.has_transparency_data else upright).save(
            file, "TIFF", compression="raw"
        )
    return file.getvalue()


def _spelled_out(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: _spelled_out(member) for key, member in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_spelled_out, value))
    if isinstance(value, float) and not np.isfinite(value):
        return "NaN" if value != value else "Infinity" if value > 0 else "-Infinity"
    return value


def read_reply(head_length: int, body: bytearray) -> Outputs:
    view = memoryview(body)
    head, start = orjson.loads(view[:head_length]), head_length
    outputs = Outputs()
    outputs.model, outputs.version = head["model_name"], head["model_version"]
    for tensor in head["outputs"]:
        parameters = tensor["parameters"]
        shapes, end = parameters.get("row_shapes", tensor["shape"]), start + parameters["binary_data_size"]
        values = tensors.from_raw(
            view[start:end], tensors.dtype_of(tensor["datatype"]), [tensors.count_values(shapes)]
        )
        if parameters.get("content_type") == "json":
            values = objects(from_json_rows(values))
        outputs[tensor["name"]], start = (
            tensors.with_row_shapes(np.require(values, requirements="A"), shapes),
            end,
        )
    return outputs

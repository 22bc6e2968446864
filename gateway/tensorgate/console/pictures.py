"""Pictures for the console to show. These functions run in codec workers."""

import io
from typing import Any

import numpy as np
import pybase64

from tensorgate.interface.image_input import ImageInput
from tensorgate.interface.interface import Interface
from tensorgate.tensors.dtypes import Array, dtype_name

_LONGEST_SIDE = 1280


def show_file(file: bytes) -> dict[str, Any]:
    """Converts a picture to PNG, for the formats that the gateway reads and browsers do not."""
    from tensorgate.pictures.pixels import first_page, read_pictures

    pixels, _ = next(read_pictures(first_page(file), "rgb", [], 0))
    return _shown(pixels)


def show_tensor(interface: Interface, name: str, file: bytes) -> dict[str, Any]:
    """Draws a picture's tensor, with its least value black and its greatest white unless it is 8-bit."""
    entry = interface.inputs[name]
    assert isinstance(entry, ImageInput)
    tensor, picture = entry.as_seen(file)
    values = np.nan_to_num(picture.astype(np.float32), posinf=0, neginf=0)
    low, high = float(values.min()), float(values.max())
    if picture.dtype != np.uint8:
        levels = (values - low) / (high - low) if high > low else np.full_like(values, 0.5)
        picture = np.rint(levels * 255).astype(np.uint8)
    return {**_shown(picture), "dtype": dtype_name(tensor.dtype), "shape": tensor.shape, "range": [low, high]}


def _shown(pixels: Array) -> dict[str, Any]:
    from PIL import Image

    image = Image.fromarray(np.ascontiguousarray(pixels[..., :3] if pixels.shape[2] > 2 else pixels[..., 0]))
    width, height = image.size
    image.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
    file = io.BytesIO()
    image.save(file, "PNG", compress_level=1)
    return {"png": pybase64.b64encode_as_string(file.getvalue()), "width": width, "height": height}

"""Masks, in the original picture's size: an object's as COCO run lengths, and a picture's as a PNG file."""

from __future__ import annotations

import io
import zlib
from typing import Any

import numpy as np

from tensorgate.runner import Array, objects
from tensorgate.steps import Context, Frame, Number, Step

# Pascal VOC's colours, which deal a class's bits out to the three channels.
PALETTE = np.array(
    [
        [sum((n >> (3 * bit + channel) & 1) << (7 - bit) for bit in range(3)) for channel in range(3)]
        for n in range(256)
    ],
    np.uint8,
)


def encoded(mask: Array) -> dict[str, Any]:
    """Writes a mask of zeros and ones as COCO does."""
    import cv2
    from pycocotools.mask import encode

    by_column = cv2.transpose(mask).T if mask.size else np.asfortranarray(mask)
    return {"size": list(mask.shape), "counts": encode(by_column)["counts"].decode()}


def run_lengths(mask: Array, frame: Frame) -> dict[str, Any]:
    """Encodes a detector's mask. Its graph works out the picture's size itself, and may be a pixel off."""
    size, marked = (round(frame.height), round(frame.width)), (mask != 0).view(np.uint8)
    if marked.shape != size and np.abs(np.subtract(marked.shape, size)).max() <= 2:
        marked = np.pad(marked, (0, 2))[: size[0], : size[1]]
    return encoded(_nearest(marked, size))


def bounds_of(masks: list[dict[str, Any]]) -> Array:
    from pycocotools.mask import toBbox

    boxes = np.array(list(map(toBbox, masks)), np.float32).reshape(-1, 4)
    return np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]])


def _nearest(plane: Array, size: tuple[int, int]) -> Array:
    import cv2

    return plane if plane.shape == size else cv2.resize(plane, size[::-1], interpolation=cv2.INTER_NEAREST)


class ClassMap(Step):
    """A segmenter's `mask`: a PNG file in which each pixel's value is its class."""

    places = ("output",)
    needs = ("@frame",)
    heavy = True

    anomaly: Number | None = None
    """For a map of anomaly scores: patches above this are 255, and the rest is 0."""

    def apply(self, array: Array, context: Context) -> dict[str, Array]:
        rows = zip(array, context.frames, strict=True)
        return {"mask": objects([_png(_on_original(self._classes(row), frame)) for row, frame in rows])}

    def _classes(self, row: Array) -> Array:
        import cv2

        if self.anomaly is not None:
            disk = (np.hypot(*np.mgrid[-4:5, -4:5]) <= 4).view(np.uint8)
            marked = (row.reshape(row.shape[-2:]) > self.anomaly).view(np.uint8) * np.uint8(255)
            return cv2.morphologyEx(marked, cv2.MORPH_OPEN, disk, borderType=cv2.BORDER_REFLECT)
        classes = row.argmax(0) if row.ndim == 3 and row.dtype.kind == "f" else row.reshape(row.shape[-2:])
        return np.asarray(classes, np.uint8 if classes.max() < 256 else np.uint16)

    def check(self, array: Array, context: Context) -> None:
        has_scores = array.ndim == 4 and array.shape[1] > 1 and array.dtype.kind == "f"
        is_plane = array.ndim in (3, 4) and array[0].size == np.prod(array.shape[-2:])
        if not (
            is_plane if self.anomaly is not None else has_scores or (is_plane and array.dtype.kind in "iu")
        ):
            raise ValueError(
                f"{array.dtype} {list(array.shape)} is neither a class for each pixel nor their scores"
            )


def _on_original(classes: Array, frame: Frame) -> Array:
    """Cuts the padding off a map, and gives it the picture's size."""
    height = round(frame.height * frame.scale_y * classes.shape[0] / frame.tensor_height)
    width = round(frame.width * frame.scale_x * classes.shape[1] / frame.tensor_width)
    return _nearest(classes[: max(height, 1), : max(width, 1)], (round(frame.height), round(frame.width)))


def _png(classes: Array) -> bytes:
    from PIL import Image

    image, file = Image.fromarray(classes), io.BytesIO()
    if classes.dtype == np.uint8:
        image.putpalette(PALETTE.tobytes())
    image.save(file, "PNG", compress_level=1, compress_type=zlib.Z_RLE)
    return file.getvalue()

"""The pictures that PaddleX's replies carry unless a request turns them off."""

import base64
from collections.abc import Iterable, Sequence

import numpy as np

from tensorgate.runner import Array
from tensorgate_paddle.steps.masks import PALETTE

_COLOURS = [(230, 25, 75), (60, 180, 75), (0, 130, 200), (245, 130, 48), (145, 30, 180), (0, 160, 160)]


def as_jpeg(pixels: Array) -> str:
    import cv2

    return base64.b64encode(cv2.imencode(".jpg", cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR))[1].data).decode()


def outlined(
    pixels: Array, boxes: Iterable[Array], classes: Sequence[int] = (), captions: Sequence[str] = ()
) -> Array:
    """Returns a copy with boxes, which have two corners or four, and with a caption at each."""
    import cv2

    canvas, thickness = np.array(pixels, order="C"), max(max(pixels.shape) // 500, 1)
    for index, box in enumerate(boxes):
        corners = (
            np.nan_to_num(box[[0, 1, 2, 1, 2, 3, 0, 3]] if box.size == 4 else box)
            .reshape(-1, 2)
            .astype(np.int32)
        )
        colour = _COLOURS[classes[index] % len(_COLOURS) if classes else 0]
        cv2.polylines(canvas, [corners], True, colour, thickness + 1)
        if captions:
            x, y = corners[0].tolist()
            cv2.putText(
                canvas,
                captions[index],
                (x + 3, y + 15 * thickness),
                cv2.FONT_HERSHEY_SIMPLEX,
                thickness / 2,
                colour,
            )
    return canvas


def tinted(pixels: Array, classes: Array) -> Array:
    """Returns a copy in which every class but 0 has a colour laid over it."""
    return np.where(classes[..., np.newaxis], pixels // 2 + PALETTE[classes % np.uint16(256)] // 2, pixels)

"""The work between the OCR pipeline's models. Each function is served as a Python model."""

from typing import Any

import cv2
import numpy as np

from tensorgate.runner import Array
from tensorgate_paddle.steps.text_boxes import corners_of


def crop(image: Array, boxes: Array) -> dict[str, Any]:
    """Gives a row for each line that was found: any number, of any sizes."""
    found = [(_straightened(page, box), box) for page, own in zip(image, boxes, strict=True) for box in own]
    return {
        "lines": [line for line, _ in found if line is not None] or np.zeros((0, 1, 1, 3), np.uint8),
        "boxes": np.array([box for line, box in found if line is not None], np.float32).reshape(-1, 4, 2),
        "size": np.array([page.shape[:2] for page in image], np.int64),
    }


def _straightened(page: Array, box: Array) -> Array | None:
    corners = corners_of(cv2.minAreaRect(box.astype(np.int32)))
    a, b, c, d = corners
    width = int(max(np.linalg.norm(a - b), np.linalg.norm(c - d)))
    height = int(max(np.linalg.norm(a - d), np.linalg.norm(b - c)))
    if not (width and height):
        return None
    upright = np.array([[0, 0], [width, 0], [width, height], [0, height]], np.float32)
    matrix = cv2.getPerspectiveTransform(corners, upright)
    line = cv2.warpPerspective(page, matrix, (width, height), None, cv2.INTER_CUBIC, cv2.BORDER_REPLICATE)
    return np.rot90(line) if height >= 1.5 * width else line  # a vertical line is read from the top


def turn(lines: Array, classes: Array, probs: Array, orientation: Array, least: float) -> dict[str, Any]:
    """Turns the lines that are upside down. Their `angles` are 1 and the others' 0, or -1 if it is off."""
    angles = np.where(orientation, (classes[:, 0] == 1) & (probs[:, 0] > least), -1).astype(np.int64)
    turned = [line[::-1, ::-1] if angle == 1 else line for line, angle in zip(lines, angles, strict=True)]
    return {"lines": turned, "angles": angles}


def keep(text: Array, score: Array, boxes: Array, min_score: Array) -> dict[str, Array]:
    kept = score >= min_score
    return {"text": text[kept], "score": score[kept], "boxes": boxes[kept]}
